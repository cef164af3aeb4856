package server

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/process/warm"
	"github.com/tenure/tenure/internal/test/sim"
)

// roles is the world of package warm.
type roles struct {
	*sim.History
	replicas []*replica
	// holder has the Lease until freeAt, unless it renews.
	holder *replica
	freeAt time.Duration
}

// replica is one `tenure run`, with its election and its keeper.
type replica struct {
	process
	world *roles
	state warm.State
	// program is nil while none runs.
	program *program

	gone, exiting bool
	// fit is what the machine has told the election, and sick what the machine has been told of its program's health.
	fit, sick bool

	working, cancelled, serving bool
	renewed, drainBy            time.Duration
}

func playRoles(h *sim.History) {
	w := &roles{History: h}
	for range 2 + h.IntN(2) {
		w.join()
	}
	inflict(h, w.strike)
	play(h, w.check, w.settled, RolesSettle)
}

func (w *roles) join() {
	r := &replica{process: process{History: w.History, name: fmt.Sprint("replica", len(w.replicas))}, world: w}
	r.state = warm.New(warm.Config{
		ChecksHealth: true, PromoteTimeout: leaseDuration, FollowTimeout: leaseDuration, StandBack: retryPeriod,
	})
	w.replicas = append(w.replicas, r)
	r.tell(warm.Tick{})
	r.announceHolder()
	r.compete()
}

func (w *roles) strike(until time.Duration) {
	r := w.replicas[w.IntN(len(w.replicas))]
	if w.holder != nil && w.Chance(2) {
		r = w.holder
	}
	if r.gone || r.program == nil {
		return
	}
	switch p := r.program; w.IntN(7) {
	case 0:
		w.Note("partition", r.name, until)
		r.cutUntil = max(r.cutUntil, until)
	case 1:
		w.Note("paused wrapper", r.name, until)
		r.pause(until)
	case 2:
		w.Note("killed wrapper", r.name)
		r.exit()
	case 3:
		w.Note("killed server", r.name)
		p.end(false)
	case 4:
		w.Note("frozen server", r.name, until)
		p.frozenUntil = max(p.frozenUntil, until)
	case 5:
		w.Note("handoff", r.name)
		r.cancel()
	case 6:
		w.Note("stop", r.name)
		r.exiting = true
		r.tell(warm.Stop{})
	}
}

func (w *roles) check() {
	var promoted *replica
	for _, r := range w.replicas {
		switch p := r.program; {
		case p == nil:
		case p.mayBePromoted() && !p.bound:
			w.Fail(StaysBound, "the program of %s is not", r.name)
		case p.promoted && promoted != nil:
			w.Fail(OnePromoted, "%s and %s are", promoted.name, r.name)
		case p.promoted:
			promoted = r
		}
	}
}

func (w *roles) settled() bool {
	if w.holder == nil || !w.holder.serving || w.holder.program == nil || !w.holder.program.promoted {
		return false
	}
	for _, r := range w.replicas {
		if !r.gone && r != w.holder && (r.program == nil || r.program.follows != w.holder.name) {
			return false
		}
	}
	return true
}

// compete is the election's turn.
func (r *replica) compete() {
	switch w := r.world; {
	case r.gone:
		return
	case r.paused():
	case r.working && r.Now >= r.renewed+renewDeadline:
		r.cancel()
	case r.working:
		if r.reachable() {
			r.renewed, w.freeAt = r.Now, r.Now+leaseDuration
		}
		if !r.fit || r.exiting {
			r.cancel()
		}
	case r.exiting:
		r.exit()
		return
	// The election may hear a moment late that the replica is unfit.
	case (r.fit || r.Now < faultsEnd && r.Chance(20)) && r.reachable() && r.Now >= w.freeAt:
		r.Note("term", r.name)
		r.working, r.cancelled, r.renewed, r.drainBy = true, false, r.Now, faultsEnd+2*patience
		w.setHolder(r, r.Now+leaseDuration)
		r.tell(warm.Won{})
	}
	r.After(r.Between(0, retryPeriod/2), r.compete)
}

func (r *replica) cancel() {
	if r.working && !r.cancelled {
		r.cancelled, r.drainBy = true, r.Now+2*leaseDuration
		r.tell(warm.StepDown{})
	}
}

// killAt is when the keeper kills a program that is bound.
func (r *replica) killAt() time.Duration { return min(r.renewed+killTime, r.drainBy) }

func (w *roles) setHolder(holder *replica, freeAt time.Duration) {
	w.holder, w.freeAt = holder, freeAt
	for _, r := range w.replicas {
		r.announceHolder()
	}
}

func (r *replica) announceHolder() {
	r.After(max(r.cutUntil-r.Now, r.Between(0, 50*time.Millisecond)), func() {
		var event warm.HolderChanged
		if holder := r.world.holder; holder != nil && holder != r && r.Flaw() != holderUntold {
			event.Identity = holder.name
		}
		r.tell(event)
	})
}

// exit ends the process, whose keeper kills the program, and has it replaced.
func (r *replica) exit() {
	if r.gone, r.program = true, nil; r.world.holder == r && r.Chance(2) {
		r.world.setHolder(nil, r.Now) // Its death has been proved.
	}
	r.After(r.Between(0, leaseDuration), r.world.join)
}

func (r *replica) tell(event warm.Event) {
	r.run(func() {
		if r.gone {
			return
		}
		var actions []warm.Action
		r.state, actions = warm.Step(r.state, r.observe(event), r.now())
		for _, action := range actions {
			r.perform(action)
		}
		if r.fit && r.sick {
			r.Fail(UnfitIfSick, "%s is", r.name)
		}
		r.wakeAt(r.state.Wake(), func() { r.tell(warm.Tick{}) })
	})
}

// observe notes an event, and returns what the machine is told.
func (r *replica) observe(event warm.Event) warm.Event {
	switch event := event.(type) {
	case warm.Health:
		if r.sick = event.Failure != ""; r.Flaw() == healthIgnored {
			return warm.Health{}
		}
	case warm.ProgramEnded:
		r.sick, r.serving = true, false
	case warm.CommandEnded:
		if r.Flaw() == failureIsSuccess {
			return warm.CommandEnded{}
		}
	}
	return event
}

func (r *replica) perform(action warm.Action) {
	switch action := action.(type) {
	case warm.StartProgram:
		r.program = startProgram(r)
	case warm.Fitness:
		r.fit = action.Fit
	case warm.Exit:
		r.exiting = true
	case warm.Serve:
		if r.serving = true; r.program != nil && !r.program.promotionSucceeded {
			r.Fail(ServesPromoted, "%s serves", r.name)
		}
	case warm.EndWork:
		if r.working, r.serving = false, false; r.program != nil && r.program.mayBePromoted() {
			r.Fail(ReleaseIsLast, "the work of %s returned", r.name)
		}
		if r.world.holder == r && r.reachable() {
			r.world.setHolder(nil, r.Now)
		}
	default:
		// The keeper ignores an order for a program that has just ended.
		if r.program != nil {
			r.program.obey(action)
		}
	}
}
