package election_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/deathproof"
	"github.com/tenure/tenure/internal/lease/runopts"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

func TestACrashIsNotWaitedOut(t *testing.T) {
	buildPrograms(t)
	t.Parallel()
	for _, kind := range []fleet.Kind{fleet.Library, fleet.Adapted, fleet.Operator, fleet.Wrapped} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			f := newFleetWith(t, fleet.Glacial())
			leader := expect.Must(f.Populate(labtest.Context(t), kind, 2))(t)

			// The standby on this host takes over. When it dies too, a replica that starts afterwards does.
			leader.Kill()
			successor, _, err := f.AwaitTerm(labtest.Context(t), 2)
			expect.Check(t, err)
			successor.Kill()
			add(t, f, release{kind: kind})
			expect.Must(f.Ledger.Await(labtest.Context(t), 3))(t)
		})
	}
}

func TestAHolderThatSkipsTheReleaseLeavesNoProof(t *testing.T) {
	a := newArena(t)
	for _, skip := range []bool{false, true} {
		r := a.prepare("only", func(r *replica) { r.config.SkipRelease = skip })
		expect.Check(t, r.Run(t.Context(), func(ctx context.Context, _ *election.Term) error {
			if hasFile := deathproof.LockFrom(ctx) != nil; hasFile == skip {
				return fmt.Errorf("SkipRelease is %v, and that it has a file is %v", skip, hasFile)
			}
			return nil
		}))
	}
}

func TestANestedElectionDoesNotInheritTheOptionsOfTheOuter(t *testing.T) {
	a := newArena(t)
	skipping := func(name string) *replica {
		return a.prepare("only", func(r *replica) { r.config.Name, r.config.SkipRelease = name, true })
	}
	outer, inner := skipping("outer"), skipping("inner")
	ctx := runopts.With(t.Context(), runopts.Options{GoroutinesOnly: true})
	expect.Check(t, outer.Run(ctx, func(ctx context.Context, _ *election.Term) error {
		outerFile := deathproof.LockFrom(ctx)
		return inner.Run(ctx, func(ctx context.Context, _ *election.Term) error {
			if outerFile == nil || deathproof.LockFrom(ctx) != outerFile {
				return errors.New("the outer election has no file, or the inner has one of its own")
			}
			return nil
		})
	}))
}

func TestOnlyAProvedDeathFreesTheLease(t *testing.T) {
	buildPrograms(t)
	t.Parallel()
	for name, c := range map[string]struct {
		holderDisables, standbyDisables bool
		signal                          syscall.Signal
	}{
		"a paused holder":              {signal: syscall.SIGSTOP},
		"a holder with the proof off":  {holderDisables: true, signal: syscall.SIGKILL},
		"a standby with the proof off": {standbyDisables: true, signal: syscall.SIGKILL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleetWith(t, fleet.Glacial())
			f.DisableProofOfDeath = c.holderDisables
			leader := expect.Must(f.Populate(labtest.Context(t), fleet.Library, 1))(t)
			f.DisableProofOfDeath = c.standbyDisables
			standby := add(t, f, release{kind: fleet.Library})
			leader.Signal(c.signal)
			time.Sleep(5 * time.Second)
			expect.Equal(t, fmt.Sprint("writes of ", standby.Name), standby.Network.LeaseRequests("update"), 0)
		})
	}
}
