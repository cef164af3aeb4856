// Package publisher is the shell around package endpoint: it makes the requests that keep a Service pointing at the
// leader, and says what is wrong when it cannot.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/lease/leaseclient"
)

const (
	retryPause = 500 * time.Millisecond
	// refusalPatience is how long a refusal must last before it is believed. An API server that has just started refuses
	// everyone for a moment, and so does one that has not yet seen a new RoleBinding.
	refusalPatience = 3 * time.Second
)

// Publisher keeps one Service for the terms of one candidate.
type Publisher struct {
	config endpoint.Config
	client *leaseclient.Client
	log    logr.Logger
}

// unusableError is a fault that only a person can mend.
type unusableError struct{ error }

// New checks the Service and this replica's rights, and fills in the address if the config has none. It keeps trying
// while the API server cannot be reached, until ctx ends.
func New(ctx context.Context, client *leaseclient.Client, log logr.Logger, config endpoint.Config) (*Publisher, error) {
	p := &Publisher{config: config, client: client, log: log}
	var failures leaseclient.FailureLog
	for believeAt := clock.Never; ; {
		err := p.check(leaseclient.Quiet(ctx, log))
		switch refused := leaseclient.IsRefusal(err) && !apierrors.IsTooManyRequests(err); {
		case err == nil:
			return p, nil
		case errors.As(err, &unusableError{}) || refused && clock.Now() >= believeAt || ctx.Err() != nil:
			return nil, err
		case refused:
			believeAt = min(believeAt, clock.Now().Add(refusalPatience))
		default:
			believeAt = clock.Never
			failures.Log(log, "check", err)
			client.Reconnect()
		}
		if err := clock.Sleep(ctx, retryPause); err != nil {
			return nil, err
		}
	}
}

// check tries every request that a leader needs, the writes as dry runs, so that a mistake shows now and not at a
// failover.
func (p *Publisher) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 4*p.config.Timeout)
	defer cancel()
	service, err := p.readService(ctx)
	if err != nil {
		return err
	}
	if !p.config.Address.IsValid() {
		if p.config.Address, err = ownAddress(service); err != nil {
			return unusableError{err}
		}
	}
	if _, err := p.client.Slice(ctx, p.config.Namespace, p.config.SliceName()); err != nil {
		return p.explain(err, "get")
	}
	trial := p.config.Pointing(nil, service, 0)
	if _, err := p.client.StoreSlice(ctx, trial, true); err != nil && !apierrors.IsAlreadyExists(err) {
		return p.explain(err, "create")
	}
	trial.ResourceVersion = "1"
	if _, err := p.client.StoreSlice(ctx, trial, true); err != nil && !isLostRace(err) {
		return p.explain(err, "update")
	}
	return nil
}

// isLostRace reports whether a write failed only because the slice was not as it had been read.
func isLostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func (p *Publisher) readService(ctx context.Context) (*corev1.Service, error) {
	namespace, name := p.config.Namespace, p.config.Service
	service, err := p.client.Service(ctx, namespace, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, unusableError{
			fmt.Errorf(
				"the Service %s/%s does not exist: create it with the program's ports, and without a selector",
				namespace,
				name,
			),
		}
	case err != nil:
		return nil, fmt.Errorf("cannot get the Service %s/%s: %w; %s", namespace, name, err, p.remedy(err))
	}
	if err := p.config.Check(service); err != nil {
		return nil, unusableError{err}
	}
	return service, nil
}

func (p *Publisher) explain(err error, verb string) error {
	return fmt.Errorf(
		"cannot %s the EndpointSlice %s/%s: %w; %s", verb, p.config.Namespace, p.config.SliceName(), err, p.remedy(err),
	)
}

func (p *Publisher) remedy(err error) string {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Sprintf(
			"create a Role in the namespace %q that grants get on services, and get, create, update and watch on "+
				"endpointslices.discovery.k8s.io, and bind it to this account", p.config.Namespace,
		)
	case apierrors.IsInvalid(err):
		return "if the slice is of another IP family than this replica's address, delete the slice"
	default:
		return "check that the API server is up and accepts this account"
	}
}
