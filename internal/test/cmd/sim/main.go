// Command sim plays simulated histories, or replays one with a trace.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/election"
	"github.com/tenure/tenure/internal/test/sim/fencing"
	"github.com/tenure/tenure/internal/test/sim/peers"
	"github.com/tenure/tenure/internal/test/sim/server"
	"github.com/tenure/tenure/internal/test/sim/watchdog"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

var worlds = map[string]struct {
	play  sim.World
	flaws []sim.Flaw
}{
	"election":      {election.Play, election.Flaws()},
	"fencing":       {fencing.Play, fencing.Flaws()},
	"fencing-peers": {fencing.PlayWithPeers, fencing.PeerFlaws()},
	"server":        {server.Play, server.Flaws()},
	"peers":         {peers.Play, peers.Flaws()},
	"watchdog":      {watchdog.Play, watchdog.Flaws()},
	"peers-5000":    {peers.PlayLarge(5000), nil},
}

// choose returns the named world, with the flaw in it if one is named.
func choose(name, flaw string) (sim.World, error) {
	world, known := worlds[name]
	if !known || flag.NArg() != 1 {
		return nil, fmt.Errorf("say `sim [-seed N] [-count N] [-rule RULE] [-flaw NAME] %s`",
			strings.Join(slices.Sorted(maps.Keys(worlds)), "|"))
	}
	var names []string
	for _, f := range world.flaws {
		names = append(names, f.Name)
	}
	if flaw != "" && !slices.Contains(names, flaw) {
		return nil, fmt.Errorf("%s has no flaw %q; choose one of:\n  %s", name, flaw, strings.Join(names, "\n  "))
	}
	return sim.WithFlaw(world.play, flaw), nil
}

func run() error {
	seed := flag.Uint64("seed", 1, "The first history's seed")
	count := flag.Uint64("count", 0, "How many to play; without it, one is traced")
	rule := flag.String("rule", "", "With -count, look only for a history that breaks this rule")
	flaw := flag.String("flaw", "", "Inject the flaw of this name; an unknown name lists them all")
	flag.Parse()
	name := flag.Arg(0)
	world, err := choose(name, *flaw)
	if err != nil {
		return err
	}
	if *count == 0 {
		if violation := sim.Replay(world, *seed, sim.Tally{}, os.Stdout); violation != nil {
			return violation
		}
		return nil
	}
	debug.SetGCPercent(2000) // Next to nothing stays live.
	tally, violation := sim.Run(world, *seed, *count, *rule)
	if violation != nil {
		replay := fmt.Sprint("go run ./internal/test/cmd/sim -seed ", violation.Seed)
		if *flaw != "" {
			replay += fmt.Sprintf(" -flaw %q", *flaw)
		}
		return fmt.Errorf("%w\nReplay it with: %s %s", violation, replay, name)
	}
	fmt.Printf("%s: no rule was broken in %d histories, which had\n", name, *count)
	for _, happening := range slices.Sorted(maps.Keys(tally)) {
		fmt.Printf("%12d  %s\n", tally[happening], happening)
	}
	return nil
}
