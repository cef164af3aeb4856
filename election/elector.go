package election

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/serial"
)

// Elector is one candidate for one Lease. Its methods are safe for concurrent use.
type Elector struct {
	config   Config
	resolved candidate.Config
	client   store
	// services is the same connection as client. It is nil for the legacy lock.
	services *leaseclient.Client
	// legacy competes for the old lock, under MigrateFrom.
	legacy *Elector
	// callbacks outlives each call of Run, so that the user's functions never run concurrently.
	callbacks serial.Queue

	running atomic.Bool
	// Only the call of Run that set running may use state.
	state   candidate.State
	overran atomic.Bool
	// term is set from the start of the work until it has returned.
	term   atomic.Pointer[Term]
	holder atomic.Pointer[Holder]
}

// New checks the configuration and returns an Elector. It sends no request.
//
// The Elector copies restConfig, and drops its rate limiter and timeout. It opens a connection apart from the program's
// own, which it shares with the process's other Electors that have the same server, credentials and transport. Only a
// custom Transport other than *http.Transport has to be used as it is.
func New(restConfig *rest.Config, config Config) (*Elector, error) {
	resolved, err := config.resolve()
	if err != nil {
		return nil, err
	}
	client, err := leaseclient.NewShared(restConfig)
	if err != nil {
		return nil, err
	}
	e := &Elector{config: config, resolved: resolved, client: client, services: client, state: candidate.New(resolved)}
	if config.MigrateFrom != "" {
		if client, err = leaseclient.NewShared(restConfig); err != nil {
			return nil, err
		}
		resolved.Labels, resolved.NeedsPermit = nil, false
		e.legacy = &Elector{
			config: Config{Logger: config.Logger, DisableProofOfDeath: true}, resolved: resolved,
			state:  candidate.New(resolved),
			client: &leaseclient.Legacy{Client: client, Resource: config.MigrateFrom},
		}
	}
	return e, nil
}

// Run competes for the Lease, and calls work once for each term that it wins. The work must return
// when its context ends, and leave nothing running; context.Cause says why it ended.
//
// When a term is lost, handed off or evacuated, Run ignores the work's result and competes again. It keeps
// trying through outages and missing rights, and logs what is wrong. It returns:
//
//   - nil when ctx ends, after the work has returned and the Lease is released; or the work's error,
//     if it fails while draining with anything but its context's error or cause;
//   - the work's result, after the release, when the work returns of its own accord in a valid term;
//   - [ErrOverrun], without a release, when the work does not return in time. The program must exit;
//   - the cause that ended the first term, under [Config.SingleTerm];
//   - [ErrCoordinated], for a Lease that Tenure may not hold;
//   - before it competes, an error that says what is wrong with [Config.Service], or with the rights to it.
//
// An Elector has one Run at a time, and none after an overrun.
func (e *Elector) Run(ctx context.Context, work func(ctx context.Context, term *Term) error) error {
	if work == nil {
		return errors.New("the work given to Run is nil: pass the function to run while leading")
	}
	if !e.running.CompareAndSwap(false, true) {
		return e.withLeaseName(
			errors.New("this Elector is already running: make another with New for a second candidate"),
		)
	}
	defer e.running.Store(false)
	if e.overran.Load() {
		return e.withLeaseName(ErrOverrun)
	}
	if ctx.Err() != nil {
		return nil
	}
	defer e.client.Attach()()
	service, err := e.checkService(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	r := newRun(ctx, e, work)
	if r.publisher = service; e.legacy != nil {
		return runBridged(r)
	}
	return r.loop()
}

// Identity is the name under which this candidate holds the Lease.
func (e *Elector) Identity() string { return e.resolved.Identity }

// Leading reports whether this candidate has a valid term now.
func (e *Elector) Leading() bool { return e.validTerm() != nil }

// Holder returns the holder that the Lease named when it was last seen.
func (e *Elector) Holder() Holder {
	if holder := e.holder.Load(); holder != nil {
		return Holder{Identity: holder.Identity, Labels: maps.Clone(holder.Labels)}
	}
	return Holder{}
}

// Check is a liveness check, in the form that controller-runtime's healthz takes. It fails once work
// has outlived its term. It passes for a standby and in an outage, which a restart would not mend.
func (e *Elector) Check(*http.Request) error {
	if term := e.term.Load(); e.overran.Load() || term != nil && time.Now().After(term.StopBy()) {
		return e.withLeaseName(ErrOverrun)
	}
	return nil
}

func (e *Elector) validTerm() *Term {
	if term := e.term.Load(); term != nil && term.Valid() {
		return term
	}
	return nil
}

func (e *Elector) leaseName() string { return e.resolved.Namespace + "/" + e.resolved.Name }

func (e *Elector) withLeaseName(err error) error {
	return fmt.Errorf("election %s: %w", e.leaseName(), err)
}
