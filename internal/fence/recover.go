package fence

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// RepeatWindow is the time within which a node that is fenced repeatLimit times stays off.
	RepeatWindow = time.Hour
	repeatLimit  = 3
	// bootReport is how long after its first renewal a kubelet may take to report its new boot ID.
	bootReport = 10 * time.Second
)

func (m *machine) recoveryAsked() bool { return m.record.Spec.Recover > m.status.ObservedRecover }

func (m *machine) afterRelease() {
	repeats := 1
	for _, other := range m.Others {
		if fence := other.Status.Fence; other.Spec.NodeUID == m.Node.UID && fence != nil && m.now.Sub(fence.Time.Time) < RepeatWindow {
			repeats++
		}
	}
	stayOff := func(reason, why string) {
		m.enter(v1alpha1.PhaseOff, reason, "the node stays off, because "+why+"; `tenure fence recover "+m.Node.Name+"` switches it on")
	}
	switch {
	case m.status.Fence.Method != v1alpha1.FenceSwitched:
		stayOff("StayingOff", "Tenure did not switch it off")
	case len(m.Policies) != 1:
		stayOff("StayingOff", "it no longer has exactly one policy")
	case m.policy().AfterRelease != v1alpha1.AfterReleasePowerOn:
		stayOff("StayingOff", "its policy says so")
	case repeats >= repeatLimit:
		stayOff("FencedTooOften", "this is its third fence in an hour")
	default:
		m.enter(v1alpha1.PhasePoweringOn, "Departed", "nothing is left that the node could start again")
	}
}

// stayOff lifts the guard, so that an autoscaler can clear away a machine that is gone for good.
func (m *machine) stayOff() {
	switch {
	case m.stirs() || !m.marked(Marks{Tainted: true}):
	case m.deleted():
		m.abandon()
	case m.recoveryAsked():
		m.beginPowerOn()
	case m.noted("FencedTooOften") != nil:
		m.alert("RepeatedFailure", "%s", m.noted("FencedTooOften").Message)
	}
}

func (m *machine) beginPowerOn() {
	m.status.ObservedRecover = m.record.Spec.Recover
	m.enter(v1alpha1.PhasePoweringOn, "RecoveryRequested", "someone asked for the node to be recovered")
}

// supply is what to switch on: the outlets that read off, and any that a failed attempt may have left off.
// They come in the reverse of the order in which they were tried, since a BMC needs its PDU.
func (m *machine) supply() []v1alpha1.Outlet {
	outlets := touched(m.status)
	if m.status.Fence == nil {
		return outlets
	}
	for _, outlet := range m.status.Fence.Outlets {
		if !slices.Contains(outlets, outlet) {
			outlets = slices.Insert(outlets, 0, outlet)
		}
	}
	if len(outlets) == 0 {
		for _, level := range slices.Backward(m.Levels) {
			if level.Problem() == "" {
				outlets = append(outlets, level.outlets()...)
			}
		}
	}
	return outlets
}

// attemptInPhase returns the last attempt to switch on, if it was made in this phase.
func (m *machine) attemptInPhase() *v1alpha1.Attempt {
	if last := m.lastAttempt(); last != nil && last.Action == v1alpha1.PowerOn && !last.Started.Before(m.status.PhaseSince) {
		return last
	}
	return nil
}

func (m *machine) powerOn() {
	last := m.attemptInPhase()
	switch {
	case !m.marked(fencing) || m.attemptRunning() || m.livesOn():
		return
	case m.rebooted() || last != nil && succeeded(*last):
		m.enter(v1alpha1.PhaseRecovering, "PoweredOn", "the power is on; waiting for the node to boot")
		return
	case m.recoveryAsked():
		m.beginPowerOn()
		return
	}

	outlets := m.supply()
	_, problem := m.configured(outlets)
	failures := m.failures(v1alpha1.PowerOn, outlets, m.status.PhaseSince.Time)
	if len(outlets) == 0 {
		problem = "the node has no device that can be used"
	} else if failures > 0 && problem == "" {
		problem = last.Message
	}
	if problem != "" {
		m.alert("NotPoweredOn", "the power could not be switched on: %s; switch it on by hand, or run `tenure fence recover %s`", problem, m.Node.Name)
	}
	switch m.held = m.handsOff(); {
	case (problem != "" || m.held != nil) && m.deleted():
		m.abandon()
	case m.held != nil, problem != "" && failures == 0, failures >= int(m.policy().Attempts.Limit), m.backingOff(failures):
	case m.fresh():
		m.startAttempt(v1alpha1.PowerOn, outlets)
	}
}

// handsOff holds the power back. During a pause, someone may have their hands in the machine.
func (m *machine) handsOff() *hold {
	if claimed := claimedByAnother(m.Node); claimed != "" {
		return &hold{BrakeClaimed, claimed}
	}
	if m.Pause != "" {
		return &hold{BrakePaused, m.Pause}
	}
	return nil
}

// livesOn halts for a node that was only cut off, and returns under its old boot after the power was restored.
func (m *machine) livesOn() bool {
	fence := m.status.Fence
	switch {
	case m.rebooted() || !m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet):
	case fence.HeardAgain == nil:
		fence.HeardAgain = &metav1.MicroTime{Time: m.now}
	case m.now.Sub(fence.HeardAgain.Time) >= bootReport && m.Alive():
		if m.fresh() {
			m.halt("the node has returned without a reboot")
		}
		return true
	}
	return false
}

func (m *machine) awaitBoot() {
	policy := m.policy()
	switch {
	case m.deleted():
		m.abandon()
	case m.rebooted() && m.Alive() && m.Ready > 0 && m.Ready >= policy.StableFor.Duration && !m.mayStillSwitchOff():
		if m.marked(Marks{}) {
			const message = "the node has booted, is Ready, and is back in service"
			m.enter(v1alpha1.PhaseRecovered, "Recovered", message)
			m.setCondition(v1alpha1.ConditionRecovered, metav1.ConditionTrue, "Rebooted", message)
		}
	case m.rebooted() && m.evidence() != nil && m.fresh():
		// An open record would keep the new boot from ever being fenced.
		m.close("DiedAgain", "the node booted and then fell silent again, which is a new incident")
	case !m.marked(fencing) || m.livesOn():
	case m.recoveryAsked():
		m.beginPowerOn()
	case m.inPhase() >= policy.RecoveryTimeout.Duration:
		m.alert("RecoveryOverdue", "the node is not back, %v after its power was; look at its console", policy.RecoveryTimeout.Duration)
	}
}

func (m *machine) startedByAnother() {
	m.enter(v1alpha1.PhaseRecovering, "StartedByAnother", "someone else has started the node, which has a new boot ID, so nothing more is released")
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionTrue, string(m.status.Fence.Method), "the boot that this record is about has ended")
	m.marked(fencing)
}

func (m *machine) halt(why string) {
	m.enter(v1alpha1.PhaseHalted, "Halted", why+", so nothing more is released")
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionFalse, "SignOfLife", why)
	m.marked(fencing)
}

// halted waits to learn whether the node is a new boot, or was never off.
func (m *machine) halted() {
	last := m.status.LastHeartbeats
	renewed := m.Kubelet.renewedSince(last.Kubelet) || m.Witness.renewedSince(last.Witness)
	switch {
	case m.rebooted():
		m.status.Fence.Refuted = false
		m.startedByAnother()
	case m.deleted() || m.recoveryAsked():
		m.beginWithdrawal("Withdrawn", "the halted fence was called off")
	case !m.marked(fencing):
	case renewed && m.inPhase() >= bootReport && (m.status.Fence.Refuted || m.Alive()):
		m.status.Fence.Refuted = true
		what := "the wrong machine is off at " + names(m.status.Fence.Outlets)
		if m.status.Fence.Method == v1alpha1.FenceConfirmed {
			what = "the machine that was confirmed off is another"
		}
		m.alert("WrongMachine", "the node lives on under the same boot, so %s; run `tenure fence recover %s` to undo the fence, and then correct the mapping",
			what, m.Node.Name)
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
}

// withdraw takes the marks off, and makes one attempt to restore any power that may have been cut.
func (m *machine) withdraw() {
	outlets, last := touched(m.status), m.attemptInPhase()
	_, changed := m.configured(outlets)
	why := m.status.Timeline[lastIndex(m.status.Timeline, func(s v1alpha1.Step) bool { return !s.Time.After(m.status.PhaseSince.Time) && !s.Warning })]
	back := m.rebooted() || m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet)
	switch {
	case !m.marked(Marks{}) || m.attemptRunning() || m.mayStillSwitchOff():
	case last != nil && succeeded(*last) && !back && m.now.Sub(last.Started.Time) < m.policy().RecoveryTimeout.Duration:
		// Without this record, its silence would get it fenced again in the middle of its boot.
		m.noteOnce("PoweredOn", "the power is on; waiting for the node to be heard")
	case len(outlets) == 0 || last != nil && succeeded(*last):
		m.close(why.Reason, why.Message+"; the fence is undone")
	case changed != "" || last != nil && last.Result != v1alpha1.AttemptLost:
		m.close(why.Reason, why.Message+"; the taint is removed, but check by hand that the power is on at "+names(outlets))
	case m.handsOff() != nil:
		m.held = m.handsOff()
	case m.fresh():
		m.status.LastHeartbeats = m.snapshot()
		m.startAttempt(v1alpha1.PowerOn, outlets)
	}
}

// abandon lets go of a node whose record was deleted when there was nothing more to do for it.
func (m *machine) abandon() {
	m.held, m.alerted = nil, nil
	if m.marked(Marks{}) {
		m.close("Deleted", "the record was deleted; the power stays as it is")
	}
}
