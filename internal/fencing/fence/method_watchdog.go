package fence

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

const (
	// watchLag is the pause when a fresh read of the feeder's Lease is ahead of the watch.
	watchLag = 100 * time.Millisecond
	// shortestBoot is how long after its mark a node's heartbeats are still taken for those of the marked boot.
	shortestBoot = 5 * time.Second
	// acknowledgementDue allows for a peer whose watch has missed its orders, and which finds them with its next write.
	acknowledgementDue = watchdog.RestInterval + watchdog.WriteTimeout
	// resetOverdue is when a person is told of a marked node that still runs. It is well past the last moment at which a
	// feeder would begin a test.
	resetOverdue = 4 * watchdog.TestBeginsWithin
)

// watchdogMethod marks the Lease of the node's feeder. The node then gets no more permits, and its watchdog resets it.
// Package watchdog says when that has surely happened.
type watchdogMethod struct{}

func (watchdogMethod) storedAs() []v1alpha1.FenceMethod {
	return []v1alpha1.FenceMethod{v1alpha1.FenceWatchdog}
}

func (watchdogMethod) alreadyFenced(m *machine, _ *evidence) *proof {
	if !m.isMarked() || !m.Watchdog.HasReset() || m.heardSinceMark() || !m.madeTheMark() {
		return nil
	}
	return &proof{
		method:  v1alpha1.FenceWatchdog,
		message: "the node's last permit has run out, and its watchdog has had the time to reset it",
	}
}

func (w watchdogMethod) plan(m *machine) *move {
	untried := func(level Level) bool {
		return level.Problem() == "" && m.countFailures(powerOff, level.outlets(), time.Time{}) == 0
	}
	switch {
	case m.isMarked():
		return w.awaitReset(m)
	case m.policy().Watchdog == nil || slices.ContainsFunc(m.Levels, untried):
		return nil
	case m.WatchdogProblem() == "":
		return &move{marksLease: true}
	case len(m.Levels) > 0:
		return nil
	}
	return m.askAPerson("the node cannot be fenced, because " + m.WatchdogProblem())
}

// awaitReset keeps the fence's slot while the time runs. If it has to ask for a person, the power levels are tried again.
func (watchdogMethod) awaitReset(m *machine) *move {
	verdict := m.Watchdog
	switch {
	case m.heardSinceMark():
		return m.askAPerson(heardSinceMark)
	case !m.madeTheMark():
		return m.askAPerson(
			"an earlier record has marked the node, so this one cannot tell whether it has been heard since",
		)
	case verdict.Problem != "" || !verdict.Armed:
		return m.askAPerson("the node is marked, but " + cmp.Or(verdict.Problem, "its watchdog is not armed"))
	case len(verdict.Awaited) == 0:
		m.wakeAfter(max(verdict.Remaining, watchLag))
	case m.reached(min(m.since(*m.status.MarkedForReset), m.Seeing), acknowledgementDue):
		why := "the node is marked, but may still get permits from " + Some(slices.Clone(verdict.Awaited)) +
			", whose acknowledgement is missing"
		if len(m.Levels) > 0 && !m.hasStep(ReasonUnacknowledged) {
			m.warn(ReasonUnacknowledged, why) // The message of the next power level takes the place of this one.
		}
		return m.askAPerson(why + "; the fence goes on once each of those has answered, or is fenced itself")
	}
	return &move{}
}

func (watchdogMethod) canStopNode(f *Facts) bool {
	return f.policy().Watchdog != nil && f.WatchdogProblem() == ""
}

// requireStillFenced has nothing to read. The boot has ended for good, and the caller looks for the next one.
func (watchdogMethod) requireStillFenced(*machine) bool { return true }

func (watchdogMethod) explainSurvival(*v1alpha1.Fence) string {
	return "the node is still running and has not rebooted, so its watchdog does not work: restart the machine, " +
		"and test the watchdog before you rely on it again"
}

func byWatchdog(status *v1alpha1.NodeFenceStatus) bool {
	return status.Fence != nil && status.Fence.Method == v1alpha1.FenceWatchdog
}

// WatchdogProblem says why the watchdog that the node's policy asks for could not fence it, if the policy were enforced.
// It is empty if it could, or if the policy asks for none.
func (f *Facts) WatchdogProblem() string {
	switch {
	case f.policy().Watchdog == nil:
		return ""
	case f.Watchdog.Problem == "" && !f.Watchdog.Armed && !f.dryRun():
		return "its watchdog is not armed; if that lasts, read the log of the node's tenure-watchdog pod"
	}
	return f.Watchdog.Problem
}

// WantsWatchdog says whether the node's feeder should arm its device, and whether that may be the kernel's softdog.
// A pause leaves the device armed, so that the node is protected from the moment that the pause ends.
func (m Member) WantsWatchdog() (arm, allowSoftware bool) {
	f := Facts{Node: m.Node, Policies: m.Policies}
	if len(m.Policies) != 1 || f.policy().Watchdog == nil {
		return false, false
	}
	return !f.dryRun() && f.optedOut() == "", f.policy().Watchdog.AllowSoftware
}

// BootEnded reports whether one of a node's records shows that this boot of it has ended.
func BootEnded(records []*v1alpha1.NodeFence, boot string) bool {
	return slices.ContainsFunc(records, func(record *v1alpha1.NodeFence) bool {
		status := &record.Status
		// Only the release shows that the heartbeats have stopped too, and so that the right machine was switched.
		return record.Spec.BootID == boot && original(record) && status.Release != nil &&
			trueCondition(status, v1alpha1.ConditionFenced) != nil && !StillPowered(status)
	})
}

// markLease puts the mark on record, and asks the caller to make it.
func (m *machine) markLease() {
	// A mark that is on record, and not on the Lease, has been deleted or overwritten.
	if !m.Watchdog.Marked && m.status.MarkedForReset != nil || !m.hasStep(ReasonMarking) {
		m.status.MarkedForReset = nil
		m.note(ReasonMarking, "marking the node, so that its watchdog resets it")
	}
	refusal := m.Refused.MarkLease
	if refusal != nil {
		m.held = newProblem(BrakeMarkRefused, "the node could not be marked%s; %s", refusal.because(), m.waysOut())
		m.alerted = m.held
	}
	switch {
	case m.Watchdog.Outdated || m.Watchdog.Marked:
		m.wakeAfter(watchLag)
	case m.mayTry(refusal):
		m.allowForLiveNode()
		mark := watchdog.Mark{Boot: m.record.Spec.BootID, Test: m.triggeredBy(test), Record: m.record.UID}
		m.do(MarkLease{mark, m.Watchdog.Version})
	}
}

// isMarked reports whether the record knows of a mark that fences its boot, and the Lease still has that.
func (m *machine) isMarked() bool {
	return m.status.MarkedForReset != nil && m.Watchdog.Marked && !m.rebooted()
}

// followMark records the mark once the Lease has it, and watches what the node does after that.
func (m *machine) followMark() {
	seen := m.Watchdog.Marked
	if m.triggeredBy(test) {
		seen = m.Watchdog.Testing && m.hasStep(ReasonMarking)
	}
	if seen && m.status.MarkedForReset == nil && m.status.Phase != pending && !m.rebooted() {
		m.status.MarkedForReset = &metav1.MicroTime{Time: m.now}
		m.note(ReasonMarked, "the node is marked; waiting for its watchdog to reset it")
	}
	if !m.isMarked() {
		return
	}
	// The time counts from before the mark, and only on the clock of the controller that made it.
	if i := lastIndex(m.status.Timeline, func(s v1alpha1.Step) bool { return s.Reason == ReasonMarking }); i >= 0 {
		if since := m.since(m.status.Timeline[i].Time); since <= m.Leading && m.within(since, shortestBoot) {
			m.allowForLiveNode()
		}
	}
	if m.heardSinceMark() && m.reached(m.since(*m.status.MarkedForReset), resetOverdue) {
		m.alert(ReasonNotFenced, "%s; %s", heardSinceMark, m.howToConfirm())
	}
}

// allowForLiveNode takes the heartbeats so far for those of the marked boot, unless the fence rests on there being none.
func (m *machine) allowForLiveNode() {
	if !m.openedForSilence() || m.leftRunning() {
		m.status.LastHeartbeats = m.snapshot()
	}
}

func (m *machine) madeTheMark() bool { return m.Watchdog.MarkedBy == m.record.UID }

const heardSinceMark = "the node was heard after it was marked, and has not reported a new boot; " +
	"it may have rebooted and started its pods again"

// heardSinceMark reports whether a kubelet may have read its pods after the reset. The watchdog of that new boot is not
// the one that was marked.
func (m *machine) heardSinceMark() bool {
	return m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet)
}

// handleRebootAfterMark confirms the fence of a node that has come back before its work was released. It then recovers
// as any fenced node does, and nothing is released.
func (m *machine) handleRebootAfterMark() bool {
	if m.status.MarkedForReset == nil || !m.rebooted() || m.status.Fence != nil || m.attemptRunning() ||
		len(m.powerEverCut()) > 0 {
		return false
	}
	m.confirm(&proof{method: v1alpha1.FenceWatchdog, message: "the node has a new boot ID since it was marked"})
	return true
}
