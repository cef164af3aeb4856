package tracker

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube/noderole"
)

// Policy is a FencePolicy with its defaults filled in and its selector parsed.
type Policy struct {
	*v1alpha1.FencePolicy
	selector labels.Selector
}

// ParsePolicy leaves the stored policy as it is. A selector that is not valid selects nothing.
func ParsePolicy(stored *v1alpha1.FencePolicy) Policy {
	policy := &v1alpha1.FencePolicy{ObjectMeta: stored.ObjectMeta, Spec: fence.WithDefaults(stored.Spec)}
	selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.NodeSelector)
	if err != nil {
		selector = labels.Nothing()
	}
	return Policy{policy, selector}
}

// Selects reports whether the policy covers the node.
func (p Policy) Selects(node *corev1.Node) bool { return p.selector.Matches(labels.Set(node.Labels)) }

// SetPolicy takes in a new policy, or a new spec of a known one.
func (t *Tracker) SetPolicy(stored *v1alpha1.FencePolicy, now clock.Instant) {
	policy := ParsePolicy(stored)
	domain := t.policies[policy.Name].domain()
	t.policies[policy.Name] = policy
	t.census.setLimit(groupID{policyGroup, policy.Name}, *policy.Spec.MaxUnhealthy)
	t.reselect(policy, domain != policy.domain(), now)
}

// RemovePolicy takes in the deletion of a policy.
func (t *Tracker) RemovePolicy(name string, now clock.Instant) {
	if policy, known := t.policies[name]; known {
		delete(t.policies, name)
		delete(t.census.limits, groupID{policyGroup, name})
		policy.selector = labels.Nothing()
		t.reselect(policy, policy.domain() != "", now)
	}
}

func (p Policy) domain() string {
	if p.FencePolicy == nil {
		return ""
	}
	return p.Spec.FailureDomain
}

// reselect regroups the nodes that the policy selects or selected before. A new failure domain concerns every node.
func (t *Tracker) reselect(policy Policy, domainChanged bool, now clock.Instant) {
	t.news.Policies.Insert(policy.Name)
	for name, n := range t.nodes {
		wasSelected := slices.Contains(n.groups, groupID{policyGroup, policy.Name})
		if wasSelected || domainChanged || policy.Selects(n.Node) {
			t.regroup(n, t.Selecting(n.Node))
			t.update(n, now)
			t.news.Nodes.Insert(name)
		}
	}
	t.settle(now)
}

// Selecting returns the policies that select the node, in order of name.
func (t *Tracker) Selecting(node *corev1.Node) (selecting []*v1alpha1.FencePolicy) {
	for _, policy := range t.policies {
		if policy.Selects(node) {
			selecting = append(selecting, policy.FencePolicy)
		}
	}
	slices.SortFunc(selecting, func(a, b *v1alpha1.FencePolicy) int { return cmp.Compare(a.Name, b.Name) })
	return selecting
}

// regroup gives the node these policies, and moves it to the groups that they and its labels put it in.
func (t *Tracker) regroup(n *trackedNode, policies []*v1alpha1.FencePolicy) {
	t.notePolicies(n)
	n.Policies = policies
	t.notePolicies(n)
	groups := []groupID{{kind: wholeCluster}}
	for _, policy := range policies {
		groups = append(groups, groupID{policyGroup, policy.Name})
	}
	for _, policy := range t.policies {
		if id, labelled := domainOf(n.Node, policy.domain()); labelled && !slices.Contains(groups, id) {
			groups = append(groups, id)
		}
	}
	for _, role := range noderole.All(n.Node.Labels) {
		groups = append(groups, groupID{quorumGroup, quorums[role]})
	}
	t.news.Cells = true
	t.census.leave(n)
	t.census.join(n, groups)
}

func domainOf(node *corev1.Node, key string) (id groupID, labelled bool) {
	value, labelled := node.Labels[key]
	return groupID{failureDomain, key + "=" + value}, labelled
}

func (t *Tracker) selectedBy(policy string) []*trackedNode {
	if g := t.census.groups[groupID{policyGroup, policy}]; g != nil {
		return slices.Collect(maps.Keys(g.members))
	}
	return nil
}

// SelectedBy returns the nodes that the policy selects, in order of name.
func (t *Tracker) SelectedBy(policy string) (members []fence.Member) {
	for _, n := range t.selectedBy(policy) {
		members = append(members, n.Member)
	}
	slices.SortFunc(members, func(a, b fence.Member) int { return cmp.Compare(a.Node.Name, b.Node.Name) })
	return members
}

// PoliciesUsing names the policies that list the device.
func (t *Tracker) PoliciesUsing(device string) (names []string) {
	for name, policy := range t.policies {
		if slices.Contains(fence.Devices(policy.Spec), device) {
			names = append(names, name)
		}
	}
	return names
}
