package fence

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// mostTimeoutsLate bounds the wait for a late command, so that an attempt from hours ago keeps no node off for hours.
const mostTimeoutsLate = 3

// doubtful reports whether the attempt has ended without showing what became of its command. A device may carry that
// command out later, for up to the attempt's timeout after the attempt's end.
func doubtful(attempt v1alpha1.Attempt) bool {
	return attempt.Result == v1alpha1.AttemptFailed || attempt.Result == v1alpha1.AttemptLost
}

// CountDoubtful counts the attempts that have ended with a command that may yet take effect.
func CountDoubtful(status *v1alpha1.NodeFenceStatus) (count int) {
	for _, attempt := range status.Attempts {
		if doubtful(attempt) {
			count++
		}
	}
	return count
}

// LateCutsLast returns how long an off command may still take effect after its record has stopped [Cutting].
func LateCutsLast(status *v1alpha1.NodeFenceStatus) (longest time.Duration) {
	for _, attempt := range status.Attempts {
		// A record closes only after it has waited its commands out.
		if operationOf(attempt) == powerOff && doubtful(attempt) && !final(status.Phase) {
			longest = max(longest, mostTimeoutsLate*attempt.Timeout.Duration)
		}
	}
	return longest
}

// sinceEnd is the time since the attempt ended, which is the latest that its command can have been sent.
func (m *machine) sinceEnd(attempt v1alpha1.Attempt) time.Duration {
	return m.since(*cmp.Or(attempt.Finished, &attempt.Started))
}

// cutMayStillArrive reports whether a command to cut the power or the storage could yet take effect.
func (m *machine) cutMayStillArrive() bool {
	return m.mayStillArrive(powerOff) || m.mayStillArrive(storageOff)
}

// mayStillArrive reports whether a command for this operation could yet take effect. The time on record may be from
// another controller's clock, so the wait must also have passed on this controller's own.
func (m *machine) mayStillArrive(o operation) bool {
	var firstDoubt *v1alpha1.Attempt
	for _, a := range m.status.Attempts {
		onOwnClock := m.Leading
		switch {
		case operationOf(a) != o:
			continue
		case running(a):
			return true
		case doubtful(a) && a.Jobs > 0:
			// A Job starts its timer when it finds its attempt open. It can do so until the attempt's end is stored.
			onOwnClock = m.Settled
		case doubtful(a):
		case a.Result == v1alpha1.AttemptConfirmed && firstDoubt != nil:
			// The outlet may have read off because of the earlier command, while this attempt's is still on its way.
		default:
			continue
		}
		if firstDoubt == nil {
			firstDoubt = &a
		}
		if !m.reached(min(m.sinceEnd(a), onOwnClock), longestDelay(a, *firstDoubt)) {
			return true
		}
	}
	return false
}

// longestDelay is how long after the attempt's end its command can still take effect. That is normally its timeout. But
// a confirmed attempt may have seen the first doubtful command land. The device then took that whole time for the first
// command, and may take as long for this one.
func longestDelay(attempt, firstDoubt v1alpha1.Attempt) time.Duration {
	timeout := attempt.Timeout.Duration
	if doubtful(attempt) || attempt.Finished == nil {
		return timeout
	}
	return min(max(timeout, attempt.Finished.Sub(firstDoubt.Started.Time)), mostTimeoutsLate*timeout)
}

// unconfirmedOffs returns the doubtful attempts to cut the power since it was last switched on.
func (m *machine) unconfirmedOffs() []v1alpha1.Attempt {
	return slices.DeleteFunc(slices.Clone(sinceUndone(m.status.Attempts, powerOff)), func(a v1alpha1.Attempt) bool {
		return operationOf(a) != powerOff || !doubtful(a)
	})
}

// requireReadingsAfterLateCommands keeps reading the outlets at which an off command may land unseen, and reports
// whether its readings are up to date. It reads them even if the node heartbeats, because the command may land on
// another machine.
func (m *machine) requireReadingsAfterLateCommands() (upToDate bool) {
	upToDate = true
	for _, attempt := range m.unconfirmedOffs() {
		// One reading must follow the attempt's end, and another the last moment at which its command could land.
		maxAge := m.sinceEnd(attempt)
		mayLand := !m.reached(maxAge, attempt.Timeout.Duration)
		if !mayLand {
			maxAge -= attempt.Timeout.Duration
		}
		level, changed := m.lookUp(attempt.Outlets)
		// The two ages are on different clocks, so a reading from right at the limit can slip behind it. Asking within
		// first has the step taken again when the reading is a second old.
		switch {
		case changed != "":
		case !level.all(func(o Outlet) bool { return m.within(o.Age, time.Second) || o.Age <= maxAge }):
			upToDate = false
			m.do(Read{attempt.Outlets, max(maxAge, time.Second)})
		case mayLand && attempt.Jobs == 0: // Each read in a Job costs a pod, so those outlets get only the two.
			m.do(Read{attempt.Outlets, readingLifetime / 2})
		}
	}
	return upToDate
}
