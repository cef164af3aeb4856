package fence

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// requestLifetime is how long a request by hand may be held before it has begun.
const requestLifetime = time.Hour

// fence is the step of the phases Pending, Fencing, Isolated and Dumping. It leads from the request to a confirmed
// fence, and from a stopgap to a node that is off.
func (m *machine) fence() {
	m.noteTaint()
	m.followMark()
	if outlets := m.confirmedOffOutlets(); outlets != nil {
		m.confirm(m.powerProof(outlets))
		return
	}
	m.recordIsolation()
	if m.handleRebootAfterMark() || m.handleEndOfFencing() || m.handleWatchdogTest() {
		return
	}
	m.recordPower()
	if m.attemptRunning() {
		m.superviseAttempt()
		return
	}
	if len(m.Policies) == 1 {
		m.status.Policy = m.Policies[0].Name
	}
	m.handleRetryRequest()
	m.do(asActions(m.silentNodeReads())...)
	// The next level would silence a live node, and so hide that an earlier command had gone to another machine.
	if !m.requireReadingsAfterLateCommands() && m.beating() {
		return
	}

	found := m.evidenceOfDeath()
	if found == nil && !m.openedForSilence() {
		found = m.evidenceOfCondition()
	}
	next := m.chooseMove(found)
	m.recordWork()
	switch {
	case m.needsFreshFacts || m.handleHeldTest():
	case m.status.Phase == pending:
		m.begin(found, next)
	case m.held != nil || next.wait != nil:
		m.keepWaiting(cmp.Or(m.held, next.wait))
	case m.requireFreshFacts():
		m.makeMove(next)
	}
}

// chooseMove returns the next move, and sets m.held if a brake holds it.
func (m *machine) chooseMove(found *evidence) move {
	at, stage := checkpoint{machine: m, evidence: found, next: move{proof: m.findProof(found)}}, beforePlan
	if at.next.proof == nil && !m.isolationStands() {
		stage |= beforeFirstCut
	}
	if m.held = at.checkBrakes(stage); m.held != nil {
		return move{}
	}

	if at.next.proof == nil {
		at.next = m.planMove()
	}
	if m.held = at.next.failure; m.held != nil {
		m.alerted = &problem{ReasonNotFenced, m.held.message}
		return move{}
	}

	stage = afterPlan
	if at.next.wait == nil {
		stage |= beforeMove
	}
	if len(at.next.outlets) > 0 || at.next.marksLease {
		stage |= beforeCommand
	}
	m.held = at.checkBrakes(stage)
	return at.next
}

// begin takes a pending record into the phase Fencing, once no brake holds it.
func (m *machine) begin(found *evidence, next move) {
	if m.status.ObservedGeneration != m.record.Generation {
		// A request may just have been added to an older record, and gets its whole lifetime.
		m.status.PhaseSince = &metav1.MicroTime{Time: m.now}
	}
	if m.held != nil {
		m.recordDryRun(next)
		m.dropLingeringRequest()
		return
	}
	if !m.requireFreshFacts() {
		return
	}
	m.status.Evidence = "none is needed for a fence by hand"
	if found != nil {
		m.status.Evidence = found.text
	}
	m.setPhase(fencing)
	m.noteTaint()
	m.makeMove(next)
}

// dropLingeringRequest cancels a held request by hand that could otherwise cut the power by surprise: on the day that
// the policy is enforced, or long after the person has left.
func (m *machine) dropLingeringRequest() {
	switch {
	case m.triggeredBy(byHand) && m.held.reason == BrakeDryRun:
		m.cancel(BrakeDryRun, m.held.message)
	case m.triggeredBy(byHand&^confirmation) && !m.within(m.timeInPhase(), requestLifetime):
		m.cancel(ReasonExpired, "the request was held for an hour, and is dropped so that it cannot cut the power "+
			"by surprise: "+m.held.message)
	}
}

// noteTaint adds the taint to the timeline only once the node bears it, because the write may be refused.
func (m *machine) noteTaint() {
	justBegun := m.status.Phase == fencing && len(m.status.Attempts) == 0 && m.status.Fence == nil
	if justBegun && MarksOf(m.Node).Tainted {
		m.noteOnce(ReasonTainted, "no brake holds, so the node was tainted and gets no new pods")
	}
}

// keepWaiting holds a fence that has begun. If a person has tried to end it, the node has been released, or
// handleEndOfFencing would have withdrawn the fence. That person is told why it goes on.
func (m *machine) keepWaiting(held *problem) {
	m.held = held
	m.ensureFencingMarks()
	if m.recoveryRequested() {
		m.alert(ReasonNotSafeToRecover, "the node's old pods may still run, so it is recovered only after a "+
			"confirmed off or a reboot: %s", held.message)
	} else if m.recordDeleted() && m.alerted == nil {
		m.alert(ReasonStillIsolated, "the record was deleted, but stays until the node is off or has rebooted, "+
			"because its old pods may still run: %s", held.message)
	}
}

// makeMove makes the move, once the node bears its marks. The facts must be fresh.
func (m *machine) makeMove(next move) {
	// A person's word does not wait for refused marks after a release, since nothing else could end that fence.
	if !m.ensureFencingMarks() && (!m.marksRefused() || !m.releaseBegan() || !m.triggeredBy(confirmation)) {
		return
	}
	switch {
	case next.wait != nil:
		m.held = next.wait
	case next.proof != nil:
		m.confirm(next.proof)
	case next.marksLease:
		m.markLease()
	case len(next.outlets) > 0:
		if m.status.Phase != fencing && next.operation == powerOff {
			m.enter(fencing, ReasonLastResort, "the time for an isolation or a crash dump is over, so the power is cut")
		} else if m.status.Phase != fencing {
			m.enter(fencing, ReasonIsolationBroken, "some of the node's storage is connected, so it is cut again")
		}
		m.startAttempt(next.operation, next.outlets)
	}
}

// superviseAttempt aborts the running attempt if a brake has come on since it started.
func (m *machine) superviseAttempt() {
	if m.brakeAt(duringAttempt) != nil {
		m.do(Abort{})
	} else if m.brakeAt(untilSent) != nil || m.attemptUsesDoubtedOutlet() {
		m.do(Abort{UnlessSent: true})
	}
	if m.leftRunning() {
		m.ensureFencingMarks()
	}
}

// ensureFencingMarks taints the node, and leaves the out-of-service taint as far as an earlier release has taken it.
// It lifts that taint from a running node with work that is not cut off, because Kubernetes would force-delete those
// pods and detach their volumes.
func (m *machine) ensureFencingMarks() bool {
	if !m.releaseBegan() || m.leftRunning() && m.requireWorkload() && m.workNotCutOff() != "" {
		return m.ensureMarks(fencingMarks)
	}
	return m.ensureMarks(outOfService(MarksOf(m.Node).OutOfService))
}

// handleEndOfFencing deals with whatever ends a fence before the node is confirmed off. Once the node's pods may run
// elsewhere, its return is no reason to withdraw, and neither is a request to recover it.
func (m *machine) handleEndOfFencing() bool {
	var reason, message string
	switch {
	case m.releaseBegan() && m.rebooted() && len(m.powerEverCut()) == 0:
		return m.handleSignOfLife()
	case m.rebooted():
		reason, message = ReasonReturned, "the node has rebooted by itself"
	case m.recordDeleted() && !m.oldPodsMayRun():
		reason, message = ReasonDeleted, recordWasDeleted
	case m.releaseBegan():
		return !m.attemptRunning() && m.handleSignOfLife()
	case m.recoveryRequested():
		reason, message = ReasonRecoveryRequested, recoveryWasRequested
	case m.isMarked():
		return false // A mark cannot be taken back, so a node that returns is about to reset, or has rebooted.
	case m.openedForSilence() && m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet):
		reason, message = ReasonReturned, "the kubelet has renewed its Lease"
	case m.conditionCleared():
		reason, message = ReasonReturned, "the node no longer has an unhealthy condition"
	default:
		return false
	}
	if reason == ReasonReturned && m.handleReturnFromDryRun() {
		return true
	}
	if m.requireFreshFacts() {
		m.beginWithdrawal(reason, message)
	}
	return true
}

// confirm records that the node is fenced, and the heartbeats that it must not renew from now on.
func (m *machine) confirm(p *proof) {
	if !m.requireFreshFacts() {
		return
	}
	m.status.Fence = &v1alpha1.Fence{Time: metav1.NewMicroTime(m.now), Method: p.method, Outlets: p.outlets}
	m.status.LastHeartbeats = m.snapshot()
	m.enter(fenced, ReasonFenced, p.message)
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionTrue, string(p.method), p.message)
	if m.leftRunning() {
		// A running node can start other pods, so its release begins on the very facts that allowed it.
		m.beginRelease()
	}
}
