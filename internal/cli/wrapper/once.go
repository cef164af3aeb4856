package wrapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/stamp"
)

// These errors end a run under Options.Once.
var (
	ErrNoTerm    = errors.New("this replica got no term within --wait, so the program was not started")
	ErrTermEnded = errors.New("the term ended before the program did, so its work may be incomplete")
)

// requestTime is what is allowed for the read of the Lease when --wait is up, and again for the claim that may follow.
func (w *Wrapper) requestTime() time.Duration { return w.Election.RenewDeadline / 2 }

// competeOnce returns nil only if the program ran to its end, and succeeded, inside one term.
func (w *Wrapper) competeOnce(
	ctx context.Context, stop context.CancelCauseFunc, work func(context.Context, *election.Term) error,
) error {
	// Whichever comes first, the term or the end of the wait, sets decided.
	var decided atomic.Bool
	if w.Wait != nil {
		go func() {
			if err := w.awaitEndOfWait(ctx); ctx.Err() == nil && !decided.Swap(true) {
				stop(err)
			}
		}()
	}
	// The outcome is fixed when the program ends. What becomes of the term afterwards must not change it.
	outcome := make(chan error, 1)
	err := w.compete(ctx, func(termCtx context.Context, term *election.Term) error {
		if decided.Swap(true) || ctx.Err() != nil {
			<-termCtx.Done()
			return termCtx.Err()
		}
		err := work(termCtx, term)
		valid, cause := term.Valid(), context.Cause(termCtx)
		switch stopped := errors.As(cause, &signalled{}); {
		case stopped && !valid:
			err = ErrTermEnded
		case cause != nil && !stopped:
			err = fmt.Errorf("%w: %w", ErrTermEnded, cause)
		}
		outcome <- err
		return nil
	})

	var received signalled
	switch cause := context.Cause(ctx); {
	case len(outcome) > 0:
		return <-outcome
	case errors.Is(err, election.ErrOverrun) || errors.Is(err, election.ErrExpired) || errors.Is(err, election.ErrDeposed):
		return fmt.Errorf("%w: %w", ErrTermEnded, err)
	case errors.As(cause, &received):
		return ExitError{
			Code: 128 + int(received.signal), Err: fmt.Errorf("the program was not started, because tenure %w", cause),
		}
	default:
		return cmp.Or(err, cause, ErrTermEnded)
	}
}

// awaitEndOfWait returns an error that wraps ErrNoTerm when it is time to give up.
//
// A standby can take an abandoned Lease only after it has itself watched it for a whole duration. If it always gave up
// sooner, one crash would make every later job give up too. So it waits on for a Lease that looks abandoned or free. The
// wall clock decides only how long to wait; the election still decides when the Lease may be taken.
func (w *Wrapper) awaitEndOfWait(ctx context.Context) error {
	if err := clock.Sleep(ctx, *w.Wait); err != nil {
		return err
	}
	if fault := w.Fault(); fault != "" {
		return fmt.Errorf("%w: %s", ErrNoTerm, fault)
	}
	holder, extra, err := w.lastLook(ctx)
	for deadline := time.After(extra); err == nil; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			return fmt.Errorf("%w%s", ErrNoTerm, describeHolder(holder))
		case next := <-w.holders:
			if next != "" && next != holder {
				return fmt.Errorf("%w%s", ErrNoTerm, describeHolder(next))
			}
		}
	}
	return fmt.Errorf("%w: %w", ErrNoTerm, err)
}

// lastLook returns the Lease's holder, and how much longer it is worth waiting.
func (w *Wrapper) lastLook(ctx context.Context) (holder string, extra time.Duration, err error) {
	client, err := leaseclient.New(w.restConfig)
	if err != nil {
		return "", 0, err
	}
	defer client.Reconnect()
	ctx, cancel := context.WithTimeout(ctx, w.requestTime())
	defer cancel()
	c := w.Election
	lease, err := client.Get(ctx, c.Namespace, c.Name)
	switch {
	case leaseclient.IsLeaseMissing(err):
		return "", w.requestTime(), nil
	case err != nil:
		return "", 0, leaseclient.Explain(err, "get", c.Namespace, c.Name)
	}
	// The holder may be this very replica, which has won and is about to start.
	holder = w.otherHolder(election.Holder{Identity: leasekind.Holder(lease)})
	last, stamped := stamp.Read(lease)
	named := leasekind.Holder(lease) != ""
	overdue := named && lease.Spec.RenewTime != nil && !leasekind.SeemsHeld(lease, time.Now(), 0)
	switch blanked := !named && stamped && !last.Released; {
	case overdue || blanked:
		w.log("The Lease looks abandoned, so this replica waits beyond --wait until it may take it", "holder", holder)
		silence := cmp.Or(c.ForeignSilenceWait, c.RetryPeriod+2*c.RenewDeadline)
		longest := max(silence, c.LeaseDuration, leasekind.Duration(lease), last.Duration())
		return holder, longest + w.grace() + w.requestTime(), nil
	case holder == "":
		return "", cmp.Or(c.ForeignReleaseWait, c.RetryPeriod) + w.requestTime(), nil
	default:
		return holder, 0, nil
	}
}

func describeHolder(holder string) string {
	if holder == "" {
		return ""
	}
	return ": the Lease is held by " + holder
}
