package cli

import (
	"cmp"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/fencing/feeder"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
)

type watchdogCommand struct {
	feeder.Options
	device string
}

func newWatchdog(cluster cluster) *cobra.Command {
	var w watchdogCommand
	command := &cobra.Command{
		Use:   "watchdog --node NAME --peer-bind-address IP:PORT",
		Short: "Feed this node's watchdog while the node has a permit",
		Long: `Feed this node's watchdog while the node has a permit. The chart runs it as a DaemonSet.

It arms the device only if an enforced policy asks for that. The node then resets when it is fenced, when it
loses the API server and all its peers, or when this process is killed. SIGTERM disarms the device first,
and waits for the API server to do so. It must run as root, on the node that it names, and in that node's own
network. Its namespace is tenure-watchdog, unless -n is given.

Rights: get, watch, create, update and delete on its own Lease.`,
		Example: `  tenure watchdog --node worker-1 --peer-bind-address 192.0.2.21:7412`,
		Args:    noArguments,
		RunE:    func(command *cobra.Command, _ []string) error { return w.run(command, cluster) },
	}
	flags := command.Flags()
	flags.StringVar(&w.Node, "node", "", "Name of this node (required)")
	flags.Var(
		bindAddressFlag{&w.Address},
		"peer-bind-address",
		"Where other feeders reach this one over UDP (required)",
	)
	flags.StringVar(&w.device, "device", "/dev/watchdog0", "The watchdog device")
	return command
}

func (w *watchdogCommand) run(command *cobra.Command, cluster cluster) error {
	if w.Node == "" {
		return usageErrorf("--node is required: name the node that this runs on")
	}
	if !peers.IsReachable(w.Address) {
		return usageErrorf("--peer-bind-address needs an IP address of this node and a port, such as 192.0.2.21:%d",
			feeder.DefaultPort)
	}
	w.Namespace = cmp.Or(*cluster.flags.Namespace, watchdog.Namespace)
	var check leaseconfig.Check
	if check.Lease(w.Namespace, w.Node); check.Err() != nil {
		return inTermsOfFlags(check.Err(), map[string]string{"Namespace": "namespace", "Name": "node"})
	}
	restConfig, _, err := cluster.connect()
	if err != nil {
		return err
	}
	host, err := feeder.ClaimHost(w.device)
	if err != nil {
		return err
	}
	// Unlike other commands, this one is not ended by a second signal, since that would reset the node.
	stopping, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	w.Boot, w.Machine = host.Boot, host
	return feeder.Run(command.Context(), stopping.Done(), restConfig, w.Options)
}
