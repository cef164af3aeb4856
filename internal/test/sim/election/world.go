// Package election is a world for package candidate: a store with compare-and-swap, a network that loses, delays and
// repeats, processes whose clocks drift, and a rival that behaves as client-go does.
//
// rules.go has what must hold, faults.go what goes wrong in a history, limits.go the faults that no elector can be
// safe from, and flaws.go the broken electors that the rules must catch. host.go has the files that prove a death.
package election

import (
	"slices"
	"time"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/test/sim"
)

// timings are an elector's L, D and P.
type timings struct{ leaseDuration, renewDeadline, retryPeriod time.Duration }

// The rival has the usual timings. So has every process, except in a history with mixed durations.
var (
	shortest = timings{3 * time.Second, 2 * time.Second, 500 * time.Millisecond}
	usual    = timings{5 * time.Second, 3 * time.Second, time.Second}
	longest  = timings{9 * time.Second, 6 * time.Second, 1500 * time.Millisecond}
)

func (t timings) margin() time.Duration { return candidate.Margin(t.leaseDuration, t.renewDeadline) }

func (t timings) drainTimeout() time.Duration { return 2 * t.leaseDuration }

const (
	// drift is how fast or slow, in thousandths, a clock may run. Twice that is within every margin.
	drift = 20

	faultsEnd = 25 * time.Second
	// longestFault is how long a fault may last.
	longestFault = 12 * time.Second
	// patience is how long after the last fault someone must lead.
	patience = time.Minute
)

type world struct {
	*sim.History
	store     store
	tampering tampering

	processes      []*process
	mixedDurations bool
	// hosts is empty in a history without proof of death.
	hosts []host
	// faults are those that this history draws from.
	faults []fault
	// rival is nil in a history without client-go.
	rival *rival
	// healed is when the last fault is over.
	healed       time.Duration
	highestToken int64
	hadStrategy  bool
	// vacantCopy is the stamp of the last vacant Lease that was written back.
	vacantCopy string
	// copiedAt and deletedAt are the times of the last such faults, or zero.
	copiedAt, deletedAt time.Duration
}

// Play is a [sim.World].
func Play(h *sim.History) {
	w := &world{History: h, healed: faultsEnd, tampering: tamperingFor(h.Flaw())}
	if w.mixedDurations = h.Chance(2); w.mixedDurations {
		h.Note("mixed durations")
	}
	// The seed decides this, and not the dice, so that the other histories are the ones that their hints were found in.
	if w.faults = commonFaults; h.Seed()%3 == 2 {
		w.hosts, w.faults = []host{{}, {}}, slices.Concat(commonFaults, hostFaults, requests)
	}
	if h.Seed()%5 == 2 {
		w.faults = slices.Concat(w.faults, serverFaults)
	}
	if h.Chance(3) {
		w.startRival()
	}
	for range 2 + h.IntN(2) {
		w.join()
	}
	w.After(h.Between(0, 2*time.Second), w.inflict)

	for !h.Failed() && !w.settled() {
		if w.Now > w.healed+patience || !h.Advance() {
			h.Fail(Progress, "nobody has for %v", patience)
			return
		}
		for _, p := range w.processes {
			p.checkOmissions()
		}
	}
}

// settled reports whether someone holds a term which it has renewed since the last fault.
func (w *world) settled() bool {
	if w.Now < w.healed+longest.leaseDuration {
		return false
	}
	for _, p := range w.processes {
		if p.working && !p.cancelled && p.now() < p.ValidUntil {
			return true
		}
	}
	return w.rival != nil && w.rival.leading && w.Now-w.rival.renewed < usual.renewDeadline
}

// link is the network between one process and the store.
type link struct {
	*world
	// While the link is cut, every message is lost. While it is flaky, some are lost, late or repeated. While it is
	// slow, all are late.
	cutUntil, flakyUntil, slowUntil time.Duration
}

func (l *link) delay() time.Duration {
	if l.Now < l.slowUntil || l.Now < l.flakyUntil && l.Chance(3) {
		delay := l.Between(200*time.Millisecond, 2*usual.leaseDuration) >> l.IntN(4)
		l.healed = max(l.healed, l.Now+delay)
		return delay
	}
	return l.Between(time.Millisecond, 20*time.Millisecond)
}

// carry delivers a message: once, not at all, or twice.
func (l *link) carry(deliver func()) {
	flaky := l.Now < l.flakyUntil
	if l.Now < l.cutUntil || flaky && l.Chance(4) {
		return
	}
	if l.After(l.delay(), deliver); flaky && l.Chance(4) {
		l.After(l.delay(), deliver)
	}
}
