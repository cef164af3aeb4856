package fence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// Member is one node, as the brakes that count nodes see it.
type Member struct {
	Node     *corev1.Node
	Policies []*v1alpha1.FencePolicy
	Heartbeats
	// Record is the node's open record, or nil.
	Record *v1alpha1.NodeFence
}

// Suspect reports whether the node counts towards maxUnhealthy. It does if its fastest heartbeat is overdue, if a peer
// reports it silent, if it is unhealthy, or if Tenure has taken it down and it is not back. A node that is known to be off
// never does.
func (m Member) Suspect() bool {
	switch {
	case m.KnownOff():
		return false
	case m.Overdue() || m.Peers.Suspect || m.Unhealthy():
		return true
	case m.Record == nil:
		return false
	}
	status := &m.Record.Status
	takenDown := Busy(status) || len(CutOff(status)) > 0 || status.Fence != nil && !status.Fence.Refuted
	return takenDown && !m.back()
}

// Undecided reports whether the node may yet turn out to be suspect without anything happening to it. That is so after
// blindness, until the node is heard or its heartbeat is overdue.
func (m Member) Undecided() bool {
	return m.Kubelet.exists() && !m.beating() && !m.Suspect() && !m.KnownOff()
}

// Unwatched reports whether the node could be part of a fault that began a moment ago, and not yet be suspect.
func (m Member) Unwatched() bool {
	return m.Kubelet.exists() && !m.Peers.Watched && !m.Suspect() && !m.KnownOff()
}

// NextChange is like [Heartbeats.NextChange], and adds the silences that the node's policy waits for. The controller
// proves its sight at those times, so that no fence waits for the next routine proof.
func (m Member) NextChange() (after time.Duration, changes bool) {
	var d deadlines
	if d.wakeForSilence(m.Heartbeats); m.Troubled() && len(m.Policies) > 0 {
		policy := m.Policies[0].Spec
		d.wakeAfter(policy.WitnessSilentFor.Duration - m.Witness.Silence)
		if m.lost() && policy.LostFor != nil {
			d.wakeAfter(policy.LostFor.Duration - min(m.Kubelet.Silence, m.Witness.Silence))
		}
	}
	return d.soonest, d.soonest > 0
}

func (m Member) sameBoot() bool { return !Rebooted(m.Record, m.Node) }

// back reports whether the node has rebooted since its record was opened, and is alive.
func (m Member) back() bool { return !m.sameBoot() && m.Alive() }

// KnownOff reports whether the node's silence is explained by its power, and so is no sign of a network fault.
func (m Member) KnownOff() bool {
	// A node that was fenced while it was alive counts as off only once it has missed a renewal.
	return m.Record != nil && !m.beating() && (m.Record.Status.ReadsOff || m.keptOff())
}

// keptOff reports whether the node was confirmed off, and nothing has tried to switch it on since.
func (m Member) keptOff() bool {
	status := &m.Record.Status
	offPhases := []v1alpha1.Phase{fenced, releasing, released, reconnecting, deleting, off, poweringOn}
	switchedOn := slices.ContainsFunc(status.Attempts, func(a v1alpha1.Attempt) bool {
		return operationOf(a) == powerOn && status.Fence != nil && !a.Started.Before(&status.Fence.Time)
	})
	return slices.Contains(offPhases, status.Phase) && !switchedOn && m.sameBoot() && !StillPowered(status) &&
		!byWatchdog(status)
}

// SwitchedOff reports whether Tenure has cut the node's power, is cutting it or has marked the node, and the node is not back.
func (m Member) SwitchedOff() bool {
	if m.Record == nil || m.back() || refuted(&m.Record.Status) {
		return false
	}
	cutting := func(a v1alpha1.Attempt) bool { return operationOf(a) == powerOff && running(a) }
	status := &m.Record.Status
	return switchedOffByTenure(status) || status.MarkedForReset != nil || slices.ContainsFunc(status.Attempts, cutting)
}

// Live reports whether the node can be counted on for a quorum. One that an off command may still reach cannot.
func (m Member) Live() bool {
	return m.Alive() && !m.Suspect() && (m.Record == nil || !Cutting(&m.Record.Status))
}

// Unhealthy reports whether the node has a condition that one of its policies lists, for however short a time.
func (m Member) Unhealthy() bool { return len(unhealthyConditions(m.Node, m.Policies)) > 0 }
