// Package monitor keeps a [silence.Judge] supplied with Leases and probes, through one watch. The package heartbeat and
// the controller are both built on it.
package monitor

import (
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/silence"
)

// These are logged when a monitor gains and loses sight.
const (
	GainedSight = "The monitor receives heartbeats, and times every silence from now"
	LostSight   = "The monitor is blind: it cannot prove that heartbeats reach it, so it reports none as silent"
)

// Config has the fields of heartbeat.MonitorConfig, already checked and with their defaults filled in.
// The callbacks run with the monitor's lock held, so they must not block.
type Config struct {
	Namespace, ProbeNamespace string
	Selector                  labels.Selector
	SilentAfter, BlindAfter   time.Duration

	// ProbeTag begins the holder of this monitor's probes, by which the monitors that share the probe can know it.
	ProbeTag string
	// OnVerdict is called when a heartbeat's state changes.
	OnVerdict func(silence.Verdict)
	// OnUpdate is called whenever the judge has taken something in. The Lease is nil unless that was a change to it.
	OnUpdate func(judge *silence.Judge, changed *coordinationv1.Lease, now clock.Instant)
	// OnList and OnChange may be nil. They get every list, and every change that follows it, just before OnUpdate.
	OnList   func(leases []*coordinationv1.Lease, now clock.Instant)
	OnChange func(lease *coordinationv1.Lease, deleted bool, now clock.Instant)
	// OnReconnect may be nil. If it is set, a watch that brings nothing for half of BlindAfter goes on over a new
	// connection, so that a frozen connection does not blind the monitor. No silence is then timed afresh, although the
	// senders' connections may have frozen too. The callback must see to it that they get time to reconnect.
	OnReconnect func(now clock.Instant)
}

// Monitor is safe for concurrent use.
type Monitor struct {
	config Config
	client *leaseclient.Client

	mu    sync.Mutex
	judge *silence.Judge
}

// New sends no request.
func New(restConfig *rest.Config, config Config) (*Monitor, error) {
	client, err := leaseclient.New(restConfig)
	if err != nil {
		return nil, err
	}
	judge := silence.New(config.SilentAfter, config.BlindAfter, config.OnVerdict)
	return &Monitor{config: config, client: client, judge: judge}, nil
}

// With calls use with the monitor's lock held, so that the judge takes nothing in meanwhile.
func (m *Monitor) With(use func(judge *silence.Judge, now clock.Instant)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	use(m.judge, clock.Now())
}
