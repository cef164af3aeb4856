package watchdog_test

import (
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/simtest"
	"github.com/tenure/tenure/internal/test/sim/watchdog"
)

func TestNoRuleIsBroken(t *testing.T) {
	tally, violation := sim.Run(watchdog.Play, 1, 600, "")
	expect.Equal(t, "violation", violation, nil)
	simtest.RequireHappenings(t, tally, []string{
		"released", "reset by its device", "reset by its feeder", "disarmed", "new cell", "etcd restored", "uninstall",
		"Leases restored one by one", "feeder stalls, feeds late and is killed", "a fenced grantor is excused",
		"record for Test", "phase Recovered", "last fault: a node is cut off from the API server",
	})
}

func TestEveryFlawIsCaught(t *testing.T) {
	simtest.RequireFlawsCaught(t, watchdog.Play, watchdog.Flaws(), 5000)
}
