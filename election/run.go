package election

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/deathproof"
	"github.com/tenure/tenure/internal/lease/publisher"
	"github.com/tenure/tenure/internal/lease/runopts"
)

// run is the shell around the state machine for one call of Run. Its loop never waits for anything
// but the next event: requests, the work, logs and callbacks all have goroutines of their own.
type run struct {
	*Elector
	ctx     context.Context
	options runopts.Options
	work    func(context.Context, *Term) error
	report  *reporter
	// publisher is nil without a Service.
	publisher *publisher.Publisher
	// bridge is nil without MigrateFrom.
	bridge *bridge

	events   chan candidate.Event
	returned chan error
	// result is the error of work that returned during a valid term.
	result   error
	finished *candidate.Finish

	// requests is the context of API requests. It outlives ctx, for the drain and the release.
	requests       context.Context
	cancelRequests context.CancelFunc
	// cancelAwait ends the wait for a proof of the holder's death.
	cancelWatch, cancelAwait context.CancelFunc
	// held is the file that would prove this process's death. It is nil outside a term, and where there can be none.
	held *deathproof.Held
	// unfit is why this replica may not lead, or nil. steppedDownAs keeps that reason until the term is over.
	unfit, steppedDownAs *runopts.Unfit
	// publication keeps the Service pointing at the present term. It is nil without a Service.
	publication *publisher.Publication
}

func newRun(ctx context.Context, e *Elector, work func(context.Context, *Term) error) *run {
	ctx, options := runopts.Take(ctx)
	r := &run{
		Elector: e, ctx: ctx, options: options, work: work, report: newReporter(ctx, e),
		events: make(chan candidate.Event), returned: make(chan error, 1),
		cancelWatch: func() {}, cancelAwait: func() {},
	}
	r.requests, r.cancelRequests = context.WithCancel(r.report.ctx)
	return r
}

func (r *run) loop() error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	stop := r.ctx.Done()

	r.report.started()
	r.step(candidate.Start{})
	fitnessChanged := r.readFitness()
	for r.finished == nil {
		timer.Reset(clock.SleepFor(r.state.Wake()))
		select {
		case <-timer.C:
			r.step(candidate.Tick{})
		case <-stop:
			stop = nil
			r.step(candidate.Stop{})
		case <-fitnessChanged:
			fitnessChanged = r.readFitness()
		case event := <-r.events:
			r.step(event)
		case err := <-r.returned:
			r.workReturned(err)
		}
	}
	return r.finish(r.finished.Cause)
}

// readFitness tells the machine whether this replica is fit, and returns a channel that is closed at the next change.
func (r *run) readFitness() <-chan struct{} {
	unfit, changed := r.options.Fitness.Load()
	if unfit != nil && unfit.Fault != "" && (r.unfit == nil || r.unfit.Fault == "") {
		r.report.unfit(unfit, r.state.UID())
	}
	r.unfit = unfit
	r.step(candidate.Fitness{Fit: unfit == nil})
	return changed
}

func (r *run) step(event candidate.Event) {
	var actions []candidate.Action
	r.state, actions = candidate.Step(r.state, event, candidate.Time{Instant: clock.Now(), Wall: time.Now().Round(0)})

	lapsed := false
	for _, action := range actions {
		switch action := action.(type) {
		case candidate.Request:
			r.send(action)
		case candidate.Watch:
			r.watch(action.ID)
		case candidate.Reconnect:
			r.cancelWatch()
			r.client.Reconnect()
		case candidate.Begin:
			r.begin(action)
		case candidate.Deadlines:
			if lapsed = !r.term.Load().extend(action); r.publication != nil {
				r.publication.Renewed(action.Renewed, action.ValidUntil)
			}
		case candidate.Drain:
			r.steppedDownAs = r.unfit
			r.term.Load().cancelWork(r.errorFor(action.Cause))
			r.report.draining(r.errorFor(action.Cause))
		case candidate.End:
			r.term.Load().invalidate(r.errorFor(action.Cause))
			r.report.termEnded(r.errorFor(action.Cause), r.state.UID())
		case candidate.Holder:
			r.holder.Store(&Holder{Identity: action.Identity, Labels: action.Labels})
			r.report.holderChanged(r.Holder())
		case candidate.Record:
			r.record(action.TermVersion)
		case candidate.DropRecord:
			r.dropRecord()
		case candidate.AwaitDeath:
			r.awaitDeath(action.Term)
		case candidate.Notice:
			r.report.notice(action, r.state.UID())
		case candidate.Finish:
			r.finished = &action
		}
	}
	if lapsed {
		r.step(candidate.Lapsed{})
	}
}

func (r *run) begin(begin candidate.Begin) {
	parent := r.ctx
	if r.held != nil {
		parent = deathproof.WithLock(parent, r.held.Lock())
	}
	work := r.work
	if r.publisher != nil {
		work = r.publishing(begin, work)
	}
	term := newTerm(parent, begin)
	leave := func() {}
	if r.bridge != nil {
		leave = r.bridge.enter(term)
	}
	r.term.Store(term)
	r.report.termStarted(begin.Token, r.state.UID())
	go func() {
		err := errors.New("the work's goroutine exited without returning")
		defer leave()
		defer func() { r.returned <- err }()
		if term.Valid() { // The process may have been paused since the term was won.
			err = work(term.work, term)
		}
	}()
}

func (r *run) workReturned(err error) {
	term := r.term.Load()
	cause := context.Cause(term.work)
	switch {
	case !term.Valid():
		r.step(candidate.Lapsed{})
		r.report.ignored(err, cause)
	case isStepDown(cause):
		r.report.ignored(err, cause)
	case cause == nil && r.ctx.Err() != nil:
		// The work watched the caller's context directly, and returned before the loop saw that context end.
		cause = context.Cause(r.ctx)
		fallthrough
	default:
		if !isCancellation(err, cause) {
			r.result = err
		}
	}
	if ended := context.Cause(term.work); r.config.SingleTerm && ended != nil && r.ctx.Err() == nil {
		r.result = r.withLeaseName(ended)
		r.step(candidate.Stop{})
	}
	if r.finished == nil {
		r.step(candidate.WorkReturned{})
	}
	r.term.Store(nil)
	if isStepDown(cause) {
		r.bridge.standBack()
	}
}

// isStepDown reports whether the cause ends a term in favour of another replica, while this one stays a candidate.
func isStepDown(cause error) bool {
	return errors.Is(cause, ErrHandoff) || errors.Is(cause, ErrEvacuated) || errors.Is(cause, runopts.ErrUnfit)
}

// isCancellation reports whether err says no more than that the work's context ended with this cause.
func isCancellation(err, cause error) bool {
	return cause != nil && (errors.Is(err, context.Canceled) || errors.Is(err, cause))
}

func (r *run) finish(cause candidate.Cause) error {
	r.cancelRequests()
	if cause == candidate.Overran {
		// The program has only the margin left in which to exit, so nothing is waited for.
		r.overran.Store(true)
		r.report.close(false)
		return r.withLeaseName(ErrOverrun)
	}
	r.report.close(true)
	if cause == candidate.Coordinated {
		return r.withLeaseName(ErrCoordinated)
	}
	return r.result
}

func (r *run) errorFor(cause candidate.Cause) error {
	switch cause {
	case candidate.Stopped:
		return context.Cause(r.ctx)
	case candidate.Returned:
		return errWorkReturned
	case candidate.Deposed:
		return ErrDeposed
	case candidate.HandedOff:
		return ErrHandoff
	case candidate.Evacuated:
		return ErrEvacuated
	case candidate.Unfit:
		return r.steppedDownAs
	case candidate.Overran:
		return ErrOverrun
	case candidate.Coordinated:
		return ErrCoordinated
	default:
		return ErrExpired
	}
}
