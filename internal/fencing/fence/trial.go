package fence

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// This file has what is particular to `tenure fence test`. A test switches one level of a drained node off and on again.
// It makes one attempt, releases nothing, and is called off by whatever would make a real fence wait for a person.

// IsTest reports whether the record is a test, which releases no work.
func IsTest(record *v1alpha1.NodeFence) bool { return triggerOf(record.Spec) == test }

// testWaitsFor lists the brakes that lift within moments, and so do not end a test.
var testWaitsFor = []string{BrakeBlind, BrakeConcurrency, BrakeUnheard}

// notTestable is the check of [BrakeNotTestable].
func (c *checkpoint) notTestable() string {
	switch {
	case len(c.status.Attempts) > 0:
		return ""
	case c.Troubled() || !c.Kubelet.exists():
		return "the node is silent, so a power cycle would prove nothing: test it when it is running"
	case c.Workload == nil:
		return workloadUnknown
	}
	if pods := c.Workload.unfinishedPods(); len(pods) > 0 {
		return NotDrained(c.Node.Name, pods)
	}
	return ""
}

// NotDrained says why a node that runs these pods is not tested.
func NotDrained(node string, pods []*corev1.Pod) string {
	return fmt.Sprintf("the node is not drained, and still runs %s: run `kubectl drain %s --ignore-daemonsets`",
		Some(PodNames(pods)), node)
}

// unheardSinceRequest keeps a test from taking a node that had just lost its power for one that the test switched off.
func (c *checkpoint) unheardSinceRequest() string {
	switch {
	case len(c.status.Attempts) > 0:
	case !c.Alive() || !c.heardSince(c.status.LastHeartbeats):
		return "the test waits for the node's next heartbeat"
	case c.UnheardSinceCuts:
		return "the test waits until another fence's off command can no longer take effect, and the node is heard again"
	}
	return ""
}

// anotherFenceIsBusy makes a test run alone, whatever its policy's maxConcurrent is.
func (f *Facts) anotherFenceIsBusy() string {
	inTheWay := func(other *v1alpha1.NodeFence) bool { return Busy(&other.Status) || Cutting(&other.Status) }
	if slices.ContainsFunc(f.Others, inTheWay) {
		return "another fence is switching or releasing, and a test runs alone"
	}
	return ""
}

// planTest also takes an outlet that is out of use only because its device is in doubt, since a test ends that doubt.
func (m *machine) planTest() move {
	fail := func(format string, args ...any) move {
		return move{failure: newProblem(BrakeNotTestable, format, args...)}
	}
	if last := m.lastAttempt(); last != nil {
		return fail("switching off with %s did not succeed: %s", deviceNames(last.Outlets), whatWentWrong(last))
	}
	number := max(int(m.record.Spec.Level), 1)
	if number == len(m.Levels)+1 && m.policy().Watchdog != nil {
		if m.Watchdog.Problem != "" {
			return fail("the watchdog cannot be used: %s", m.Watchdog.Problem)
		}
		return move{marksLease: true}
	}
	if number > len(m.Levels) {
		return fail("the node's policy has no power level %d", number)
	}
	level := m.Levels[number-1]
	others := slices.DeleteFunc(slices.Clone(level), func(o Outlet) bool { return o.OnlyDoubted })
	if problem := others.Problem(); problem != "" {
		return fail("the level cannot be used: %s", problem)
	}
	return move{operation: powerOff, outlets: level.outlets()}
}

// handleWatchdogTest follows a test from its mark on. The feeder then lets the device expire, and no brake can stop that.
func (m *machine) handleWatchdogTest() bool {
	if !m.triggeredBy(test) || m.status.MarkedForReset == nil {
		return false
	}
	switch {
	case m.surelyQuiet():
		m.confirm(
			&proof{method: v1alpha1.FenceWatchdog, message: "the node has stopped, as its watchdog should make it"},
		)
	case !m.Watchdog.FailedTest && !m.reached(m.since(*m.status.MarkedForReset), resetOverdue):
		m.ensureFencingMarks()
	case m.requireFreshFacts():
		m.failTest("the node has not reset: " +
			cmp.Or(m.Watchdog.Problem, "its feeder did not begin the test, so read that pod's log and try again"))
	}
	return true
}

// handleHeldTest calls off a test that cannot go on. It first waits for any off command that is still on its way,
// because only a command that is seen to land can show that an outlet is another machine's.
func (m *machine) handleHeldTest() bool {
	if !m.triggeredBy(test) {
		return false
	}
	held := m.held
	if before := Brake(m.status); held == nil && before != nil && before.Reason == BrakeTaintRefused {
		held = &problem{before.Reason, "the node could not be tainted" + m.Refused.Mark.because()}
	}
	if held == nil || m.cutMayStillArrive() || slices.Contains(testWaitsFor, held.reason) && m.lastAttempt() == nil {
		return false
	}
	if m.requireFreshFacts() {
		m.failTest(held.message)
	}
	return true
}

func (m *machine) failTest(why string) {
	m.held, m.alerted = nil, nil
	m.beginWithdrawal(ReasonTestFailed, "the test was called off: "+why)
}

// endTestOutage takes the place of the release. The node has fallen silent, so it gets its power back.
func (m *machine) endTestOutage() {
	switch {
	case m.cutMayStillArrive() || !m.requireFreshFacts():
	case byWatchdog(m.status):
		m.enter(recovering, ReasonFellSilent, "the node has fallen silent, as it should; waiting for it to boot")
	case !switchedOffByTenure(m.status):
		m.failTest("the power was off before Tenure had switched it")
	default:
		m.enter(poweringOn, ReasonFellSilent, "the node has fallen silent, as it should, so it is switched on again")
	}
}
