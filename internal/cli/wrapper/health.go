package wrapper

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/runopts"
)

// watchHealth calls verdict with nothing when the program becomes healthy, and with the fault when it is unhealthy.
// leading holds the term while the program is expected to act as the leader.
func (w *Wrapper) watchHealth(
	ctx context.Context, leading *atomic.Pointer[election.Term], verdict func(fault string),
) (stop func()) {
	check := *w.Probe
	if check.StartTime = time.Duration(check.Failures) * check.Period; w.ChecksLeaderOnly {
		check.StartTime = w.StartTimeout
	}
	env := func() []string {
		if term := leading.Load(); term != nil {
			return w.commandEnv(term, w.Elector.Identity())
		}
		return w.commandEnv(nil, w.otherHolder(w.Elector.Holder()))
	}
	return check.Watch(ctx, env, func(failure error) {
		if failure == nil {
			w.log("The health check passes")
			verdict("")
			return
		}
		details := []any{"error", failure.Error()}
		if w.Promote == nil && !w.ChecksLeaderOnly && leading.Load() == nil {
			details = append(
				details,
				"hint",
				"the program does not run on a standby; if the check asks the program itself, add --health-check-leader-only",
			)
		}
		w.log("The health check fails, so this replica does not lead", details...)
		verdict("the health check fails: " + failure.Error())
	})
}

func (w *Wrapper) setFitness(fit bool, fault string) {
	if fit {
		w.fitness.Set(nil)
	} else {
		w.fitness.Set(&runopts.Unfit{Fault: fault})
	}
}
