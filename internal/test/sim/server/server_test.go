package server_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/server"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(server.Play, 1, 2000, "")
	expect.Equal(t, "violation", violation, nil)
	for _, happening := range []string{
		"term", "killed by the keeper", "killed by the wrapper", "killed command", "hung command", "write",
		"renewal on request", "pause with a stopped clock",
	} {
		if tally[happening] == 0 {
			t.Errorf("no history had: %s", happening)
		}
	}
}

func TestEveryFlawIsCaught(t *testing.T) {
	for _, flaw := range server.Flaws() {
		t.Run(flaw.Name, func(t *testing.T) {
			violation := sim.Catch(server.Play, flaw, 20_000)
			if violation == nil {
				t.Fatalf("no history breaks the rule %q", flaw.Rule)
			}
			expect.Equal(t, "without the flaw", sim.Replay(server.Play, violation.Seed, sim.Tally{}, nil), nil)
		})
	}
}
