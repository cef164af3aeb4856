package fencing_test

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/fencing"
	"github.com/tenure/tenure/internal/test/sim/simtest"
)

// happenings must all occur, or the histories would prove less than they seem to.
var happenings = slices.Concat(
	each("release by ", "Switched", "FoundOff", "Isolated", "CrashDump", "ConfirmedByPerson"),
	each("phase ", "Halted", "Withdrawing", "Reconnecting", "Off", "Deleted", "Recovered"),
	each("attempt ", "Confirmed", "AlreadyOff", "Unreachable", "NotSent", "Failed", "Lost", "adopted"),
	each(
		"brake ",
		"OptedOut",
		"ClaimedByAnother",
		"Paused",
		"DryRun",
		"TwoPolicies",
		"SharedOutlet",
		"WitnessAlive",
		"ControlPlaneQuorum",
		"RebootGrace",
		"NothingToMove",
		"MaxConcurrent",
		"TooManyOff",
		"UnprovenOutlet",
		"Blind",
		"ClocksRestarted",
		"WatchStalled",
		"TaintRefused",
		"PodsNotDeleted",
		"AwaitingConfirmation",
		"PowerAfter",
		"CrashDump",
	),
	each("brake TooManySuspects in ", "a policy", "the cluster", "a failure domain"),
	// A node's third fence in an hour raises RepeatedFailure, and a miswired outlet WrongMachine.
	each("alert ", "RepeatedFailure", "WrongMachine"),
	// Only a fence by hand is cancelled by a dry run.
	each("cancelled as ", "DryRun", "Restored", "NodeGone", "Returned", "TestFailed"),
	each("verified by the trigger ", "Test", "Manual"),
	each("old leader's write ", "loses its compare-and-swap", "lands in the next term"),
	[]string{
		"untrusted outlet reads off for a silent writer", "off reading outlasts the power cut",
		"last look after a term", "operator retries",
		"taint refused", "taint stripped", "late pod", "Job starts late", "Job vanishes", "reply lost",
		"controller dies after a write", "mixed Lease durations", "kubelet renews more slowly than its Lease says",
	},
)

func each(prefix string, names ...string) (happenings []string) {
	for _, name := range names {
		happenings = append(happenings, prefix+name)
	}
	return happenings
}

func TestNoRuleIsBroken(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // Next to nothing stays live.
	tally, violation := sim.Run(fencing.Play, 1, 1200, "")
	if violation != nil {
		t.Fatalf("%v\nReplay it with: go run ./internal/test/cmd/sim -seed %d fencing", violation, violation.Seed)
	}
	simtest.RequireHappenings(t, tally, happenings)
}

func TestNoRuleIsBrokenWithPeers(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	tally, violation := sim.Run(fencing.PlayWithPeers, 1, 300, "")
	if violation != nil {
		t.Fatalf("%v\nReplay it with: go run ./internal/test/cmd/sim -seed %d fencing-peers", violation, violation.Seed)
	}
	simtest.RequireHappenings(t, tally, []string{
		"cut as lost", "release before the kubelet is missed", "brake CutOff", "stall", "witness frozen out of reach",
	})
}

func TestASeedReplaysItsHistory(t *testing.T) {
	trace := func(seed uint64) string {
		var text strings.Builder
		world := []sim.World{fencing.Play, fencing.PlayWithPeers}[seed%2]
		expect.Equal(t, "violation", sim.Replay(world, seed, sim.Tally{}, &text), nil)
		return text.String()
	}
	for seed := range uint64(20) {
		first := trace(seed)
		expect.Equal(t, "the replay", trace(seed), first)
		expect.Equal(t, "another seed gives the same", trace(seed+1) == first, false)
	}
}

func TestEveryFlawIsCaught(t *testing.T) {
	simtest.RequireFlawsCaught(t, fencing.Play, fencing.Flaws(), 10_000)
	simtest.RequireFlawsCaught(t, fencing.PlayWithPeers, fencing.PeerFlaws(), 2000)
}

// These histories are too rare for TestNoRuleIsBroken to meet them.
func TestRareHistories(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a test begins just after another fence has cut its node": 2553,
		"a deleted record has an off command on its way":          10452,
		"a second off command hides a wrong outlet":               38451,
		"a pod is bound to an isolated node during a pause":       44880,
		"a late command was timed by the last leader's clock":     92822,
	} {
		expect.Equal(t, name, sim.Replay(fencing.Play, seed, sim.Tally{}, nil), nil)
	}
}
