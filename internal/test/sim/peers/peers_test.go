package peers_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/peers"
	"github.com/tenure/tenure/internal/test/sim/simtest"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(peers.Play, 1, 100, "")
	expect.Equal(t, "violation", violation, nil)
	simtest.RequireHappenings(t, tally, []string{
		"lost", "only loss and pauses", "hears nobody", "new cells", "witness of the last release",
		"forged and replayed packets", "last fault: a rack's failure", "last fault: a hang",
	})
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
	simtest.RequireFlawsCaught(t, peers.Play, peers.Flaws(), 1000)
}
