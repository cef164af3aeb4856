package fence

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Suspect reports whether the node is not known to be off, and either its fastest heartbeat is overdue, or it is
// unhealthy, or Tenure has taken it down and it is not back.
func (m Member) Suspect() bool {
	if m.knownOff() {
		return false
	}
	if ailing := m.Overdue() || m.Unhealthy(); ailing || m.Record == nil {
		return ailing
	}
	status := &m.Record.Status
	takenDown := Busy(status) || len(CutOff(status)) > 0 || status.Fence != nil && !status.Fence.Refuted
	return takenDown && !m.back()
}

func (m Member) sameBoot() bool { return m.Node.Status.NodeInfo.BootID == m.Record.Spec.BootID }

func (m Member) back() bool { return !m.sameBoot() && m.Alive() }

// knownOff says that the node's silence is explained by its power, and so is no sign of a network fault.
func (m Member) knownOff() bool {
	if m.Record == nil {
		return false
	}
	status := &m.Record.Status
	keptOff := slices.Contains([]v1alpha1.Phase{
		v1alpha1.PhaseFenced, v1alpha1.PhaseReleasing, v1alpha1.PhaseReleased, v1alpha1.PhaseReconnecting,
		v1alpha1.PhaseDeleting, v1alpha1.PhaseOff, v1alpha1.PhasePoweringOn,
	}, status.Phase) && !slices.ContainsFunc(status.Attempts, func(a v1alpha1.Attempt) bool {
		return operationOf(a) == powerOn && status.Fence != nil && !a.Started.Before(&status.Fence.Time)
	})
	// A node that was fenced while it was alive counts as off only once it has missed a renewal.
	return !m.beating() && (status.ReadsOff || keptOff && m.sameBoot() && !StillPowered(status))
}

// switchedOff says that Tenure has cut the node's power, or is cutting it, and that the node is not back.
func (m Member) switchedOff() bool {
	if m.Record == nil || m.back() || refuted(&m.Record.Status) {
		return false
	}
	status := &m.Record.Status
	return status.Fence != nil && status.Fence.Method == v1alpha1.FenceSwitched ||
		slices.ContainsFunc(status.Attempts, func(a v1alpha1.Attempt) bool { return operationOf(a) == powerOff && a.Result == "" })
}

func (m Member) live() bool { return m.Alive() && !m.Suspect() }

// Unhealthy reports whether it has, for however short a time, a condition that a policy lists.
func (m Member) Unhealthy() bool { return len(unhealthyConditions(m.Node, m.Policies)) > 0 }

// quorum is a group of nodes of which a majority must stay up. A node with any of the roles is a member.
type quorum struct {
	membership string
	roles      []string
}

var quorums = [...]quorum{
	{"is in the control plane", []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/controlplane"}},
	{"is an etcd member", []string{"node-role.kubernetes.io/etcd"}},
}

func (q quorum) has(node *corev1.Node) bool {
	return slices.ContainsFunc(q.roles, func(role string) bool { return metav1.HasLabel(node.ObjectMeta, role) })
}

// Standing is how the rest of the cluster bears on one node.
type Standing struct {
	// Storm says which group would have too many suspects, counting this node, if any.
	Storm string
	// Calm is the time since any of the node's groups last had too many.
	Calm time.Duration
	// NoQuorum says why the control plane or etcd cannot spare the node, if so.
	NoQuorum string
	// HalfOff says of which policy Tenure has switched off half of the nodes, if any.
	HalfOff string
	// Unproven are the off commands, of any node, that have not silenced their node. The slice is shared.
	Unproven []UnprovenCommand
}

// group is nodes of which only so many may be suspect.
type group struct {
	size, suspects, limit int
	// switchedOff counts those that are off by Tenure's doing, and not back.
	switchedOff int
}

// Census counts the suspects. The zero value is one that has never been taken.
type Census struct {
	Members map[string]Member
	taken   clock.Instant
	groups  map[string]group
	// stormed is when each group last had too many suspects.
	stormed  map[string]clock.Instant
	quorums  [len(quorums)]struct{ size, live int }
	unproven []UnprovenCommand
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
	count := func(name string, m Member, suspect bool, limit func(size int) int) {
		g := next.groups[name]
		if g.size++; suspect {
			g.suspects++
		}
		if m.switchedOff() {
			g.switchedOff++
		}
		g.limit = limit(g.size)
		next.groups[name] = g
	}
	domains := map[string]bool{}
	for _, policy := range policies {
		domains[policy.Spec.FailureDomain] = true
	}
	for _, m := range members {
		suspect := m.Suspect()
		count(everyNode, m, suspect, func(size int) int { return share(maxUnhealthy, size) })
		for _, policy := range m.Policies {
			count(PolicyGroup(policy.Name), m, suspect, func(size int) int { return share(*policy.Spec.MaxUnhealthy, size) })
		}
		for key := range domains {
			if name, labelled := domainGroup(m.Node, key); labelled {
				// A node that is off cannot show that its domain is reachable.
				count(name, m, suspect || m.knownOff(), func(size int) int { return max(1, size-1) })
			}
		}
		for i, q := range quorums {
			if !q.has(m.Node) {
				continue
			}
			if next.quorums[i].size++; m.live() {
				next.quorums[i].live++
			}
		}
		next.unproven = append(next.unproven, m.unprovenCommands()...)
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
	standing := Standing{Calm: math.MaxInt64, Unproven: c.unproven}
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
	for _, policy := range m.Policies {
		g := c.groups[PolicyGroup(policy.Name)]
		if m.switchedOff() {
			g.switchedOff--
		}
		if 2*g.switchedOff >= g.size {
			standing.HalfOff = fmt.Sprintf("Tenure has switched off half of the %d nodes of %s, and they are not back; recover one, or delete its Node",
				g.size, PolicyGroup(policy.Name))
		}
	}
	for i, q := range quorums {
		members := c.quorums[i]
		if m.live() {
			members.live--
		}
		if q.has(m.Node) && members.live <= members.size/2 {
			standing.NoQuorum = fmt.Sprintf("the node %s, and the other live members are not a quorum of its %d", q.membership, members.size)
		}
	}
	return standing
}
