package fence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// absentWatch is the least time between reads of a node that has been switched on and is not back.
const absentWatch = 15 * time.Second

func (m *machine) beginRequestedPowerOn() {
	m.acknowledgeRecovery()
	m.enter(poweringOn, ReasonRecoveryRequested, recoveryWasRequested)
}

// powerOn is the step of the phase PoweringOn. The out-of-service taint goes before the power returns.
func (m *machine) powerOn() {
	switch last := m.attemptInPhase(powerOn); {
	case !m.ensureMarks(fencingMarks) || m.attemptRunning() || m.handleReturnWithoutReboot():
	case last != nil && succeeded(*last):
		m.enter(recovering, ReasonPoweredOn, "the power is on; waiting for the node to boot")
	case m.rebooted():
		m.enter(recovering, ReasonPoweredOn, "the node has booted; waiting for it to be Ready")
	case m.recoveryRequested():
		m.beginRequestedPowerOn()
	default:
		m.watchAbsentNode()
		m.tryToPowerOn()
	}
}

func (m *machine) tryToPowerOn() {
	outlets := m.outletsToPowerOn()
	_, obstacle := m.lookUp(outlets)
	failures := m.failuresInPhase(powerOn, outlets)
	if len(outlets) == 0 {
		obstacle = "the node has no device that can be used"
	} else if failures > 0 && obstacle == "" {
		obstacle = whatWentWrong(m.attemptInPhase(powerOn))
	}
	if obstacle != "" {
		m.alert(ReasonNotPoweredOn,
			"the power could not be switched on: %s; switch it on by hand, or run %s", obstacle, m.command("recover"))
	}
	switch m.held = m.brakeAt(beforeRestore); {
	case (obstacle != "" || m.held != nil) && m.recordDeleted():
		m.abandon()
	case m.held != nil, obstacle != "" && failures == 0, m.outOfAttempts(failures), m.backingOff(failures):
	case m.requireFreshFacts():
		m.status.ReadsOff = false
		m.startAttempt(powerOn, outlets)
	}
}

// outletsToPowerOn returns the outlets that read off, and any that a failed attempt may have left off. If there are
// none, as after a person's confirmation, it returns every usable level. The last level comes first, because a BMC
// needs power from its PDU.
func (m *machine) outletsToPowerOn() []v1alpha1.Outlet {
	outlets := m.powerEverCut()
	for _, outlet := range m.status.Fence.Outlets {
		if !slices.Contains(outlets, outlet) {
			outlets = slices.Insert(outlets, 0, outlet)
		}
	}
	if len(outlets) > 0 {
		return outlets
	}
	for _, level := range slices.Backward(m.Levels) {
		if level.Problem() == "" {
			outlets = append(outlets, level.outlets()...)
		}
	}
	return outlets
}

// watchAbsentNode keeps track of the power of a node that has not come back. If it cannot be switched on, or a person
// switches it off for repair, it must not count as a suspect.
func (m *machine) watchAbsentNode() {
	m.recordPower()
	for _, read := range m.silentNodeReads() {
		if m.phaseLasted(absentWatch) {
			m.do(Read{read.Outlets, max(read.MaxAge, absentWatch)})
		}
	}
}

// awaitBoot is the step of the phase Recovering.
func (m *machine) awaitBoot() {
	timeout, back := m.policy().RecoveryTimeout.Duration, m.rebooted() && m.stablyReady()
	m.watchAbsentNode()
	switch {
	case m.recordDeleted():
		m.abandon()
	case back && m.runsWhileOutletsReadOff():
		if m.requireFreshFacts() {
			m.status.Fence.Refuted = true
			m.halt("the node runs while its power reads off at " + deviceNames(m.status.Fence.Outlets))
		}
	case back && m.requireOutletsAgreeWithBoot() && !m.cutMayStillArrive():
		if m.ensureMarks(Marks{}) {
			const message = "the node has booted, is Ready, and is back in service"
			m.verifyOutlets()
			m.enter(recovered, ReasonRecovered, message)
			m.setCondition(v1alpha1.ConditionRecovered, metav1.ConditionTrue, ReasonRebooted, message)
		}
	case m.rebooted() && m.evidenceOfDeath() != nil && m.requireFreshFacts():
		// An open record would keep the new boot from ever being fenced.
		m.cancel(ReasonDiedAgain, "the node booted and then fell silent again, which is a new incident")
	case !m.ensureMarks(fencingMarks) || m.handleReturnWithoutReboot():
	case m.recoveryRequested() && (m.stillPowered() || byWatchdog(m.status) && len(m.Levels) == 0):
		m.acknowledgeRecovery() // The power was never cut, so there is nothing to switch on.
	case m.recoveryRequested():
		m.beginRequestedPowerOn()
	case m.phaseLasted(timeout) && byWatchdog(m.status):
		m.alert(ReasonRecoveryOverdue, "the node is not back, %v after its reset; look at its console", timeout)
	case m.phaseLasted(timeout):
		m.alert(ReasonRecoveryOverdue, "the node is not back, %v after its power was; look at its console", timeout)
	}
}

// stablyReady reports whether the node has been seen Ready for stableFor, heartbeats, and has no unhealthy condition.
func (v *view) stablyReady() bool {
	// Even with a stableFor of zero, the controller must have seen the condition since it was last blind.
	stableFor := max(v.policy().StableFor.Duration, time.Nanosecond)
	return hasCondition(v.Node, corev1.NodeReady, corev1.ConditionTrue) &&
		v.reached(v.conditionAge(corev1.NodeReady), stableFor) && v.Alive() && v.healthy()
}

// readSinceBoot reports whether the outlet was last read after the node's new boot became Ready.
func (f *Facts) readSinceBoot(o Outlet) bool { return o.Age < f.conditionAge(corev1.NodeReady) }

// runsWhileOutletsReadOff reports whether a rebooted node has shown the fence's outlets to be another machine's.
// A new boot alone does not show that the right machine was off: someone may have rebooted the node.
func (m *machine) runsWhileOutletsReadOff() bool {
	level, _ := m.lookUp(m.status.Fence.Outlets)
	return !m.stillPowered() && level.all(func(o Outlet) bool { return o.Contradicted && m.readSinceBoot(o) })
}

// requireOutletsAgreeWithBoot reports whether one of the fence's outlets reads on again, as it must if it is this
// node's. Outlets that cannot be read do not hold a recovery up. Otherwise it asks for a reading from after the boot.
func (m *machine) requireOutletsAgreeWithBoot() bool {
	level, _ := m.lookUp(m.status.Fence.Outlets)
	onOrUnreadable := func(o Outlet) bool { return o.lastReadOn() || o.Unreadable != "" }
	if m.stillPowered() || len(level) == 0 || level.some(onOrUnreadable) {
		return true
	}
	if !level.all(m.readSinceBoot) {
		m.readFenceOutlets(0)
	}
	return false
}

// recoverAfterReboot stops the fence of a node that has a new boot ID although Tenure has not powered it on. Its old
// pods no longer run, so nothing more has to be released.
func (m *machine) recoverAfterReboot() {
	m.do(Abort{})
	phase := recovering
	if m.storageIsCut() {
		phase = reconnecting
	}
	if m.stillPowered() || byWatchdog(m.status) || m.attemptInPhase(powerOn) != nil {
		m.enter(phase, ReasonRebooted, "the node has rebooted, so its old pods no longer run")
	} else {
		m.enter(phase, ReasonStartedByAnother,
			"someone else has started the node, which has a new boot ID, so nothing more is released")
	}
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionTrue, string(m.status.Fence.Method),
		"the boot that this record is about has ended")
	m.ensureMarks(fencingMarks)
}
