package fence

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// renewalInFlight is how long after the power was cut a renewal may still reach the API server.
	renewalInFlight = time.Second
	// bootReport is how long after its first renewal a kubelet usually takes, at most, to report its new boot ID.
	bootReport = 10 * time.Second
	// slowBootReport is how late a new boot ID can still explain the heartbeats that halted a fence.
	slowBootReport = 2 * time.Minute
	// proofLag is how far the proven silence can lag behind the true silence.
	proofLag = 3 * time.Second
)

// refuted reports whether the node was shown to have lived on through its fence.
func refuted(status *v1alpha1.NodeFenceStatus) bool {
	return status.Fence != nil && status.Fence.Refuted
}

// Settling reports whether a halted fence has yet to find out if its outlet was wrong, or is switching it on again.
func Settling(status *v1alpha1.NodeFenceStatus) bool {
	if status.Phase != halted || status.Fence.HeardAgain == nil {
		return false
	}
	noVerdict := Alert(status) == nil || Alert(status).Reason == BrakeTaintRefused
	return noVerdict || slices.ContainsFunc(status.Attempts, running)
}

// handleSignOfLife deals with a fenced node that has rebooted, or that has renewed a Lease though its fence rules that
// out.
func (m *machine) handleSignOfLife() bool {
	if !m.rebooted() && (m.leftRunning() || !m.heardSince(m.status.LastHeartbeats)) {
		return false
	}
	switch {
	case !m.requireFreshFacts():
	case m.rebooted():
		m.recoverAfterReboot()
	case m.stillPowered():
		m.halt("the node renewed a Lease after " + stopgapOf(m.status).event())
	case byWatchdog(m.status):
		m.halt("the node renewed a Lease, and has yet to report that it has rebooted")
	case m.status.Phase == fenced && !m.phaseLasted(renewalInFlight):
		// The node may have sent this renewal before its power was cut. The release waits until the next is overdue.
		m.status.LastHeartbeats = m.snapshot()
	default:
		m.halt("the node renewed a Lease after it was confirmed off")
	}
	return true
}

// handleReturnWithoutReboot halts the fence of a node that heartbeats under its old boot ID after the power was
// restored. That node was only cut off, and never lost its power. A kubelet that has just booted gets time to report
// its new boot ID.
func (m *machine) handleReturnWithoutReboot() bool {
	fence := m.status.Fence
	switch {
	case m.rebooted() || !m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet):
	case fence.HeardAgain == nil:
		fence.HeardAgain = &metav1.MicroTime{Time: m.now}
	case m.heardAgainFor(bootReport) && m.Alive():
		if m.requireFreshFacts() {
			m.halt("the node has returned without a reboot")
		}
		return true
	}
	return false
}

// halt stops a fence that no longer holds, and lifts the out-of-service taint.
func (m *machine) halt(why string) {
	m.do(Abort{})
	m.enter(halted, ReasonHalted, why+", so nothing more is released")
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionFalse, ReasonSignOfLife, why)
	m.ensureMarks(fencingMarks)
	m.doubtDevicesIfHeard()
}

// heardAgainFor reports whether the controller has watched the node this long since it was heard after its fence.
func (m *machine) heardAgainFor(limit time.Duration) bool {
	return m.reached(min(m.since(*m.status.Fence.HeardAgain), m.Seeing), limit)
}

// verdictDue reports whether a rebooted node would have reported its new boot ID by now, and a node that was heard
// only once would be overdue again.
func (m *machine) verdictDue() bool {
	switch {
	case !m.HasWitness():
		return m.heardAgainFor(max(bootReport, m.kubeletDue()+proofLag))
	case m.Witness.Slowed > 0:
		return m.heardAgainFor(max(bootReport, m.witnessDue()+proofLag))
	}
	return m.heardAgainFor(bootReport)
}

// bootExplainsHeartbeats reports whether the heartbeats that halted the fence came from a new boot.
//
// A reboot after the verdict that the node lived on does not clear its outlet. The exception is a kubelet that was slow
// to report its boot: the node had been silent and was released, and its outlet reads on without Tenure's doing.
func (m *machine) bootExplainsHeartbeats() bool {
	fence := m.status.Fence
	if !m.rebooted() || !fence.Refuted {
		return m.rebooted()
	}
	soon := fence.HeardAgain != nil && !m.reached(m.since(*fence.HeardAgain), slowBootReport)
	level, _ := m.lookUp(fence.Outlets)
	readsOn := len(fence.Outlets) == 0 || level.all(Outlet.lastReadOn)
	return soon && m.releaseBegan() && m.attemptInPhase(powerOn) == nil && readsOn
}

// awaitVerdict is the step of the phase Halted. It waits to learn whether the node has rebooted or was never off. If it
// was never off, another machine was, and gets its power back.
func (m *machine) awaitVerdict() {
	fence := m.status.Fence
	if m.bootExplainsHeartbeats() {
		fence.Refuted, fence.Doubted = false, nil
		m.recoverAfterReboot()
		return
	}
	m.doubtDevicesIfHeard()
	heard := fence.HeardAgain != nil
	personWasTold := m.hasStep(ReasonWrongMachine) || m.hasStep(ReasonOutletInDoubt)
	if m.recordDeleted() && len(fence.Doubted) > 0 && !personWasTold {
		// Deleting the record clears the device, which nobody can have meant before they were told of the doubt.
		m.noteOnce(ReasonDeletionDeferred, "the record was deleted, but stays until `tenure fence recover` is run, "+
			"which then also clears the device")
	}
	if heard && !fence.Refuted {
		if !m.verdictDue() {
			m.ensureMarks(fencingMarks)
			m.readFenceOutlets(readingLifetime)
			return
		}
		fence.Refuted = (m.Alive() || m.witnessBeating()) && m.requireFreshFacts()
	}
	calledOff := m.recordDeleted() && !m.hasStep(ReasonDeletionDeferred) || m.recoveryRequested()
	switch {
	case calledOff && !m.attemptRunning():
		m.beginWithdrawal(ReasonWithdrawn, "the halted fence was called off")
	case heard:
		m.ensureMarks(fencingMarks)
		m.alertOfWrongOutlet(m.restoreWrongMachine())
	case m.ensureMarks(fencingMarks) && m.phaseLasted(m.policy().RecoveryTimeout.Duration):
		m.alert(ReasonRecoveryOverdue,
			"the node has not come back since the fence halted; %s ends this record", m.command("recover"))
	}
}

func (m *machine) readFenceOutlets(maxAge time.Duration) {
	if level, _ := m.lookUp(m.status.Fence.Outlets); len(level) > 0 {
		m.do(Read{level.outlets(), maxAge})
	}
}

// restoreWrongMachine switches on what this fence has switched off. It returns a sentence on how far that has got.
func (m *machine) restoreWrongMachine() (progress string) {
	outlets := PowerLeftOff(m.status)
	level, changed := m.lookUp(outlets)
	switch {
	case len(m.powerEverCut()) == 0 || !switchedOffByTenure(m.status) && !refuted(m.status):
		return ""
	case len(outlets) == 0:
		return "Tenure has switched that outlet on again. "
	case m.cutMayStillArrive():
		return "Tenure switches that outlet on again once no off command can still arrive. "
	case m.attemptInPhase(powerOn) == nil && level.all(Outlet.lastReadOn):
		return "That outlet reads on again. "
	case changed != "":
		return "That outlet is still off, and " + changed + ": switch the machine on by hand. "
	}
	if m.held = m.brakeAt(beforeRestore); m.held != nil {
		return "That outlet is still off, because " + m.held.message + ". "
	}
	failures := m.failuresInPhase(powerOn, outlets)
	if !m.attemptRunning() && !m.outOfAttempts(failures) && !m.backingOff(failures) && m.requireFreshFacts() {
		m.startAttempt(powerOn, outlets)
	}
	if failures == 0 {
		return "Tenure is switching that outlet on again. "
	}
	last := lastIndex(m.status.Attempts, func(a v1alpha1.Attempt) bool { return !running(a) })
	return "That outlet is still off (" + whatWentWrong(&m.status.Attempts[last]) + "): switch the machine on by hand. "
}

// alertOfWrongOutlet tells a person what was found, what has become of the power, and what to do.
func (m *machine) alertOfWrongOutlet(progress string) {
	fence, undo := m.status.Fence, m.command("recover")+" to undo the fence"
	devices, remedy := deviceNames(fence.Outlets), "Run "+undo
	if m.hasStep(ReasonDeletionDeferred) {
		remedy = fmt.Sprintf("Every outlet of %s is held. Correct the addresses, and only then run %s: "+
			"that also clears the device, because this record was deleted", devices, undo)
	} else if len(fence.Outlets) > 0 {
		remedy = fmt.Sprintf("Every outlet of %s is held until it is verified or its address changes. "+
			"Run %s, and correct the addresses. "+
			"When you have checked them all, `kubectl delete nodefence %s` clears the device",
			devices, undo, m.record.Name)
	}
	if fence.Refuted {
		m.alert(ReasonWrongMachine, "%s. %s%s", methodOf(m.status).explainSurvival(fence), progress, remedy)
		return
	}
	m.alert(ReasonOutletInDoubt, "the node was heard after its fence and has fallen silent again, "+
		"so it may still be running. %s%s", progress, remedy)
}
