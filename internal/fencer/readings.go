package fencer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/device"
	"github.com/tenure/tenure/internal/fence"
)

const readTimeout = 30 * time.Second

// reading is one look at an outlet.
type reading struct {
	power             v1alpha1.Power
	err               error
	started, finished time.Time
}

// lookup fails if the outlet is no longer the one that was meant.
func (o *outlets) lookup(node *corev1.Node, meant v1alpha1.Outlet) (*device.Outlet, *knowledge, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	e, err := o.current(meant.Device, node)
	if err != nil {
		return nil, nil, err
	}
	if e.fingerprint != meant.Fingerprint {
		return nil, nil, errors.New("its configuration has changed")
	}
	return e.outlet, e.knowledge, nil
}

func (o *outlets) switchTo(ctx context.Context, node *corev1.Node, meant v1alpha1.Outlet, power v1alpha1.Power) error {
	outlet, _, err := o.lookup(node, meant)
	if err == nil {
		err = outlet.Switch(ctx, node, power)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", meant.Device, err)
	}
	return nil
}

// read looks at the outlets together, and notes the readings together, so that a level is judged as one.
func (o *outlets) read(ctx context.Context, node *corev1.Node, meant []v1alpha1.Outlet) ([]v1alpha1.Power, error) {
	started := time.Now()
	powers, errs, known := make([]v1alpha1.Power, len(meant)), make([]error, len(meant)), make([]*knowledge, len(meant))
	var reads sync.WaitGroup
	for i := range meant {
		reads.Go(func() {
			var outlet *device.Outlet
			if outlet, known[i], errs[i] = o.lookup(node, meant[i]); errs[i] == nil {
				powers[i], errs[i] = outlet.Read(ctx, node)
			}
		})
	}
	reads.Wait()

	o.mu.Lock()
	defer o.mu.Unlock()
	for i, k := range known {
		if k != nil && started.After(k.last.started) && !errors.Is(ctx.Err(), context.Canceled) {
			k.last = reading{powers[i], errs[i], started, time.Now()}
			if k.failures++; powers[i] == v1alpha1.PowerOn {
				k.failures = 0
			}
		}
		if errs[i] != nil {
			errs[i] = fmt.Errorf("%s: %w", meant[i].Device, errs[i])
		}
	}
	return powers, errors.Join(errs...)
}

// readSoon is for a silent node, which is woken when the readings are in.
func (o *outlets) readSoon(node *corev1.Node, request fence.Read) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var entries []*entry
	for _, meant := range request.Outlets {
		e, err := o.current(meant.Device, node)
		if err != nil || e.underway[o.urgent] {
			return
		}
		entries = append(entries, e)
	}
	heard := o.survey.heard(node.Name)
	if slices.ContainsFunc(entries, func(e *entry) bool {
		return time.Since(e.last.finished) > request.MaxAge || e.last.started.Before(heard) && time.Since(e.last.finished) > tickPeriod
	}) {
		o.readInTurn(o.urgent, node, request.Outlets, entries...)
	}
}

// readInTurn waits for one of the slots. The mutex must be held.
func (o *outlets) readInTurn(slots chan struct{}, node *corev1.Node, meant []v1alpha1.Outlet, entries ...*entry) {
	var known []*knowledge
	for _, e := range entries {
		e.underway[slots], known = true, append(known, e.knowledge)
	}
	o.tasks.start(func(ctx context.Context) {
		select {
		case slots <- struct{}{}:
			ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errTimedOut)
			_, _ = o.read(ctx, node, meant) // The entries have the results.
			cancel()
			<-slots
		case <-ctx.Done():
		}
		o.mu.Lock()
		for _, k := range known {
			delete(k.underway, slots)
		}
		o.mu.Unlock()
		o.wake(node.Name)
	})
}

// due says that a routine read is: after the interval, or sooner while something is wrong.
func (e *entry) due(interval time.Duration, checkSince time.Time) bool {
	if e.last.err != nil || e.contradicted {
		interval = min(interval, 2*time.Second<<min(e.failures, 10))
	}
	return len(e.underway) == 0 && (time.Since(e.last.finished) > interval || e.last.started.Before(checkSince))
}
