package wrapper

import (
	"context"
	"os"
	"sync/atomic"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/deathproof"
	"github.com/tenure/tenure/internal/lease/runopts"
	"github.com/tenure/tenure/internal/process/supervise"
)

// runCold starts the program afresh for each term.
func (w *Wrapper) runCold(ctx context.Context, stop context.CancelCauseFunc) error {
	var leading atomic.Pointer[election.Term]
	if w.Probe != nil && !w.ChecksLeaderOnly {
		w.setFitness(false, "")
		defer w.watchHealth(ctx, &leading, func(fault string) { w.setFitness(fault == "", fault) })()
	}
	work := func(ctx context.Context, term *election.Term) error {
		leading.Store(term)
		defer leading.Store(nil)
		if w.ChecksLeaderOnly {
			defer w.watchLeader(ctx, &leading)()
		} else {
			runopts.Serve(ctx)
		}
		return w.runTerm(ctx, term)
	}
	if w.Once {
		return w.competeOnce(ctx, stop, work)
	}
	return w.compete(ctx, work)
}

// watchLeader checks one term's program. The verdict ends with the program, so the replica can compete again.
func (w *Wrapper) watchLeader(ctx context.Context, leading *atomic.Pointer[election.Term]) (stop func()) {
	stopChecks := w.watchHealth(ctx, leading, func(fault string) {
		if fault == "" {
			runopts.Serve(ctx)
		} else {
			w.setFitness(false, fault)
		}
	})
	return func() {
		stopChecks()
		w.setFitness(true, "")
	}
}

func (w *Wrapper) runTerm(ctx context.Context, term *election.Term) error {
	exit, err := w.supervisor.Run(ctx, supervise.Term{
		Env: w.programEnv(term), KillAt: w.killAt(term), Leeway: w.killLead(), Lock: deathproof.LockFrom(ctx),
		Grace: w.grace(), StopSignal: func() os.Signal { return stopSignal(ctx) },
	})
	if exit.Killed {
		w.log("Killed the program, or what it had started, because it did not stop in time")
	}
	return exitResult(exit, err)
}
