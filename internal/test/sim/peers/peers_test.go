package peers_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/peers"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(peers.Play, 1, 100, "")
	expect.Equal(t, "violation", violation, nil)
	for _, happening := range []string{
		"lost", "only loss and pauses", "hears nobody", "new cells", "witness of the last release",
		"forged and replayed packets", "last fault: a rack's failure", "last fault: a hang",
	} {
		if tally[happening] == 0 {
			t.Errorf("no history had: %s", happening)
		}
	}
}

func TestManyWitnessesWriteLittleAndFindAPowerLossAsFast(t *testing.T) {
	expect.Equal(t, "violation", sim.Replay(peers.PlayLarge(300), 1, sim.Tally{}, nil), nil)
	if flawed := sim.Replay(sim.WithFlaw(peers.PlayLarge(50), peers.NeverSlows), 1, sim.Tally{}, nil); flawed == nil {
		t.Fatal("witnesses that never slow down break no rule")
	} else {
		expect.Equal(t, "the rule", flawed.Rule, peers.FewWrites)
	}
}

func TestEveryFlawIsCaught(t *testing.T) {
	for _, flaw := range peers.Flaws() {
		t.Run(flaw.Name, func(t *testing.T) {
			violation := sim.Catch(peers.Play, flaw, 1000)
			if violation == nil {
				t.Fatalf("no history breaks the rule %q", flaw.Rule)
			}
			t.Log(violation)
			expect.Equal(t, "without the flaw", sim.Replay(peers.Play, violation.Seed, sim.Tally{}, nil), nil)
		})
	}
}
