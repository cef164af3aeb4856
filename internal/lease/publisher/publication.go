package publisher

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/serial"
)

const (
	// watchLife bounds how long a watch on a dead connection goes unnoticed. Routine reads stand in for it meanwhile.
	watchLife = 5 * time.Minute
	// refusedWatchPause is how long to do without a watch that was forbidden.
	refusedWatchPause = time.Minute
)

// Publication keeps the Service for one term. Its methods are safe for concurrent use, and only stop blocks.
type Publication struct {
	*Publisher
	renew func()

	logs     serial.Queue
	failures leaseclient.FailureLog

	mu    sync.Mutex
	state endpoint.State
	// ctx is nil before Start, and the events until then wait in early.
	ctx    context.Context
	finish context.CancelFunc
	early  []endpoint.Event
	timer  *time.Timer
}

// ForTerm returns a Publication that sends nothing before Start. renew must ask for a renewal without blocking.
func (p *Publisher) ForTerm(token int64, renew func()) *Publication {
	return &Publication{Publisher: p, renew: renew, state: endpoint.New(p.config, token)}
}

// Renewed must be called before any other method, and after each acknowledged renewal.
func (p *Publication) Renewed(sent, validUntil clock.Instant) {
	p.step(endpoint.Renewed{Sent: sent, ValidUntil: validUntil})
}

// Serve points the Service at this replica.
func (p *Publication) Serve() { p.step(endpoint.Serve{}) }

// Withdraw begins to empty the EndpointSlice.
func (p *Publication) Withdraw() { p.step(endpoint.Withdraw{}) }

// Start keeps the Service until valid ends with the term. stop withdraws, and waits until the slice is empty or that has
// been given up. It takes at most half the time that is left until stopBy, so that it never causes an overrun.
func (p *Publication) Start(valid context.Context, stopBy func() time.Time) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ctx, p.finish = context.WithCancel(leaseclient.Quiet(valid, p.log))
	p.timer = time.AfterFunc(time.Hour, func() { p.step(endpoint.Tick{}) })
	for _, event := range p.early {
		p.apply(event)
	}
	go p.watch()
	return func() {
		p.Withdraw()
		select {
		case <-p.ctx.Done():
		case <-time.After(time.Until(stopBy()) / 2):
		}
		p.finish()
		p.timer.Stop()
	}
}

func (p *Publication) step(event endpoint.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ctx == nil:
		p.early = append(p.early, event)
	case p.ctx.Err() == nil:
		p.apply(event)
	}
}

func (p *Publication) apply(event endpoint.Event) {
	var actions []endpoint.Action
	p.state, actions = endpoint.Step(p.state, event, clock.Now())
	p.timer.Reset(clock.SleepFor(p.state.Wake()))
	for _, action := range actions {
		switch action := action.(type) {
		case endpoint.Read:
			go func() { p.step(p.read()) }()
		case endpoint.Store:
			go func() { p.step(p.store(action)) }()
		case endpoint.Renew:
			p.renew()
		case endpoint.Finish:
			if p.finish(); !action.Emptied {
				p.info("The EndpointSlice could not be emptied in time. The next leader will overwrite it")
			}
		}
	}
}

func (p *Publication) read() endpoint.Event {
	ctx, cancel := context.WithTimeout(p.ctx, p.config.Timeout)
	defer cancel()
	var (
		service    *corev1.Service
		serviceErr error
		both       sync.WaitGroup
	)
	both.Go(func() { service, serviceErr = p.readService(ctx) })
	slice, err := p.client.Slice(ctx, p.config.Namespace, p.config.SliceName())
	both.Wait()
	if err != nil {
		p.fail("get", p.explain(err, "get"))
		return endpoint.Failed{}
	}
	if serviceErr != nil {
		if p.fail("get the Service", serviceErr); !errors.As(serviceErr, &unusableError{}) {
			return endpoint.Failed{}
		}
	}
	if slice != nil {
		if lease := slice.Annotations[endpoint.LeaseAnnotation]; lease != "" && lease != p.config.Lease {
			p.warnOfOtherLease(lease)
		}
	}
	return endpoint.Found{Service: service, Slice: slice}
}

func (p *Publication) warnOfOtherLease(lease string) {
	p.fail("share", errors.New(
		"the leader of the Lease "+lease+" wrote this Service's EndpointSlice last: give each election a Service of its own",
	))
}

func (p *Publication) store(action endpoint.Store) endpoint.Event {
	ctx, cancel := context.WithTimeout(p.ctx, p.config.Timeout)
	defer cancel()
	stored, err := p.client.StoreSlice(ctx, action.Slice, false)
	switch {
	case isLostRace(err):
		return endpoint.Failed{}
	case err != nil:
		p.fail("write", p.explain(err, "write"))
		return endpoint.Failed{}
	case action.Repair:
		p.info("Put the EndpointSlice right, because someone changed it or its Service")
	case len(stored.Endpoints) > 0:
		p.info("The Service points at this replica", "address", p.config.Address.String())
	}
	return endpoint.Stored{Slice: stored}
}

// watch only hastens the next read, so its failures are not worth a message.
func (p *Publication) watch() {
	for pause := time.Duration(0); clock.Sleep(p.ctx, pause) == nil; {
		ctx, cancel := context.WithTimeout(p.ctx, watchLife)
		err := p.client.WatchSlice(ctx, p.config.Namespace, p.config.SliceName(), func(resourceVersion string) {
			p.step(endpoint.Changed{ResourceVersion: resourceVersion})
		})
		cancel()
		if pause = retryPause; apierrors.IsForbidden(err) {
			pause = refusedWatchPause
		}
	}
}

func (p *Publication) info(message string, keysAndValues ...any) {
	p.logs.Go(func() { p.log.Info(message, keysAndValues...) })
}

func (p *Publication) fail(kind string, err error) {
	if p.ctx.Err() == nil {
		p.logs.Go(func() { p.failures.Log(p.log, kind, err) })
	}
}
