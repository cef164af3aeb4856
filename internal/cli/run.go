package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/cli/leaderhttp"
	"github.com/tenure/tenure/internal/cli/wrapper"
	"github.com/tenure/tenure/internal/httpserver"
	"github.com/tenure/tenure/internal/lease/legacylock"
	"github.com/tenure/tenure/internal/process/supervise"
)

type runCommand struct {
	wrapper.Options
	server                  *serverFlags
	httpAddress, node, lock string
}

func newRun(cluster cluster) *cobra.Command {
	r := runCommand{Options: wrapper.Options{Election: election.Config{Labels: map[string]string{}}}}
	command := &cobra.Command{
		Use:   "run --lease NAME [flags] -- COMMAND [ARGUMENT...]",
		Short: "Run a program only while this replica leads",
		Long: `Run a program only while this replica leads.

The program starts afresh for each term, with TENURE_TOKEN, TENURE_IDENTITY and TENURE_LEASE set.
When the term ends, the program's process group gets SIGTERM, and then SIGKILL before another replica
can take the Lease. When the program exits by itself, or tenure is told to stop, tenure releases the
Lease and exits with the program's code.

For a server, --service keeps a Service pointing at the leader, and --health-check keeps an unhealthy
replica from leading. With --on-promote and --on-demote the program runs all the time: it must start
as a standby, and the commands change its role. --on-demote also runs on a standby whenever the holder
changes. A command is split into words, and run with no shell. It gets TENURE_HOLDER as well.

For a job, --once allows one term at most, and --wait limits the wait for it.

Rights: get, create, update and watch on leases.coordination.k8s.io; optionally create on events.
--service needs get on services, and get, create, update and watch on endpointslices.discovery.k8s.io.`,
		Example: `  # Start this in several places; one server runs at a time
  tenure run --lease primary -- ./server --port 8080

  # Show the leader's zone on the Lease, and serve /healthz, /leader and /metrics
  tenure run -n db --lease primary --label topology.kubernetes.io/zone=a --http-bind-address :9090 -- ./server

  # Keep a database running in every replica, and send the clients of the Service db to the promoted one
  tenure run --lease db --service db --on-promote ./promote --on-demote ./demote --health-check ./ping -- ./database

  # Skip a job if another run of it is still working
  tenure run --lease backup --once --wait 0 -- ./backup`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usageErrorf(
					"there is no program to run: put it after --, as in `tenure run --lease primary -- ./server`",
				)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return r.run(command.Context(), cluster, args) },
	}

	flags := command.Flags()
	// The program's own flags are never taken for Tenure's, even without the --.
	flags.SetInterspersed(false)
	flags.StringVar(
		&r.Election.Name,
		"lease",
		"",
		"Name of the Lease, which is created if it does not exist (required)",
	)
	flags.StringVar(
		&r.Election.Identity,
		"identity",
		"",
		"Name of this replica, as the Lease will show it (default <hostname>_<uuid>)",
	)
	flags.Var(labelsFlag(r.Election.Labels), "label", "Label to put on the Lease while leading; repeat it for more")
	flags.StringVar(
		&r.node, "node", "",
		"Name of this node, whose zone, region and host name labels are put on the Lease; needs get on nodes",
	)
	flags.StringVar(
		&r.httpAddress, "http-bind-address", "0",
		"Where to serve /healthz, /leader and /metrics, such as :9090; 0 is off",
	)
	duration := func(target *time.Duration, field, usage string) {
		flags.Var(durationFlag{target}, electionFlagFor[field], usage)
	}
	bindElectionFlags(flags, &r.Election)
	flags.StringVar(
		&r.lock,
		"leader-elect-resource-lock",
		"leases",
		"Kind of lock; leases is the only one that is supported",
	)
	flags.StringVar(
		&r.Election.MigrateFrom,
		"migrate-from",
		"",
		"For one release, also hold the old lock on endpoints or configmaps",
	)
	duration(
		&r.Election.DrainTimeout, "DrainTimeout",
		"How long the program may take to stop, or to be demoted, before it is killed (default 4 lease durations)",
	)
	duration(
		&r.Election.ForeignSilenceWait, "ForeignSilenceWait",
		"How long to wait for a silent holder that is not Tenure (default 23s at the default timings)",
	)
	duration(
		&r.Election.ForeignReleaseWait, "ForeignReleaseWait",
		"How long to wait after a release by a holder that is not Tenure (default the retry period)",
	)
	r.server = bindServerFlags(flags, &r.Options)
	return command
}

func (r *runCommand) run(ctx context.Context, cluster cluster, program []string) error {
	// Catch signals first of all: when tenure runs as PID 1, a signal that arrives before this line is lost.
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, append(supervise.Forwarded(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT)...)
	// A closed log pipe must not take the supervisor down in the middle of a term.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if r.Election.Name == "" {
		return usageErrorf("--lease is required: name the Lease that the replicas compete for")
	}
	if refusal := legacylock.Refusal(r.lock); refusal != "" {
		return usageErrorf("--leader-elect-resource-lock %s", refusal)
	}
	if err := r.server.apply(&r.Options); err != nil {
		return err
	}
	if err := checkProgram("the program", program[0]); err != nil {
		return err
	}
	restConfig, namespace, err := cluster.connect()
	if err != nil {
		return err
	}
	if err := r.addNodeLabels(ctx, cluster, restConfig); err != nil {
		return err
	}
	pages := leaderhttp.New(r.Election.Name)
	r.Program, r.Election.Namespace, r.Election.Metrics = program, namespace, pages.Metrics()
	wrapped, err := wrapper.New(restConfig, r.Options)
	if err != nil {
		return inTermsOfFlags(err, electionFlagFor)
	}
	stopServing, err := httpserver.Start(
		ctx, "http-bind-address", r.httpAddress, pages.Handler(wrapped.Elector, wrapped.Fault),
	)
	if err != nil {
		return err
	}
	defer stopServing()
	return withExitCode(wrapped.Run(ctx, signals))
}

func withExitCode(err error) error {
	var exit wrapper.ExitError
	switch {
	case errors.Is(err, wrapper.ErrNoTerm):
		return exitError{code: exitNoTerm, err: err}
	case errors.Is(err, wrapper.ErrTermEnded):
		return exitError{code: exitTermEnded, err: err}
	case errors.As(err, &exit):
		return exitError{code: exit.Code, err: exit.Err}
	default:
		return err
	}
}

// addNodeLabels adds the labels of the node that --node names. A --label with the same key takes precedence.
func (r *runCommand) addNodeLabels(ctx context.Context, cluster cluster, restConfig *rest.Config) error {
	if r.node == "" {
		return nil
	}
	ctx, cancel := cluster.bounded(ctx)
	defer cancel()
	labels, err := election.NodeLabels(ctx, restConfig, r.node)
	if err != nil {
		return fmt.Errorf("--node: %w", err)
	}
	maps.Copy(labels, r.Election.Labels)
	r.Election.Labels = labels
	return nil
}

// checkProgram refuses a program that cannot be run, so that the mistake shows now and not when this replica has to
// lead.
func checkProgram(what, name string) error {
	_, err := exec.LookPath(name)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return exitError{
			code: exitNotFound,
			err:  fmt.Errorf("cannot find %s %q: give its path, or put it on the PATH", what, name),
		}
	default:
		return exitError{
			code: exitCannotExecute,
			err:  fmt.Errorf("cannot run %s: %w; name a file that this user may execute", what, err),
		}
	}
}
