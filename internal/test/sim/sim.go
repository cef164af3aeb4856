// Package sim runs the state machines that ship through simulated histories: faults first, and then a calm in which
// there must be progress. A history depends on nothing but its seed.
//
// The worlds are in the packages election, server and fencing. The shells around the machines are not run here.
package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Violation is a broken rule.
type Violation struct {
	Rule, Detail string
	Seed         uint64
	At           time.Duration
}

func (v *Violation) Error() string {
	return fmt.Sprintf("seed %d breaks the rule %q at %v: %s", v.Seed, v.Rule, v.At, v.Detail)
}

// History is one run's dice, clock and verdict.
type History struct {
	*rand.Rand
	// Now is the true time, which no simulated process can read.
	Now time.Duration

	agenda    agenda
	seed      uint64
	flaw      string
	trace     io.Writer
	tally     Tally
	violation *Violation
}

// Tally counts what happened, which shows that the histories were not idle.
type Tally map[string]int

// World plays a history until it is over or has Failed.
type World func(*History)

// Seed is the number that replays the history.
func (h *History) Seed() uint64 { return h.seed }

// Chance is true one time in so many.
func (h *History) Chance(oneIn int) bool { return h.IntN(oneIn) == 0 }

// Between is a random duration.
func (h *History) Between(least, most time.Duration) time.Duration {
	return least + time.Duration(h.Int64N(int64(most-least)+1))
}

// Note counts a happening, and traces it with whatever it is about.
func (h *History) Note(happening string, about ...any) {
	if h.tally[happening]++; h.trace != nil {
		fmt.Fprintln(h.trace, append([]any{fmt.Sprintf("%9.3f", h.Now.Seconds()), happening}, about...)...)
	}
}

// Fail keeps the first violation.
func (h *History) Fail(rule, format string, args ...any) {
	if h.violation == nil {
		h.violation = &Violation{Rule: rule, Detail: fmt.Sprintf(format, args...), Seed: h.seed, At: h.Now}
	}
}

// Failed reports whether a rule has been broken.
func (h *History) Failed() bool { return h.violation != nil }

// Replay runs one history. The trace may be nil.
func Replay(world World, seed uint64, tally Tally, trace io.Writer) *Violation {
	h := &History{
		Rand:  rand.New(rand.NewPCG(seed, seed)),
		seed:  seed,
		tally: tally,
		trace: trace,
	}
	world(h)
	return h.violation
}

// Run plays the seeds from first on, on every processor. It returns the violation with the lowest seed, if any.
// Given a rule, it passes over the histories that break another.
func Run(world World, first, count uint64, rule string) (total Tally, violation *Violation) {
	var (
		next    atomic.Uint64
		failed  atomic.Bool
		mu      sync.Mutex
		workers sync.WaitGroup
	)
	total = Tally{}
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			tally, found := Tally{}, (*Violation)(nil)
			for found == nil && !failed.Load() {
				i := next.Add(1) - 1
				if i >= count {
					break
				}
				if broken := Replay(world, first+i, tally, nil); broken != nil && (rule == "" || rule == broken.Rule) {
					found = broken
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for happening, n := range tally {
				total[happening] += n
			}
			if found != nil && (!failed.Swap(true) || found.Seed < violation.Seed) {
				violation = found
			}
		})
	}
	workers.Wait()
	return total, violation
}
