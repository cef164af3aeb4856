// Package leaderhttp serves an election's health, its leader and its metrics.
package leaderhttp

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lease/leadermetrics"
)

// Pages are the HTTP pages of one election.
type Pages struct {
	leaseName string
	registry  *prometheus.Registry
	metrics   *leadermetrics.Metrics
}

// New returns the pages for the named Lease.
func New(leaseName string) *Pages {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return &Pages{leaseName: leaseName, registry: registry, metrics: leadermetrics.New(registry)}
}

// Metrics returns the hooks to put in the election's config.
func (p *Pages) Metrics() election.Metrics { return p.metrics.Hooks(p.leaseName, election.Metrics{}) }

type leader struct {
	Leading  bool              `json:"leading"`
	Identity string            `json:"identity"`
	Holder   string            `json:"holder"`
	Labels   map[string]string `json:"holderLabels,omitempty"`
	Fault    string            `json:"fault,omitempty"`
}

// Handler serves /healthz, /leader and /metrics. Call it once. fault says why this replica does not compete, if so.
func (p *Pages) Handler(elector *election.Elector, fault func() string) http.Handler {
	p.metrics.Add(p.leaseName, elector)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := elector.Check(r); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.HandleFunc("GET /leader", func(w http.ResponseWriter, _ *http.Request) {
		holder := elector.Holder()
		answer := leader{
			Leading:  elector.Leading(),
			Identity: elector.Identity(),
			Holder:   holder.Identity,
			Labels:   holder.Labels,
			Fault:    fault(),
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		if !answer.Leading {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(answer) // The client may have gone.
	})
	return mux
}
