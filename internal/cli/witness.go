package cli

import (
	"cmp"
	"net/netip"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/witness"
)

type witnessCommand struct{ witness.Options }

func newWitness(cluster cluster) *cobra.Command {
	w := witnessCommand{witness.Options{
		Interval: 2 * time.Second, PeerAddress: netip.AddrPortFrom(netip.Addr{}, witness.DefaultPort),
	}}
	command := &cobra.Command{
		Use:   "witness --node NAME",
		Short: "Send a fast heartbeat for this node",
		Long: `Send a fast heartbeat for this node. The chart runs it as a DaemonSet.

A healthy kubelet can be silent for a minute. With this second heartbeat, a dead node is noticed in
about ten seconds. Witnesses also ping a few of each other over UDP, and so notice a power loss in about one.
The witness must run on the node that it names. Its namespace is tenure-witness, unless -n is given.

Rights: get, create, update and delete on its own Lease.`,
		Example: `  tenure witness --node worker-1`,
		Args:    noArguments,
		RunE:    interruptible(func(command *cobra.Command, _ []string) error { return w.run(command, cluster) }),
	}
	flags := command.Flags()
	flags.StringVar(&w.Node, "node", "", "Name of this node (required)")
	flags.Var(durationFlag{&w.Interval}, "interval", "Time between heartbeats, from 200ms to 1m")
	flags.Var(
		bindAddressFlag{&w.PeerAddress},
		"peer-bind-address",
		"Where other witnesses reach this one over UDP; 0 is off. Without an IP address, the one that leads to the API server",
	)
	flags.StringVar(&w.MetricsAddress, "metrics-bind-address", "0", "Where to serve /metrics; 0 is off")
	flags.StringVar(&w.ProbeAddress, "health-probe-bind-address", "0", "Where to serve /healthz; 0 is off")
	return command
}

func (w *witnessCommand) run(command *cobra.Command, cluster cluster) error {
	if w.Node == "" {
		return usageErrorf("--node is required: name the node that this runs on")
	}
	if w.Interval < 200*time.Millisecond || w.Interval > time.Minute {
		return usageErrorf("--interval is %v; it must be from 200ms to 1m", w.Interval)
	}
	restConfig, _, err := cluster.connect()
	if err != nil {
		return err
	}
	// A witness does a few microseconds of work for each packet. To wake a second thread would cost more than that.
	runtime.GOMAXPROCS(1)
	w.Namespace = cmp.Or(*cluster.flags.Namespace, fence.WitnessNamespace)
	err = witness.Run(command.Context(), restConfig, w.Options)
	return inTermsOfFlags(err, map[string]string{"Namespace": "namespace", "Name": "node", "Identity": "node"})
}
