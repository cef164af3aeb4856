// Package simtest has the checks that the tests of every world share.
package simtest

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
)

// RequireHappenings fails for each of these that no history had, since such histories would prove little.
func RequireHappenings(t *testing.T, tally sim.Tally, happenings []string) {
	t.Helper()
	for _, happening := range happenings {
		if tally[happening] == 0 {
			t.Errorf("no history had: %s", happening)
		}
	}
}

// RequireFlawsCaught fails for each flaw that breaks its rule neither at its hint nor in so many histories.
func RequireFlawsCaught(t *testing.T, world sim.World, flaws []sim.Flaw, count uint64) {
	t.Helper()
	for _, flaw := range flaws {
		t.Run(flaw.Name, func(t *testing.T) {
			violation := sim.Catch(world, flaw, count)
			if violation == nil {
				t.Fatalf("no history breaks the rule %q", flaw.Rule)
			}
			if t.Log(violation); violation.Seed != flaw.Hint {
				t.Logf("to save time, change its hint to %d", violation.Seed)
			}
			// The flaw must be the cause.
			expect.Equal(t, "without the flaw", sim.Replay(world, violation.Seed, sim.Tally{}, nil), nil)
		})
	}
}
