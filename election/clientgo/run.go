package clientgo

import (
	"context"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/runopts"
)

const (
	// termPeriod is how often a term that is draining is checked.
	termPeriod = 10 * time.Millisecond
	// longestGoroutinePause is the most time between two looks at the goroutines, each of which pauses the program.
	longestGoroutinePause = 250 * time.Millisecond
)

// run is one call of Run, which has at most one term.
type run struct {
	*LeaderElector
	// ctx is the election's context, which finish ends.
	ctx    context.Context
	finish context.CancelFunc
	// stopped calls OnStoppedLeading once. Every caller waits until that has returned.
	stopped func()

	mayReturn    chan struct{}
	letRunReturn func()
}

func newRun(ctx context.Context, le *LeaderElector) *run {
	r := &run{LeaderElector: le, stopped: sync.OnceFunc(le.config.Callbacks.OnStoppedLeading)}
	r.ctx, r.finish = context.WithCancel(runopts.With(ctx, runopts.Options{GoroutinesOnly: true}))
	r.mayReturn = make(chan struct{})
	r.letRunReturn = sync.OnceFunc(func() { close(r.mayReturn) })
	return r
}

// lead returns only when the work has stopped, as far as that can be told, because the Lease is released next.
func (r *run) lead(work context.Context, term *election.Term) error {
	r.metric.On(r.config.Name)
	call := startCallback(work, r.config.Callbacks.OnStartedLeading)
	// The term goes on even if the callback returns, since the callback may only have started goroutines.
	<-work.Done()
	unasked := r.ctx.Err() == nil
	r.finish()
	r.metric.Off(r.config.Name)

	// A program that sets DrainTimeout says that it drains, though it may do so on a signal of its own.
	drains := func() bool { return call.heeded.Load() || r.config.DrainTimeout != 0 }
	// The callback has returned, so the work runs in the background. If the program did not ask to stop, or the work
	// ignores the context, then OnStoppedLeading may be the only chance to stop it before the release.
	if call.detached.Load() && (unasked || !drains()) {
		r.stopped()
	}
	if !term.Valid() || !r.config.ReleaseOnCancel {
		go r.stopped()
	}
	// Work that ignores the context may still be stopping on another signal, so it gets most of a retry period.
	patience := time.Now().Add(r.config.RetryPeriod * 3 / 4)
	awaitDuring(term, patience, call.returned)
	switch {
	case !call.hasReturned():
		r.awaitCallback(call, term, drains())
	case r.config.ReleaseOnCancel && !drains():
		r.awaitGoroutines(call, term, patience)
	}
	if !term.Valid() && !drains() {
		r.letRunReturn() // What is left of the election may wait for an API server that cannot be reached.
	}
	return nil
}

// awaitCallback returns when the callback has. If it never does, the election ends the process.
func (r *run) awaitCallback(call *callback, term *election.Term, draining bool) {
	if draining {
		r.log("Waiting for OnStartedLeading to return. If it never does, the process exits when the term's time is up")
	} else {
		r.letRunReturn()
		r.log("OnStartedLeading ignores its context, so the Lease is not released. The program must now exit")
	}
	if awaitDuring(term, time.Time{}, call.returned); !call.hasReturned() {
		go r.stopped() // The term is lost.
	}
	<-call.returned
}

// awaitGoroutines holds the release back for goroutines that have no context to stop them. The program then has as long
// to exit as if the Lease were left to expire. They may also be idle, so they never end the process.
func (r *run) awaitGoroutines(call *callback, term *election.Term, patience time.Time) {
	for call.leftGoroutines() {
		if !term.Valid() {
			return
		}
		if time.Now().After(patience) {
			r.letRunReturn()
			r.log("OnStartedLeading has left goroutines that ignore its context, so the Lease is not released yet")
			awaitDuring(term, time.Now().Add(r.config.LeaseDuration), nil)
			return
		}
		time.Sleep(min(r.config.RetryPeriod/8, longestGoroutinePause))
	}
}

// awaitDuring returns when done is closed, when the term is over, or at the deadline unless that is zero.
func awaitDuring(term *election.Term, deadline time.Time, done <-chan struct{}) {
	for term.Valid() && (deadline.IsZero() || time.Now().Before(deadline)) {
		select {
		case <-done:
			return
		case <-time.After(termPeriod):
		}
	}
}

// log does not wait for the logger, which may be stuck.
func (r *run) log(message string) { go klog.FromContext(r.ctx).Info(message, "name", r.config.Name) }
