// Package cli is the tenure command: its flags, its help and its exit codes.
package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/tenure/tenure/internal/printable"
)

// Main runs the command line, and returns the exit code.
func Main() int {
	command, err := NewRoot().ExecuteC()
	if err == nil {
		return 0
	}
	failure := exitError{code: exitFailed, err: err}
	errors.As(err, &failure)
	if failure.err != nil {
		fmt.Fprintln(os.Stderr, "error:", printable.Lines(failure.err.Error()))
	}
	if failure.usage {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
	}
	return failure.code
}

// NewRoot returns the whole command tree.
func NewRoot() *cobra.Command {
	var verbosity int
	root := &cobra.Command{
		Use:   "tenure",
		Short: "Failover for Kubernetes, on the Lease API",
		Long: `Failover for Kubernetes, on the Lease API.

Tenure lets one replica of a program lead at a time, moves leaders out of an impaired zone, and switches
dead nodes off so that their work can move. In an incident, start with "tenure status -A".`,
		Example: `  # Run a program in one replica at a time
  tenure run --lease primary -- ./server

  # See who leads where
  tenure status -A`,
		SilenceUsage: true, SilenceErrors: true, Version: thisBuild().Version,
		Args: knownCommand,
		RunE: showHelp,
		PersistentPreRun: func(command *cobra.Command, _ []string) {
			log := logr.FromSlogHandler(
				slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-verbosity)}),
			)
			klog.SetLoggerWithOptions(log, klog.ContextualLogger(true))
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError(err) })
	root.SetUsageTemplate(withoutGlobalFlags(root.UsageTemplate()))
	root.PersistentFlags().IntVarP(&verbosity, "v", "v", 0, "How much to log; 6 shows every request")

	cluster := newCluster(root.PersistentFlags())
	_ = root.RegisterFlagCompletionFunc("namespace", completeCore(cluster, "namespaces")) // The flag exists.
	addGroup(root, "Elections and heartbeats:",
		newRun(cluster), newHandoff(cluster), newEvacuate(cluster), newBeat(cluster), newCopy())
	addGroup(root, "Fencing:", newFence(cluster), newController(cluster), newWitness(cluster), newWatchdog(cluster))
	addGroup(root, "Looking at a cluster:", newStatus(cluster), newDoctor(cluster))
	root.AddCommand(newAgentJob(cluster), newBeforeUninstall(cluster), newVersion())
	addCompletion(root)
	adaptToKubectl(root)
	return root
}

// addGroup adds commands that the help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

func showHelp(command *cobra.Command, _ []string) error { return command.Help() }
