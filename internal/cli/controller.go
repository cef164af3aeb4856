package cli

import (
	"regexp"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/controller"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
)

var countOrShare = regexp.MustCompile(`^((100|[1-9]?\d)%|\d{1,6})$`)

// shortenElection lets a standby fence the leader's own node sooner. A lost term costs the controller little, since it
// leads again without a restart. Timings that a user has given keep the usual defaults beside them, with which they are
// known to be valid.
func shortenElection(flags *pflag.FlagSet, config *election.Config) {
	given := func(field string) bool { return flags.Changed(electionFlagFor[field]) }
	if !given("LeaseDuration") && !given("RenewDeadline") && !given("RetryPeriod") {
		config.LeaseDuration, config.RenewDeadline, config.RetryPeriod = 6*time.Second, 4*time.Second, time.Second
	}
}

func newController(cluster cluster) *cobra.Command {
	options := controller.Options{
		Election:            election.Config{Name: fence.ControllerLease},
		DeviceCheckInterval: 5 * time.Minute,
	}
	var maxUnhealthy string
	command := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller that fences dead nodes",
		Long: `Run the controller that fences dead nodes, and keeps evacuations up to date. The chart runs it as a Deployment.

Start several replicas. One leads, and the others watch the heartbeats too, so that a takeover loses no
time. The controller keeps its Lease in its namespace, and reads the devices' Secrets from there.

Its election has a lease duration of 6s, a renew deadline of 4s and a retry period of 1s. If you give any of
those three flags, the other two have the defaults that are listed below.

Rights: those of the chart's roles.`,
		Example: `  # Outside a pod, on a machine that can reach the BMCs
  tenure controller -n tenure-system --metrics-bind-address 0 --health-probe-bind-address 0`,
		Args: noArguments,
		RunE: interruptible(func(command *cobra.Command, _ []string) error {
			var check leaseconfig.Check
			check.Namespace("witness-namespace", options.WitnessNamespace)
			check.Namespace("watchdog-namespace", options.WatchdogNamespace)
			if !countOrShare.MatchString(maxUnhealthy) {
				check.Fail("max-unhealthy", "is %q; give a count, or a percentage from 0%% to 100%%", maxUnhealthy)
			}
			if options.KeepRecords < 0 {
				check.Fail("keep-records", "is %d; give a count", options.KeepRecords)
			}
			if err := check.Err(); err != nil {
				return inTermsOfFlags(err, nil)
			}
			restConfig, namespace, err := cluster.connect()
			if err != nil {
				return err
			}
			shortenElection(command.Flags(), &options.Election)
			options.Election.Namespace, options.MaxUnhealthy = namespace, intstr.Parse(maxUnhealthy)
			return inTermsOfFlags(controller.Run(command.Context(), restConfig, options), electionFlagFor)
		}),
	}
	flags := command.Flags()
	bindElectionFlags(flags, &options.Election)
	flags.StringVar(
		&options.Election.Identity,
		"identity",
		"",
		"Name of this replica, as the Lease will show it (default <hostname>_<uuid>)",
	)
	flags.StringVar(
		&maxUnhealthy, "max-unhealthy", "33%",
		"How many of all nodes may be suspect before no power is cut: a count or a percentage",
	)
	flags.StringVar(
		&options.WitnessNamespace, "witness-namespace", fence.WitnessNamespace, "Where the witnesses keep their Leases",
	)
	flags.StringVar(
		&options.WatchdogNamespace,
		"watchdog-namespace",
		watchdog.Namespace,
		"Where the watchdogs' feeders keep their Leases",
	)
	flags.StringVar(&options.AgentDir, "agent-dir", "/usr/sbin", "The only folder that fence agents are run from")
	flags.Var(
		durationFlag{&options.DeviceCheckInterval}, "device-check-interval",
		"Time between routine reads of each outlet",
	)
	flags.StringVar(
		&options.Image, "image", "",
		"An image with this binary at /tenure; devices whose agent runs in a Job need it",
	)
	flags.StringVar(&options.JobPriorityClass, "job-priority-class", "tenure", "The priority class of those Jobs' pods")
	flags.BoolVar(
		&options.JobAnyUser, "job-any-user", false,
		"Leave the user ID of those Jobs' pods to the platform, as OpenShift requires",
	)
	flags.StringVar(
		&options.KdumpAddress, "kdump-bind-address", "0",
		"Where to listen for kdump notices over UDP, such as :7410; 0 is off",
	)
	flags.IntVar(
		&options.KeepRecords, "keep-records", 200, "How many closed NodeFences to keep, beside the last hour's fences",
	)
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "Where to serve /metrics; 0 is off")
	flags.StringVar(
		&options.ProbeAddress, "health-probe-bind-address", ":8081", "Where to serve /healthz and /readyz; 0 is off",
	)
	return command
}
