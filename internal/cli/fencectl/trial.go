package fencectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// TestPlan is what `tenure fence test` is about to do. The controller checks it all again before it switches anything.
type TestPlan struct {
	// Level is the power level to switch, counted from 1.
	Level   int32
	Preview []string
	// unverified lists the other levels that have an unverified outlet.
	unverified []int32
	// watchdogLevel is the number of the policy's watchdog, which comes after its power levels, or zero.
	watchdogLevel int32
}

// PlanTest fails for a node that cannot be tested. A level of zero stands for the first with an unverified outlet,
// or else for the watchdog.
func (t *Target) PlanTest(ctx context.Context, level int32) (plan TestPlan, _ error) {
	policies, err := t.policies(ctx)
	if err != nil {
		return plan, err
	}
	if len(policies) != 1 {
		return plan, fmt.Errorf("%d policies select %s, and a test needs exactly one, which says what to switch",
			len(policies), t.Node.Name)
	}
	policy := policies[0]
	if policy.Spec.Watchdog != nil {
		plan.watchdogLevel = int32(len(policy.Spec.Power)) + 1 //nolint:gosec // A policy has at most five levels.
	}
	if levels := max(len(policy.Spec.Power), int(plan.watchdogLevel)); level < 0 || int(max(level, 1)) > levels {
		return plan, fmt.Errorf("the policy %s has %d power levels, so there is no level %d to test",
			policy.Name, levels, cmp.Or(level, 1))
	}
	if err := t.requireDrained(ctx); err != nil {
		return plan, err
	}
	outlets, err := t.readOutlets(ctx, policy)
	if err != nil {
		return plan, err
	}
	var number int32
	for _, candidate := range policy.Spec.Power {
		if number++; slices.ContainsFunc(candidate.Devices, func(d string) bool { return outlets[d].Verified == "" }) {
			plan.unverified = append(plan.unverified, number)
			level = cmp.Or(level, number)
		}
	}
	plan.Level = cmp.Or(level, plan.watchdogLevel, 1)
	plan.unverified = slices.DeleteFunc(plan.unverified, func(other int32) bool { return other == plan.Level })
	if plan.Level == plan.watchdogLevel {
		plan.Preview = []string{
			fmt.Sprintf("Policy:  %s (%s), the node's watchdog", policy.Name, policy.Spec.Mode),
			"Risk:    the watchdog resets the machine without a shutdown",
		}
		return plan, nil
	}
	plan.Preview = []string{fmt.Sprintf("Policy:  %s (%s), power level %d", policy.Name, policy.Spec.Mode, plan.Level)}
	for _, device := range policy.Spec.Power[plan.Level-1].Devices {
		outlet := outlets[device]
		if outlet.Binding == "" {
			// An older controller would take the test for a real fence.
			return plan, fmt.Errorf("the device %s cannot be tested: %s", device, cmp.Or(outlet.Problem,
				"it has no outlet for the node, or the controller is too old for tests; run `tenure fence check`"))
		}
		plan.Preview = append(plan.Preview, strings.TrimSpace("Outlet:  "+device+" "+outlet.Address))
		if outlet.Problem != "" {
			plan.Preview = append(plan.Preview, "Warning: "+outlet.Problem)
		}
	}
	plan.Preview = append(plan.Preview, "Risk:    if an address is wrong, another machine loses its power")
	return plan, nil
}

func (t *Target) requireDrained(ctx context.Context) error {
	pods, err := t.movablePods(ctx)
	if pods = slices.DeleteFunc(pods, fence.Finished); err != nil || len(pods) == 0 {
		return err
	}
	return errors.New(fence.NotDrained(t.Node.Name, pods))
}

// readOutlets returns the node's outlets on the policy's power devices, by device.
func (t *Target) readOutlets(
	ctx context.Context, policy *v1alpha1.FencePolicy,
) (map[string]v1alpha1.OutletStatus, error) {
	outlets := map[string]v1alpha1.OutletStatus{}
	for _, level := range policy.Spec.Power {
		for _, name := range level.Devices {
			var device v1alpha1.FenceDevice
			if err := t.clients.Tenure.Get(
				ctx,
				client.ObjectKey{Name: name},
				&device,
			); client.IgnoreNotFound(
				err,
			) != nil {
				return nil, explain(err, "get", "fencedevices")
			}
			outlets[name] = device.Status.Nodes[t.Node.Name]
		}
	}
	return outlets, nil
}

// Outcome judges a test whose node is back in service.
func (p TestPlan) Outcome(record *v1alpha1.NodeFence) (string, error) {
	node, proof := record.Spec.NodeName, record.Status.Fence
	if proof.Method == v1alpha1.FenceWatchdog {
		return "the watchdog of " + node + " is verified: it has reset the machine, and the node is back", nil
	}
	if len(proof.Verified) == 0 {
		return "", fmt.Errorf("%s is back, but nothing is verified, because something other than this test may have "+
			"stopped or started it; see `tenure fence history %s`, and test it again", node, record.Name)
	}
	var devices []string
	for _, outlet := range proof.Outlets {
		devices = append(devices, outlet.Device)
	}
	outcome := fmt.Sprintf(
		"the outlet of %s is verified on %s, and the node is back",
		node,
		strings.Join(devices, " and "),
	)
	if len(p.unverified) > 0 {
		outcome += fmt.Sprintf("; run the command again to test level %d", p.unverified[0])
	} else if p.watchdogLevel != 0 {
		outcome += fmt.Sprintf("; to test its watchdog, run the command with --level %d", p.watchdogLevel)
	}
	return outcome, nil
}
