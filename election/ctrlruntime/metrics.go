package ctrlruntime

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/tenure/tenure/election"
)

// leadership serves the gauge that dashboards expect. It describes nothing, because controller-runtime
// has registered the name for its own elector, which is not running.
type leadership struct{ electors sync.Map }

var published = sync.OnceValue(func() *leadership {
	l := &leadership{}
	metrics.Registry.MustRegister(l)
	return l
})

func publishLeadership(lease string, elector *election.Elector) (withdraw func()) {
	published().electors.Store(lease, elector)
	return func() { published().electors.CompareAndDelete(lease, elector) }
}

func (*leadership) Describe(chan<- *prometheus.Desc) {}

func (l *leadership) Collect(out chan<- prometheus.Metric) {
	gauge := prometheus.NewDesc("leader_election_master_status", "1 while this replica has a valid term, else 0.", []string{"name"}, nil)
	for lease, elector := range l.electors.Range {
		leading := 0.0
		if elector.(*election.Elector).Leading() {
			leading = 1
		}
		out <- prometheus.MustNewConstMetric(gauge, prometheus.GaugeValue, leading, lease.(string))
	}
}
