package election

import (
	"context"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/publisher"
	"github.com/tenure/tenure/internal/lease/runopts"
)

// checkService waits until the API server has shown that this replica can keep the Service. It returns nil and no error
// if the config names no Service, or if ctx ends first.
func (e *Elector) checkService(ctx context.Context) (*publisher.Publisher, error) {
	if e.config.Service == "" {
		return nil, nil
	}
	log := leaseconfig.Logger(ctx, e.config.Logger).WithValues("lease", e.leaseName(), "service", e.config.Service)
	p, err := publisher.New(ctx, e.services, log, endpoint.Config{
		Namespace: e.resolved.Namespace, Service: e.config.Service, Lease: e.resolved.Name,
		Address: e.config.ServiceAddress.Unmap(),
		Period:  e.resolved.RetryPeriod, Timeout: e.resolved.RenewDeadline / 4,
	})
	if err != nil && ctx.Err() == nil {
		return nil, e.withLeaseName(err)
	}
	return p, nil
}

type workFunc = func(context.Context, *Term) error

// publishing returns work that also keeps the Service. It returns only when the EndpointSlice has been emptied or that
// has been given up, because the release comes next.
func (r *run) publishing(begin candidate.Begin, work workFunc) workFunc {
	publication := r.publisher.ForTerm(begin.Token, func() { go r.deliver(candidate.RenewNow{}) })
	publication.Renewed(begin.Renewed, begin.ValidUntil)
	r.publication = publication
	return func(ctx context.Context, term *Term) error {
		if !r.options.ServesLater {
			publication.Serve()
		}
		defer publication.Start(term.valid, term.StopBy)()
		// The EndpointSlice is emptied while the work drains, so that no new client arrives meanwhile.
		defer context.AfterFunc(ctx, publication.Withdraw)()
		return work(runopts.WithServe(ctx, publication.Serve), term)
	}
}
