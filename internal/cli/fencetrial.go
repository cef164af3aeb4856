package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/cli/fencectl"
)

func newFenceTest(cluster cluster) *cobra.Command {
	var level int32
	var plan fencectl.TestPlan
	request := nodeRequest{
		question: "Switch %s off, and on again?", timeout: 20 * time.Minute,
		refuse: func(t *fencectl.Target) error {
			if t.Record != nil {
				return fmt.Errorf("the node has the open record %s, so it cannot be tested now: %s",
					t.Record.Name, t.Record.Status.Message)
			}
			return nil
		},
		preview: func(ctx context.Context, t *fencectl.Target) (_ []string, err error) {
			plan, err = t.PlanTest(ctx, cmp.Or(plan.Level, level))
			return plan.Preview, err
		},
		previewAgain: true,
		change: func(spec *v1alpha1.NodeFenceSpec, _ string) {
			spec.Trigger, spec.Level = v1alpha1.TriggerTest, plan.Level
		},
		done:    func(status *v1alpha1.NodeFenceStatus) bool { return status.Phase == v1alpha1.PhaseRecovered },
		outcome: func(t *fencectl.Target) (string, error) { return plan.Outcome(t.Record) },
	}
	command := request.bind(&cobra.Command{
		Use:   "test NODE",
		Short: "Verify a drained node's outlet or watchdog by a real power cycle",
		Long: `Verify that an outlet is this node's own, by switching it off and on again.

The test passes if the node falls silent, and then boots. It really cuts the power, even if the policy
is a dry run. It refuses a node that is not drained, and it deletes no pod. If the outlet is another
machine's, that machine loses its power for about half a minute, and the device is then held.

One run tests one power level of the node's policy: the first that has an unverified outlet, unless
--level names another. A policy's watchdog counts as the level after the last. It is tested by letting it
expire, and is the default once every outlet is verified. The command also needs get on fencedevices.`,
		Example: `  kubectl drain worker-1 --ignore-daemonsets
  tenure fence test worker-1
  kubectl uncordon worker-1`,
	}, cluster)
	command.Flags().Int32Var(&level, "level", 0, "The policy's power level to test, counted from 1")
	return command
}
