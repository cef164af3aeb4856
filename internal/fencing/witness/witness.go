// Package witness keeps a node's second heartbeat, and watches the node's peers. A healthy kubelet can be silent for a
// minute, so the controller learns of a dead node much sooner from the witnesses.
//
// It is the shell around a [peers.Observer], which decides when to ping, to probe and to write.
package witness

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/httpserver"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
)

// DefaultPort is the UDP port on which witnesses ping each other.
const DefaultPort = 7411

// Options configure a witness.
type Options struct {
	// Node is the node that this process runs on. The witness's Lease has the same name, and is in Namespace.
	Node, Namespace string
	// Interval is the time between heartbeats.
	Interval time.Duration
	// PeerAddress is where its peers reach it. Without an IP address, it is the one from which the API server is reached.
	// Without a port, the witness has no peers.
	PeerAddress netip.AddrPort
	// Network defaults to this host's.
	Network Network
	// MetricsAddress and ProbeAddress are where to serve HTTP. "0" turns a server off.
	MetricsAddress, ProbeAddress string
}

// Run sends heartbeats until ctx ends. It then deletes the Lease, so that a clean shutdown is not taken for a death.
func Run(ctx context.Context, restConfig *rest.Config, options Options) error {
	var check leaseconfig.Check
	check.Lease(options.Namespace, options.Node)
	if err := check.Err(); err != nil {
		return fmt.Errorf("invalid heartbeat config: %w", err)
	}
	client, err := leaseclient.New(restConfig)
	if err != nil {
		return err
	}
	defer client.Reconnect()

	registry := prometheus.NewRegistry()
	failures := promauto.With(registry).NewCounter(prometheus.CounterOpts{
		Name: "tenure_witness_repeated_failures_total", Help: "Heartbeats that failed, from the third in a row.",
	})
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	stopMetrics, err := httpserver.Start(ctx, "metrics-bind-address", options.MetricsAddress, metrics)
	if err != nil {
		return err
	}
	defer stopMetrics()
	probes := http.HandlerFunc(healthy)
	stopProbes, err := httpserver.Start(ctx, "health-probe-bind-address", options.ProbeAddress, probes)
	if err != nil {
		return err
	}
	defer stopProbes()

	s := newShell(ctx, options)
	if err := s.listen(ctx, restConfig); err != nil {
		// Peers only make a fence faster, so the heartbeats go on without them.
		s.log.Error(err, "This witness has no peers, so its node is fenced by its heartbeats alone")
	}
	return s.run(ctx, client, failures)
}

// healthy answers "ok" during an API outage too: restarting the witness would mend nothing, and would silence the node.
func healthy(out http.ResponseWriter, _ *http.Request) { fmt.Fprintln(out, "ok") }
