package election

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/legacylock"
	"github.com/tenure/tenure/internal/lease/runopts"
)

// bridge runs a second election, on the legacy object. This candidate may compete for the Lease only while it has a
// term in that election. Both elections watch all the time, so their waits after a dead holder overlap.
type bridge struct {
	lease *run

	mu sync.Mutex
	// guard is the term on the legacy lock, while that term permits competing for the Lease.
	guard *Term
	// working is held from the start of a term on the Lease until its work has returned.
	working sync.WaitGroup
	// yield asks the bridge to give up the legacy lock. A replica that kept the lock without leading would stop every
	// other replica from leading.
	yield chan struct{}
}

func runBridged(lease *run) error {
	b := &bridge{lease: lease, yield: make(chan struct{}, 1)}
	lease.bridge = b
	// The legacy lock is taken first, and so is released last.
	legacyCtx, stopLegacy := context.WithCancel(context.WithoutCancel(lease.ctx))
	legacyCtx = runopts.With(legacyCtx, runopts.Options{Fitness: lease.options.Fitness})
	defer stopLegacy()
	leaseResult, legacyResult := make(chan error, 1), make(chan error, 1)
	go func() { leaseResult <- lease.loop() }()
	go func() { legacyResult <- b.compete(legacyCtx) }()

	select {
	case err := <-leaseResult:
		if stopLegacy(); !errors.Is(err, ErrOverrun) {
			err = cmp.Or(err, <-legacyResult)
		}
		return err
	// Until it is stopped, the legacy election returns only if the work has outlived the legacy term.
	case err := <-legacyResult:
		lease.overran.Store(true)
		return err
	}
}

func (b *bridge) compete(ctx context.Context) error {
	var advised sync.Once
	standBack := b.lease.resolved.StandBack()
	if b.lease.config.SkipRelease {
		// Without a release, the other replicas must first wait for the lock to expire.
		standBack += b.lease.resolved.LeaseDuration
	}
	for {
		err := b.lease.legacy.Run(ctx, func(ctx context.Context, guard *Term) error {
			advised.Do(func() { b.advise(ctx) })
			b.hold(ctx, guard)
			return nil
		})
		if err != nil || clock.Sleep(ctx, standBack) != nil {
			return err
		}
	}
}

func (b *bridge) advise(ctx context.Context) {
	e := b.lease.Elector
	go leaseconfig.Logger(ctx, e.config.Logger).
		Info(
			"Holding the legacy lock. Once every replica runs this release, and none will be rolled back, "+
				"roll out one without MigrateFrom. When that is complete the legacy object can go, which `tenure doctor` confirms",
			"object",
			legacylock.Kinds[e.config.MigrateFrom]+" "+e.leaseName(),
		)
}

// hold lets this candidate compete for the Lease during the legacy term. It returns only when no work runs under that
// term.
func (b *bridge) hold(ctx context.Context, guard *Term) {
	select {
	case <-b.yield:
	default:
	}
	b.permit(guard)
	select {
	case <-ctx.Done():
	case <-b.yield:
	}
	b.permit(nil)
	b.working.Wait()
}

func (b *bridge) permit(guard *Term) {
	b.mu.Lock()
	b.guard = guard
	b.mu.Unlock()
	b.lease.deliver(candidate.Permit{Granted: guard != nil})
}

// enter ties a new term on the Lease to the legacy term, or ends the new term if there is no legacy term. The caller
// must call leave when the work has returned.
func (b *bridge) enter(term *Term) (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.guard == nil {
		term.invalidate(ErrExpired)
		return func() {}
	}
	guard := b.guard
	term.guard = guard
	detach := context.AfterFunc(guard.valid, func() { term.invalidate(context.Cause(guard.valid)) })
	b.working.Add(1)
	return func() {
		detach()
		b.working.Done()
	}
}

// standBack asks the bridge to give up the legacy lock. It does nothing on a nil bridge.
func (b *bridge) standBack() {
	if b != nil {
		select {
		case b.yield <- struct{}{}:
		default:
		}
	}
}
