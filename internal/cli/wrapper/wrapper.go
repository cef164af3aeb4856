// Package wrapper is what `tenure run` does once its flags are read: it ties a program, its commands and its health check
// to an election.
package wrapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/runopts"
	"github.com/tenure/tenure/internal/lease/serial"
	"github.com/tenure/tenure/internal/printable"
	"github.com/tenure/tenure/internal/process/probe"
	"github.com/tenure/tenure/internal/process/supervise"
)

// Options say how to run the program. The caller has refused the combinations that make no sense.
type Options struct {
	// Election has its lease duration, renew deadline and retry period set.
	Election election.Config
	Program  []string
	// Promote and Demote, if set, make the program a warm standby.
	Promote, Demote []string
	// Probe is nil without a health check. ChecksLeaderOnly runs it only while the program runs.
	Probe            *probe.Probe
	ChecksLeaderOnly bool
	// StartTimeout bounds a promotion, and the wait for the first pass under ChecksLeaderOnly.
	StartTimeout time.Duration
	// Once allows one term at most. Wait, if set, bounds the wait for it.
	Once bool
	Wait *time.Duration
}

// ExitError says that the program exited with a code other than 0. Err may be nil.
type ExitError struct {
	Code int
	Err  error
}

func (e ExitError) Error() string {
	if e.Err != nil {
		return e.Err.Error()
	}
	return fmt.Sprint("exit code ", e.Code)
}

// Wrapper runs one program under one election.
type Wrapper struct {
	Options
	Elector    *election.Elector
	restConfig *rest.Config
	supervisor *supervise.Supervisor
	fitness    runopts.Fitness
	// holders has the latest holder that has not been read yet, as otherHolder gives it.
	holders chan string
	// logs keeps a stuck logger from holding anything up.
	logs serial.Queue
}

// New checks the election's config. It starts nothing, and sends no request.
func New(restConfig *rest.Config, options Options) (w *Wrapper, err error) {
	w = &Wrapper{Options: options, restConfig: restConfig, holders: make(chan string, 1)}
	config := options.Election
	config.SingleTerm = options.Once
	config.OnHolder = func(holder election.Holder) {
		select {
		case <-w.holders:
		default:
		}
		w.holders <- w.otherHolder(holder)
	}
	w.Elector, err = election.New(restConfig, config)
	return w, err
}

// Run returns when the program is gone for good and the Lease has been released. It takes SIGTERM and SIGINT among the
// signals for an order to stop, and passes the others on.
func (w *Wrapper) Run(ctx context.Context, signals <-chan os.Signal) (err error) {
	if w.supervisor, err = supervise.New(w.Program); err != nil {
		return err
	}
	defer w.supervisor.Close()
	defer w.flushLogs()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	finished := make(chan struct{})
	defer close(finished)
	go relaySignals(signals, w.supervisor, stop, finished)

	if w.Promote != nil {
		err = w.runWarm(ctx, stop)
	} else {
		err = w.runCold(ctx, stop)
	}
	if cause := context.Cause(ctx); err == nil && errors.Is(cause, errKeeperLost) {
		return cause
	}
	return err
}

// Fault says why this replica does not compete, or is empty.
func (w *Wrapper) Fault() string {
	if unfit, _ := w.fitness.Load(); unfit != nil {
		return unfit.Fault
	}
	return ""
}

func (w *Wrapper) compete(ctx context.Context, work func(context.Context, *election.Term) error) error {
	return w.Elector.Run(runopts.With(ctx, runopts.Options{Fitness: &w.fitness, ServesLater: true}), work)
}

// otherHolder is empty for a holder with this replica's identity, so that a program is never told to follow itself.
// Whoever may write the Lease chooses the text.
func (w *Wrapper) otherHolder(holder election.Holder) string {
	if holder.Identity == w.Elector.Identity() {
		return ""
	}
	return printable.Text(holder.Identity)
}

func (w *Wrapper) programEnv(term *election.Term) []string {
	token := ""
	if term != nil {
		token = strconv.FormatInt(term.Token(), 10)
	}
	return []string{
		"TENURE_TOKEN=" + token,
		"TENURE_IDENTITY=" + w.Elector.Identity(),
		"TENURE_LEASE=" + w.Election.Name,
	}
}

func (w *Wrapper) commandEnv(term *election.Term, holder string) []string {
	return append(w.programEnv(term), "TENURE_HOLDER="+holder)
}

// killLead is how long before the term's end the program is killed. Killing takes a moment, and must be over before the
// election calls it an overrun.
func (w *Wrapper) killLead() time.Duration {
	return min(candidate.Margin(w.Election.LeaseDuration, w.Election.RenewDeadline)/2, 500*time.Millisecond)
}

func (w *Wrapper) killAt(term *election.Term) func() time.Time {
	return func() time.Time { return term.StopBy().Add(-w.killLead()) }
}

// grace is how long the descendants of a program that has exited may take to stop.
func (w *Wrapper) grace() time.Duration { return w.Election.LeaseDuration - w.Election.RenewDeadline }

func (w *Wrapper) drainTimeout() time.Duration {
	return cmp.Or(w.Election.DrainTimeout, candidate.DefaultDrainTimeout(w.Election.LeaseDuration))
}

func exitResult(exit supervise.Exit, err error) error {
	if exit.Code != 0 {
		return ExitError{Code: exit.Code, Err: err}
	}
	return err
}

func (w *Wrapper) log(message string, keysAndValues ...any) {
	w.logs.Go(func() { klog.Background().Info(message, keysAndValues...) })
}

func (w *Wrapper) flushLogs() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	w.logs.Wait(ctx)
}
