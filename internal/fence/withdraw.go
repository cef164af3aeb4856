package fence

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

func (m *machine) halt(why string) {
	m.do(Abort{})
	m.enter(v1alpha1.PhaseHalted, "Halted", why+", so nothing more is released")
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionFalse, "SignOfLife", why)
	m.marked(fencing)
}

// halted waits to learn whether the node is a new boot, or was never off.
func (m *machine) halted() {
	fence := m.status.Fence
	switch {
	case m.rebooted():
		fence.Refuted = false
		m.startedByAnother()
	case m.deleted() || m.recoveryAsked():
		m.beginWithdrawal("Withdrawn", "the halted fence was called off")
	case !m.marked(fencing):
	case !m.stillAs(m.status.LastHeartbeats) && m.inPhase() >= bootReport && (fence.Refuted || m.Alive()):
		fence.Refuted = true
		what, remedy := "the wrong machine is off at "+names(fence.Outlets), "correct the mapping"
		if m.fencedBy(v1alpha1.FenceConfirmed) {
			what = "the machine that was confirmed off is another"
		} else if m.fencedBy(v1alpha1.FenceCrashDump) {
			what, remedy = "the kdump notice was false", "find what sent it"
		}
		m.alert("WrongMachine", "the node lives on under the same boot, so %s; run `tenure fence recover %s` to undo the fence, and then %s", what, m.Node.Name, remedy)
	case m.inPhase() >= m.policy().RecoveryTimeout.Duration:
		m.alert("RecoveryOverdue", "the node has not come back since the fence halted; `tenure fence recover %s` ends this record", m.Node.Name)
	}
}

func (m *machine) beginWithdrawal(reason, message string) {
	m.status.ObservedRecover = m.record.Spec.Recover
	m.do(Abort{})
	if m.status.Phase == v1alpha1.PhasePending {
		m.close(reason, message+", and nothing had been done to the node")
		return
	}
	m.enter(v1alpha1.PhaseWithdrawing, reason, message)
	m.setCondition(v1alpha1.ConditionRecovered, metav1.ConditionFalse, reason, message)
}

// withdraw connects the storage, takes the marks off, and makes one attempt to restore any power that may have been cut.
func (m *machine) withdraw() {
	why := *cmp.Or(meta.FindStatusCondition(m.status.Conditions, v1alpha1.ConditionRecovered), &metav1.Condition{Reason: "Withdrawn", Message: "the fence was called off"})
	cut, marks := len(CutOff(m.status)) > 0, Marks{}
	if cut && !m.deleted() || m.oldPodsMayRun() {
		marks = fencing // A node without its storage must get no pods.
	}
	if !m.marked(marks) || m.attemptRunning() || m.mayStillSwitchOff() {
		return
	}
	if cut && m.recoveryAsked() {
		m.beginWithdrawal(why.Reason, why.Message)
		return
	}
	if m.oldPodsMayRun() {
		m.alert("StillIsolated", "the node's old pods may still run, so its storage stays cut until it has rebooted: restart the machine")
	} else if cut && m.reconnect() {
		return
	}
	outcome := m.restorePower()
	switch {
	case outcome == "" || marks == fencing:
	case cut:
		m.abandon()
	default:
		m.close(why.Reason, why.Message+"; "+outcome)
	}
}

// restorePower says how it ended, once it has.
func (m *machine) restorePower() (outcome string) {
	outlets, last := m.powerTouched(), m.attemptInPhase(powerOn)
	_, changed := m.configured(outlets)
	back := m.rebooted() || m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet)
	switch {
	case last != nil && succeeded(*last) && !back && m.now.Sub(last.Started.Time) < m.policy().RecoveryTimeout.Duration:
		// Without this record, its silence would get it fenced again in the middle of its boot.
		m.noteOnce("PoweredOn", "the power is on; waiting for the node to be heard")
	case len(outlets) == 0 || last != nil && succeeded(*last):
		return "the fence is undone"
	case changed != "" || last != nil && last.Result != v1alpha1.AttemptLost:
		return "the taint is removed, but check by hand that the power is on at " + names(outlets)
	case m.handsOff() != nil:
		m.held = m.handsOff()
	case m.fresh():
		m.status.LastHeartbeats = m.snapshot()
		m.startAttempt(powerOn, outlets)
	}
	return ""
}

// abandon lets go of a node whose record was deleted when there was nothing more to do for it.
func (m *machine) abandon() {
	m.held, m.alerted = nil, nil
	if m.stillPowered() && m.oldPodsMayRun() {
		// A new record would not know of the release, and could connect the storage under the old pods.
		m.beginWithdrawal("Deleted", "the record was deleted")
		return
	}
	// It closes at once, or the next step would put the marks back. Should they stay, Detect removes them.
	m.marked(Marks{})
	m.close("Deleted", "the record was deleted; "+m.leftAsItIs())
}
