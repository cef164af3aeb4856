package controller

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/controller/gauge"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// metrics are those that only the leader has.
type metrics struct {
	attempts, fences, dryRuns, dryRunReturns *prometheus.CounterVec
	releaseSeconds                           prometheus.Histogram
	// These are by record, by policy and by device.
	open, held, attention, nodeHeld, nodeAttention, nodeFenced *gauge.Gauge
	protected, unprotected, withoutWitness                     *gauge.Gauge
	troubledOutlets, unverifiedOutlets                         *gauge.Gauge
}

func newMetrics(registry prometheus.Registerer, v *view) *metrics {
	with := promauto.With(registry)
	registerViewMetrics(with, v)
	registry.MustRegister(uncoveredNodes{v})
	gauge := func(name, help string, labels ...string) *gauge.Gauge {
		return gauge.New(registry, name, help, labels...)
	}
	m := &metrics{
		attempts: with.NewCounterVec(
			prometheus.CounterOpts{Name: "tenure_fence_attempts_total", Help: "Attempts at switching that have ended."},
			[]string{"action", "result"},
		),
		fences: with.NewCounterVec(
			prometheus.CounterOpts{
				Name: "tenure_fences_total",
				Help: "Nodes confirmed off, or released on an isolation or a crash dump.",
			},
			[]string{"method"},
		),
		dryRuns: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_fence_dry_runs_total", Help: "Fences that only a policy's dry run prevented.",
		}, []string{"action"}),
		dryRunReturns: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_fence_dry_run_returns_total", Help: "Nodes that came back by themselves after a dry run.",
		}, []string{"rebooted"}),
		releaseSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "tenure_fence_release_seconds",
			Help:    "Time from the start of a record to the release.",
			Buckets: prometheus.ExponentialBuckets(0.5, 2, 12),
		}),
		open:            gauge("tenure_fence_open_records", "Open NodeFences.", "phase"),
		held:            gauge("tenure_fence_held", "Fences that a brake is holding.", "brake"),
		attention:       gauge("tenure_fence_needs_attention", "Fences that a person should look at.", "reason"),
		unprotected:     gauge("tenure_fence_unprotected_nodes", "Nodes that their policy could not fence.", "policy"),
		troubledOutlets: gauge("tenure_fence_troubled_outlets", "Outlets with a problem.", "device"),
		unverifiedOutlets: gauge("tenure_fence_unverified_outlets",
			"Power outlets that are not proven to be their node's own.", "device"),
		protected:      gauge("tenure_fence_protected_nodes", "Nodes that would be fenced if they died now.", "policy"),
		withoutWitness: gauge("tenure_fence_nodes_without_witness", "Selected nodes that have no witness.", "policy"),
		nodeHeld: gauge("tenure_fence_node_held", "1 for each node whose fence a brake is holding.",
			"node", "brake", "trigger", "work"),
		nodeAttention: gauge("tenure_fence_node_needs_attention",
			"1 for each node whose fence a person should look at.", "node", "reason"),
		nodeFenced: gauge("tenure_fence_node_fenced", "1 for each node that is fenced and not back.", "node", "method"),
	}
	// A counter that first appears at 1 shows no increase.
	for _, method := range []v1alpha1.FenceMethod{v1alpha1.FenceSwitched, v1alpha1.FenceFoundOff, v1alpha1.FenceConfirmed, v1alpha1.FenceIsolated, v1alpha1.FenceCrashDump, v1alpha1.FenceWatchdog} {
		m.fences.WithLabelValues(string(method))
	}
	for _, action := range []v1alpha1.DryRunAction{v1alpha1.WouldSwitchOff, v1alpha1.WouldIsolate, v1alpha1.WouldRelease} {
		m.dryRuns.WithLabelValues(string(action))
	}
	m.dryRunReturns.WithLabelValues("true")
	m.dryRunReturns.WithLabelValues("false")
	return m
}

// uncoveredNodes has a series for each dead node that no policy selects. Every replica serves it.
type uncoveredNodes struct{ view *view }

var uncoveredNode = prometheus.NewDesc(
	"tenure_fence_node_dead_and_uncovered", "1 for each dead node that no policy selects.", []string{"node"}, nil,
)

func (uncoveredNodes) Describe(out chan<- *prometheus.Desc) { out <- uncoveredNode }

func (u uncoveredNodes) Collect(out chan<- prometheus.Metric) {
	var nodes []string
	u.view.locked(func(clock.Instant) { nodes = u.view.tracker.Uncovered() })
	for _, node := range nodes {
		out <- prometheus.MustNewConstMetric(uncoveredNode, prometheus.GaugeValue, 1, node)
	}
}

// registerViewMetrics adds the metrics that every replica has. They are read from the view when they are scraped.
func registerViewMetrics(with promauto.Factory, v *view) {
	locked := func(read func() float64) func() float64 {
		return func() (value float64) {
			v.locked(func(clock.Instant) { value = read() })
			return value
		}
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tenure_monitor_blind", Help: "1 while this replica has no proof that it sees the heartbeats.",
	}, locked(func() float64 {
		if v.tracker.Blind() {
			return 1
		}
		return 0
	}))
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "tenure_monitor_blind_seconds_total", Help: "Time that this replica has been blind.",
	}, locked(func() float64 { return v.blindFor.Seconds() }))
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "tenure_monitor_stalls_total", Help: "Times that this replica's watch on the heartbeats has stalled.",
	}, locked(func() float64 { return float64(v.stalls) }))
	with.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tenure_fence_suspect_nodes",
		Help: "Nodes that are overdue, unhealthy or fenced and not back, and not known to be off.",
	}, locked(func() float64 { return float64(v.tracker.Suspects()) }))
}

func (m *metrics) stepped(was, record *v1alpha1.NodeFence) {
	before, after := &was.Status, &record.Status
	if dryRun := after.DryRun; dryRun != nil && before.DryRun == nil {
		m.dryRuns.WithLabelValues(string(dryRun.Action)).Inc()
	} else if dryRun != nil && dryRun.Returned != nil && after.Phase == v1alpha1.PhaseCancelled {
		m.dryRunReturns.WithLabelValues(strconv.FormatBool(dryRun.Rebooted)).Inc()
	}
	for i, attempt := range before.Attempts {
		if result := after.Attempts[i].Result; result != attempt.Result {
			action := strings.ToLower(string(attempt.Action))
			if attempt.Storage {
				action = "storage-" + action
			}
			m.attempts.WithLabelValues(action, string(result)).Inc()
		}
	}
	if after.Fence != nil && !fence.IsTest(record) &&
		(before.Fence == nil || before.Fence.Method != after.Fence.Method) {
		m.fences.WithLabelValues(string(after.Fence.Method)).Inc()
	}
	if !meta.IsStatusConditionTrue(before.Conditions, v1alpha1.ConditionReleased) &&
		after.Phase == v1alpha1.PhaseReleased {
		m.releaseSeconds.Observe(after.PhaseSince.Sub(after.Timeline[0].Time.Time).Seconds())
	}
}

func (m *metrics) countRecords(records []*v1alpha1.NodeFence) {
	open, held, attention := map[string]int{}, map[string]int{}, map[string]int{}
	nodeHeld, nodeAttention, nodeFenced := map[string]int{}, map[string]int{}, map[string]int{}
	for _, brake := range fence.Brakes() {
		held[brake] = 0
	}
	for _, record := range records {
		if fence.Closed(record) || record.Status.Phase == "" {
			continue
		}
		open[string(record.Status.Phase)]++
		if proof := record.Status.Fence; proof != nil && !fence.IsTest(record) {
			nodeFenced[gauge.Key(record.Spec.NodeName, string(proof.Method))] = 1
		}
		if brake := fence.Brake(&record.Status); brake != nil {
			held[brake.Reason]++
			nodeHeld[gauge.Key(record.Spec.NodeName, brake.Reason, string(record.Spec.Trigger), workOf(record))] = 1
		}
		if alert := fence.Alert(&record.Status); alert != nil {
			attention[alert.Reason]++
			nodeAttention[gauge.Key(record.Spec.NodeName, alert.Reason)] = 1
		}
	}
	m.open.Set(open)
	m.held.Set(held)
	m.attention.Set(attention)
	m.nodeHeld.Set(nodeHeld)
	m.nodeAttention.Set(nodeAttention)
	m.nodeFenced.Set(nodeFenced)
}

// workOf says what is kept from moving while the record is held.
func workOf(record *v1alpha1.NodeFence) string {
	if meta.IsStatusConditionTrue(record.Status.Conditions, v1alpha1.ConditionReleased) {
		return "Released"
	}
	return cmp.Or(string(record.Status.Work), "Unknown")
}

func (m *metrics) countCoverage(policy *v1alpha1.FencePolicy, c coverage) {
	protected := 0
	if policy.Spec.Mode == v1alpha1.ModeEnforce {
		protected = len(c.protected)
	}
	m.protected.SetOne(policy.Name, protected)
	m.unprotected.SetOne(policy.Name, len(c.unprotected))
	m.withoutWitness.SetOne(policy.Name, len(c.withoutWitness))
}

func (m *metrics) forgetPolicy(name string) {
	m.protected.Delete(name)
	m.unprotected.Delete(name)
	m.withoutWitness.Delete(name)
}

func (m *metrics) countOutlets(device string, status v1alpha1.FenceDeviceStatus) {
	unverified := 0
	for _, outlet := range status.Nodes {
		if outlet.Verified == "" && !outlet.Storage {
			unverified++
		}
	}
	m.troubledOutlets.SetOne(device, len(problemsIn(status)))
	m.unverifiedOutlets.SetOne(device, unverified)
}

func (m *metrics) forgetDevice(name string) {
	m.troubledOutlets.Delete(name)
	m.unverifiedOutlets.Delete(name)
}

// stoppedLeading withdraws what only the leader knows, so that a sum over the replicas is right.
func (m *metrics) stoppedLeading() {
	for _, gauge := range []*gauge.Gauge{
		m.open, m.held, m.attention, m.nodeHeld, m.nodeAttention, m.protected, m.unprotected, m.withoutWitness,
		m.nodeFenced, m.troubledOutlets, m.unverifiedOutlets,
	} {
		gauge.Set(nil)
	}
}
