package heartbeat

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

const (
	// minimumObservation is how long the collector still watches a Lease that has expired by its own renewTime. The
	// sender's clock may be wrong, so renewTime alone is not enough.
	minimumObservation = time.Minute
	requestTimeout     = 30 * time.Second
)

// CollectorConfig says which heartbeats to remove once they have expired.
type CollectorConfig struct {
	// Namespace is where the Leases are. Empty means everywhere.
	Namespace string
	// Selector is required, and may not select everything.
	Selector labels.Selector
	// Interval is the time between sweeps. The default is a minute.
	Interval time.Duration
	// Logger defaults to the one in the context given to Run, or else klog's.
	Logger logr.Logger
}

// Collector removes heartbeats whose senders are gone. It needs list and delete on their Leases.
//
// A heartbeat has expired when the collector has seen no renewal for the Lease's whole duration. One minute without a
// renewal is enough if the Lease has also expired by its own renewTime. The collector never removes an election's
// Lease, or a Lease without a duration.
type Collector struct {
	config  CollectorConfig
	client  *leaseclient.Client
	running atomic.Bool
}

// NewCollector checks the configuration, and sends no request.
func NewCollector(restConfig *rest.Config, config CollectorConfig) (*Collector, error) {
	var check leaseconfig.Check
	if config.Namespace != "" {
		check.Namespace("Namespace", config.Namespace)
	}
	// labels.Nothing also prints as empty, which the server would take for everything.
	if config.Selector == nil || config.Selector.String() == "" {
		check.Fail(
			"Selector", "is empty; name a label of the heartbeats to collect, so that other people's are left alone",
		)
	}
	check.Wait("Interval", config.Interval)
	if err := check.Err(); err != nil {
		return nil, fmt.Errorf("invalid collector config: %w", err)
	}
	config.Interval = max(cmp.Or(config.Interval, time.Minute), shortestInterval)
	client, err := leaseclient.New(restConfig)
	if err != nil {
		return nil, err
	}
	return &Collector{config: config, client: client}, nil
}

// sighting is a Lease, and the time since which the collector has seen no renewal of it.
type sighting struct {
	lease *coordinationv1.Lease
	since time.Time
}

// Run sweeps until ctx ends, and then returns nil. It keeps trying through outages and missing rights,
// and logs what is wrong. Several collectors can run at once.
func (c *Collector) Run(ctx context.Context) error {
	if !c.running.CompareAndSwap(false, true) {
		return fmt.Errorf("collector: %w", errRunning)
	}
	defer c.running.Store(false)
	defer c.client.Reconnect()
	log := leaseconfig.Logger(ctx, c.config.Logger)
	ctx = leaseclient.Quiet(ctx, log)

	var failures leaseclient.FailureLog
	var seen map[types.UID]sighting
	for ctx.Err() == nil {
		var expired []*coordinationv1.Lease
		var err error
		// A failed sweep forgets every sighting, because the same outage may have kept the senders from renewing.
		if seen, expired, err = c.sweep(ctx, seen); err != nil && ctx.Err() == nil {
			c.client.Reconnect()
			failures.Log(log, "list", leaseclient.Explain(err, "list", c.config.Namespace, ""))
		}
		for _, lease := range expired {
			if err := c.remove(ctx, lease); err == nil {
				log.Info("Removed an expired heartbeat", "lease", lease.Namespace+"/"+lease.Name)
			} else if !leaseclient.LostRace(err) && ctx.Err() == nil {
				failures.Log(log, "delete", leaseclient.Explain(err, "delete", lease.Namespace, lease.Name))
			}
		}
		_ = clock.Sleep(ctx, c.config.Interval) // If ctx has ended, the loop's condition notices.
	}
	return nil
}

func (c *Collector) sweep(
	ctx context.Context, before map[types.UID]sighting,
) (seen map[types.UID]sighting, expired []*coordinationv1.Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	asked := time.Now()
	list, err := c.client.List(ctx, c.config.Namespace, metav1.ListOptions{LabelSelector: c.config.Selector.String()})
	if err != nil {
		return nil, nil, err
	}
	seen = map[types.UID]sighting{}
	for _, lease := range list.Items {
		duration := leasekind.Duration(&lease)
		if leasekind.Of(&lease) != leasekind.Heartbeat || duration == 0 {
			continue
		}
		s, known := before[lease.UID]
		if !known || leasekind.Renewed(s.lease, &lease) {
			s = sighting{&lease, time.Now()}
		}
		seen[lease.UID] = s
		if quiet := asked.Sub(
			s.since,
		); quiet >= duration ||
			quiet >= minimumObservation && asked.Sub(lease.Spec.RenewTime.Time) >= duration {
			expired = append(expired, &lease)
		}
	}
	return seen, expired, nil
}

func (c *Collector) remove(ctx context.Context, lease *coordinationv1.Lease) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.client.Delete(ctx, lease)
}
