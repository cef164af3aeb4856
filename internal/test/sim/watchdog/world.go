// Package watchdog is a world for fencing by watchdog. It runs the feeders, the controller's roster and the fence machine
// that ship, on machines whose devices behave as badly as a real one can.
//
// A history has faults and fences first, and then a calm, after which every node must be armed again. Some end with one
// more death, whose work must move in time. rules.go has what must hold, faults.go what goes wrong, and flaws.go the
// broken protocols that the rules must catch.
package watchdog

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/sim"
)

const (
	faultsBegin = 6 * time.Second
	faultsEnd   = faultsBegin + 24*time.Second
	// longestFault outlasts the longest wait for a reset, so that a node can be cut off for the whole of its fence.
	longestFault = 60 * time.Second
	// calm is how long after the last fault or reset every node must be armed.
	calm = 20 * time.Second
	// longestGap stands in for watchdog.LongestGap, which is longer than a history.
	longestGap = 12 * time.Second
)

type world struct {
	*sim.History
	machines   []*machine
	byName     map[string]*machine
	byAddress  map[netip.AddrPort]*machine
	store      store
	controller controller
	// mild says that the faults are only those that must reset nobody.
	mild bool
	// loss is the share of packets, in hundredths, that the network loses until lossUntil.
	loss      int
	lossUntil time.Duration
	// troubleUntil is when the last fault ends, or the last machine has booted.
	troubleUntil time.Duration
}

// Play is a [sim.World].
func Play(h *sim.History) {
	w := &world{History: h, byName: map[string]*machine{}, byAddress: map[netip.AddrPort]*machine{}, mild: h.Chance(5)}
	w.store, w.controller = newStore(w), controller{world: w}
	nodes := 2 + h.IntN(3)
	if h.Chance(25) {
		nodes = 8 // That is two cells.
	}
	for i := range nodes {
		w.addMachine(fmt.Sprint("node", i), netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(i + 1)}), 7412))
	}
	w.controller.start()
	if w.runUntil(faultsBegin); w.mild {
		w.maintain()
	} else {
		w.inflict()
	}
	w.runUntil(faultsEnd)
	for !w.Failed() && w.Now < w.troubleUntil+calm {
		if w.runUntil(w.troubleUntil + calm); w.Now > 10*time.Minute {
			w.Fail(ArmedAgain, "the machines never stop resetting")
		}
	}
	if w.checkAllArmed(); h.Chance(4) {
		w.examine()
	}
}

func (w *world) runUntil(end time.Duration) {
	reached := false
	w.After(end-w.Now, func() { reached = true })
	for !reached && !w.Failed() && w.Advance() {
		continue
	}
}

// troubleFor returns when a fault of this length ends.
func (w *world) troubleFor(d time.Duration) time.Duration {
	w.troubleUntil = max(w.troubleUntil, w.Now+d)
	return w.Now + d
}

// latency is that of one message.
func (w *world) latency() time.Duration { return w.Between(time.Millisecond, 30*time.Millisecond) }

// driftingClock runs at its own rate. No two differ by more than the tenth that the protocol allows for.
type driftingClock struct{ rate float64 }

func (w *world) newClock() driftingClock {
	return driftingClock{[]float64{0.955, 1, 1.05}[w.IntN(3)]}
}

func (c driftingClock) at(now time.Duration) clock.Instant {
	return clock.Instant(time.Hour) + clock.Instant(float64(now)*c.rate)
}

// trueLength is how long it really takes this clock to count so much.
func (c driftingClock) trueLength(d time.Duration) time.Duration {
	return time.Duration(float64(d) / c.rate)
}
