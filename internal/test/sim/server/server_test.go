package server_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/server"
	"github.com/tenure/tenure/internal/test/sim/simtest"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(server.Play, 1, 2000, "")
	expect.Equal(t, "violation", violation, nil)
	simtest.RequireHappenings(t, tally, []string{
		"term", "killed by the keeper", "killed by the wrapper", "killed command", "hung command", "write",
		"renewal on request", "pause with a stopped clock",
	})
}

func TestEveryFlawIsCaught(t *testing.T) {
	simtest.RequireFlawsCaught(t, server.Play, server.Flaws(), 20_000)
}
