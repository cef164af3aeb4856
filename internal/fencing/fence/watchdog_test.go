package fence_test

import (
	"time"

	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

const (
	// unfedFor is how long a node outlasts its mark if it cannot hear of it, and sureAfter is how long the controller waits.
	unfedFor  = watchdog.PermitLasts + watchdog.Timeout
	sureAfter = 27500 * time.Millisecond
)

// feeder stands in for a node's feeder, its device and its Lease.
type feeder struct {
	problem                                            string
	disarmed, dud, ignoresTests, refusesMark, outdated bool
	awaited                                            []string

	mark watchdog.Mark
	// markedAt is when the mark was made or, if that is later, acknowledged.
	markedAt          time.Time
	fired, failedTest bool
}

func (f *feeder) forgetBoot() { f.mark, f.fired = watchdog.Mark{}, false }

func (w *world) runFeeder(n *node) {
	f := &n.feeder
	due := w.now.Sub(f.markedAt) >= unfedFor && len(f.awaited) == 0 || n.running && !n.cutOff && !f.mark.Test
	if f.mark.Test {
		due = w.now.Sub(f.markedAt) >= watchdog.Timeout && !f.ignoresTests
	}
	switch {
	case f.mark.Boot == "" || f.fired || !due || !n.powered:
	case f.dud && f.mark.Test:
		f.mark, f.failedTest, f.problem = watchdog.Mark{}, true, "its watchdog did not reset the machine in a test"
	case !f.dud:
		w.say(n, "[resets]")
		if f.fired, n.running = true, false; !n.neverBoots {
			n.bootsAt = w.now.Add(n.bootTime)
		}
	}
}

func (w *world) judgeWatchdog(n *node) watchdog.Verdict {
	f := &n.feeder
	v := watchdog.Verdict{Outdated: f.outdated, Marked: f.mark.Fences(n.Status.NodeInfo.BootID)}
	v.Standing = watchdog.Standing{
		Problem:    f.problem,
		Armed:      !f.disarmed,
		Testing:    f.mark.Test,
		FailedTest: f.failedTest,
	}
	if v.Marked {
		v.MarkedBy, v.Awaited, v.Remaining = f.mark.Record, f.awaited, sureAfter-w.now.Sub(f.markedAt)
	}
	return v
}

func (e event) sayWish() {
	e.trackObjects()
	wish := e.tracker.WishFor(e.n.Name)
	e.say(e.n, "arm=%v, allow software=%v", wish.Arm, wish.AllowSoftware)
}

func (e event) sayBootEnded() {
	e.say(e.n, "ended=%v", fence.BootEnded(e.tracker.RecordsOf(e.n.Name), "boot-0"))
}
