package fence

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
)

// Member is one node in a census.
type Member struct {
	Node     *corev1.Node
	Policies []*v1alpha1.FencePolicy
	Pulse
	// Record is its open one, or nil.
	Record *v1alpha1.NodeFence
}

// Suspect reports whether its fastest heartbeat is overdue, it is unhealthy, or Tenure has taken it down and it is not back.
func (m Member) Suspect() bool {
	if ailing := m.Overdue() || m.Unhealthy(); ailing || m.Record == nil {
		return ailing
	}
	status := &m.Record.Status
	takenDown := Busy(status) || len(CutOff(status)) > 0 || status.Fence != nil && !status.Fence.Refuted
	return takenDown && (m.Node.Status.NodeInfo.BootID == m.Record.Spec.BootID || !m.Alive())
}

// Unhealthy reports whether it has, for however short a time, a condition that a policy lists.
func (m Member) Unhealthy() bool { return len(unhealthyConditions(m.Node, m.Policies)) > 0 }

func (m Member) inControlPlane() bool {
	_, current := m.Node.Labels["node-role.kubernetes.io/control-plane"]
	_, legacy := m.Node.Labels["node-role.kubernetes.io/master"]
	return current || legacy
}

// Standing is how the rest of the cluster bears on one node.
type Standing struct {
	// Storm says which group would have too many suspects, counting this node, if any.
	Storm string
	// Calm is the time since any of the node's groups last had too many.
	Calm time.Duration
	// NoQuorum says why the control plane cannot spare the node, if so.
	NoQuorum string
}

// group is nodes of which only so many may be suspect.
type group struct {
	size, suspects, limit int
}

// Census counts the suspects. The zero value is one that has never been taken.
type Census struct {
	Members map[string]Member
	taken   clock.Instant
	groups  map[string]group
	// stormed is when each group last had too many suspects.
	stormed                map[string]clock.Instant
	controlPlane, liveOnes int
}

const everyNode = "the cluster"

// PolicyGroup is what a census calls a policy's nodes.
func PolicyGroup(policy string) string { return "the policy " + policy }

func domainGroup(node *corev1.Node, key string) (string, bool) {
	value, labelled := node.Labels[key]
	return "the failure domain " + key + "=" + value, labelled
}

func share(limit intstr.IntOrString, size int) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(&limit, size, true) // A malformed limit allows none.
	return count
}

// Next takes a new census, which remembers the storms that this one saw.
func (c Census) Next(members map[string]Member, policies []*v1alpha1.FencePolicy, maxUnhealthy intstr.IntOrString, now clock.Instant) Census {
	next := Census{Members: members, taken: now, groups: map[string]group{}, stormed: map[string]clock.Instant{}}
	count := func(name string, m Member, limit func(size int) int) {
		g := next.groups[name]
		if g.size++; m.Suspect() {
			g.suspects++
		}
		g.limit = limit(g.size)
		next.groups[name] = g
	}
	domains := map[string]bool{}
	for _, policy := range policies {
		domains[policy.Spec.FailureDomain] = true
	}
	for _, m := range members {
		count(everyNode, m, func(size int) int { return share(maxUnhealthy, size) })
		for _, policy := range m.Policies {
			count(PolicyGroup(policy.Name), m, func(size int) int { return share(*policy.Spec.MaxUnhealthy, size) })
		}
		for key := range domains {
			if name, labelled := domainGroup(m.Node, key); labelled {
				count(name, m, func(size int) int { return max(1, size-1) })
			}
		}
		if m.inControlPlane() {
			if next.controlPlane++; m.Alive() && !m.Suspect() {
				next.liveOnes++
			}
		}
	}
	for name, g := range next.groups {
		if g.suspects > g.limit {
			next.stormed[name] = now
		} else if last, ever := c.stormed[name]; ever {
			next.stormed[name] = last
		}
	}
	return next
}

func (g group) describe(name string) string {
	return fmt.Sprintf("more than %d of the %d nodes of %s are suspect, which points to the network", g.limit, g.size, name)
}

func (m Member) groups() []string {
	names := []string{everyNode}
	for _, policy := range m.Policies {
		names = append(names, PolicyGroup(policy.Name))
		if name, labelled := domainGroup(m.Node, policy.Spec.FailureDomain); labelled {
			names = append(names, name)
		}
	}
	return names
}

// Storm says why no power is cut for some of the policy's nodes, if so.
func (c Census) Storm(policy string) string {
	storms := map[string]bool{}
	for _, m := range c.Members {
		if slices.ContainsFunc(m.Policies, func(p *v1alpha1.FencePolicy) bool { return p.Name == policy }) {
			for _, name := range m.groups() {
				if g := c.groups[name]; g.suspects > g.limit {
					storms[g.describe(name)] = true
				}
			}
		}
	}
	if len(storms) == 0 {
		return ""
	}
	return slices.Min(slices.Collect(maps.Keys(storms)))
}

// Standing is that of a member.
func (c Census) Standing(node string) Standing {
	m, known := c.Members[node]
	if !known {
		return Standing{Storm: "the node has not been counted yet"}
	}
	standing := Standing{Calm: math.MaxInt64}
	for _, name := range m.groups() {
		g := c.groups[name]
		if !m.Suspect() {
			g.suspects++
		}
		if g.suspects > g.limit {
			standing.Storm = g.describe(name)
		}
		if last, ever := c.stormed[name]; ever {
			standing.Calm = min(standing.Calm, c.taken.Sub(last))
		}
	}
	others := c.liveOnes
	if m.Alive() && !m.Suspect() {
		others--
	}
	if m.inControlPlane() && others <= c.controlPlane/2 {
		standing.NoQuorum = fmt.Sprintf("the node is in the control plane, and the other live members are not a quorum of its %d", c.controlPlane)
	}
	return standing
}
