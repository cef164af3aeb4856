package fence

import (
	"slices"

	"github.com/tenure/tenure/api/v1alpha1"
)

// A power cycle verifies the outlets of a level if the node was alive until they were switched off, was silent until
// they were switched on, and then came back with a new boot ID. The status's PowerCycle follows those three steps, and is
// cleared as soon as anything else could explain one of them.

// notePowerCommand is called just before an attempt at this operation is put on record.
func (m *machine) notePowerCommand(o operation) {
	stayedSilent := m.quiet() && !m.heardSince(m.status.LastHeartbeats)
	switch {
	case o.storage:
	case o == powerOff && len(m.powerEverCut()) == 0 && m.surelyRunning():
		m.status.PowerCycle = v1alpha1.CycleSwitchedOff
	case o == powerOn && m.status.PowerCycle != "" && m.status.Phase == poweringOn && stayedSilent:
		m.status.PowerCycle = v1alpha1.CycleSwitchedOn
	default:
		m.status.PowerCycle = ""
	}
}

// dropDoubtfulPowerCycle ends every step. With swapped addresses, another node's off command may be what silences this
// node. And a node that is long overdue may in the end be started by a person.
func (m *machine) dropDoubtfulPowerCycle() {
	fallingSilent := m.record.Status.Phase == fencing || m.record.Status.Phase == fenced
	overdue := m.alerted != nil && m.alerted.reason == ReasonRecoveryOverdue
	if fallingSilent && m.anotherNodeIsBeingCut() || overdue || m.status.Phase == halted {
		m.status.PowerCycle = ""
	}
}

// surelyRunning reports whether the node is alive, and no other fence's off command can be about to silence it.
func (f *Facts) surelyRunning() bool {
	return f.Alive() && !f.UnheardSinceCuts && !f.anotherNodeIsBeingCut()
}

func (f *Facts) anotherNodeIsBeingCut() bool {
	return slices.ContainsFunc(f.Others, func(other *v1alpha1.NodeFence) bool { return Cutting(&other.Status) })
}

// verifyOutlets is for a node that has come back with a new boot ID.
func (m *machine) verifyOutlets() {
	fence := m.status.Fence
	if byWatchdog(m.status) && m.triggeredBy(test) {
		m.note(ReasonVerified, "the test has shown that the node's watchdog resets it")
	}
	if m.status.PowerCycle != v1alpha1.CycleSwitchedOn || m.justSucceeded(powerOn) == nil {
		return
	}
	level, _ := m.lookUp(fence.Outlets)
	for _, outlet := range level {
		fence.Verified = append(fence.Verified, outlet.Binding)
	}
	if len(level) > 0 {
		m.note(
			ReasonVerified,
			"the power cycle has shown that the node's outlet is right at "+deviceNames(fence.Outlets),
		)
	}
}
