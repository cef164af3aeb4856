package election_test

import (
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/election"
	"github.com/tenure/tenure/internal/test/sim/simtest"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(election.Play, 1, 1500, "")
	expect.Equal(t, "violation", violation, nil)
	simtest.RequireHappenings(t, tally, []string{
		"term",
		"overrun",
		"deletion",
		"pause",
		"copy",
		"mixed durations",
		"release",
		"strategy",
		"release of a dead term",
		"handoff to a successor",
		"unfit",
		"unfit as it claims",
		"renewal at once",
	})
}

func TestASeedReplaysItsHistory(t *testing.T) {
	trace := func(seed uint64) string {
		var text strings.Builder
		expect.Equal(t, "violation", sim.Replay(election.Play, seed, sim.Tally{}, &text), nil)
		return text.String()
	}
	for seed := range uint64(10) {
		first := trace(seed)
		expect.Equal(t, "the replay", trace(seed), first)
		expect.Equal(t, "another seed gives the same", trace(seed+1) == first, false)
	}
}

func TestACopyOfATwinsLastWriteNeedsNoWarning(t *testing.T) {
	expect.Equal(t, "violation", sim.Replay(election.Play, 601743, sim.Tally{}, nil), nil)
}

func TestEveryFlawIsCaught(t *testing.T) {
	simtest.RequireFlawsCaught(t, election.Play, election.Flaws(), 100_000)
}
