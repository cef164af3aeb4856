// Package leadermetrics has the Prometheus metrics of elections. Each is labelled with its Lease's name, as client-go
// does.
package leadermetrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/runopts"
)

// Metrics are the metrics of any number of elections, in one registry.
type Metrics struct {
	*gauge
	started, ended *prometheus.CounterVec
	requests       *prometheus.HistogramVec
}

// New registers the metrics. Call it once for each registry.
func New(registry prometheus.Registerer) *Metrics {
	factory := promauto.With(registry)
	m := &Metrics{
		gauge: &gauge{},
		started: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_election_terms_started_total", Help: "Terms that this replica has begun.",
		}, []string{"name"}),
		ended: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tenure_election_terms_ended_total", Help: "Terms of this replica that have ended, by cause.",
		}, []string{"name", "cause"}),
		requests: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tenure_election_request_duration_seconds", Help: "Time that requests on the Lease took.",
		}, []string{"name", "verb", "result"}),
	}
	registry.MustRegister(m.gauge)
	return m
}

// Hooks returns the hooks for the config of an election on this Lease. They also call the program's own.
func (m *Metrics) Hooks(lease string, own election.Metrics) election.Metrics {
	// Start every counter at 0, because Prometheus sees no increase in a counter that first appears at 1.
	started := m.started.WithLabelValues(lease)
	for _, cause := range causes {
		m.ended.WithLabelValues(lease, cause.label)
	}
	return election.Metrics{
		TermStarted: func(token int64) {
			if started.Inc(); own.TermStarted != nil {
				own.TermStarted(token)
			}
		},
		TermEnded: func(cause error) {
			if m.ended.WithLabelValues(lease, labelFor(cause)).Inc(); own.TermEnded != nil {
				own.TermEnded(cause)
			}
		},
		Request: func(verb string, took time.Duration, err error) {
			result := "ok"
			if err != nil {
				result = "error"
			}
			if m.requests.WithLabelValues(lease, verb, result).Observe(took.Seconds()); own.Request != nil {
				own.Request(verb, took, err)
			}
		},
	}
}

var causes = []struct {
	err   error
	label string
}{
	{election.ErrExpired, "expired"},
	{election.ErrDeposed, "deposed"},
	{election.ErrHandoff, "handoff"},
	{election.ErrEvacuated, "evacuated"},
	{election.ErrOverrun, "overrun"},
	{runopts.ErrUnfit, "unfit"},
	{nil, "stopped"},
}

func labelFor(err error) string {
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.label
		}
	}
	return "stopped"
}
