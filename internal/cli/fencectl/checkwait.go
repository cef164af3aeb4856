package fencectl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
)

// A policy's status gets longestPolicyLag to catch up with a check. It may never do so, as when its writes are refused.
// One that has no observedChecks, as under an older controller, gives no sign when it has, and gets usualPolicyLag.
const usualPolicyLag, longestPolicyLag = 3 * time.Second, 15 * time.Second

// awaitReadings reads the device again until its status answers the check. If someone has asked for another check since,
// the answer to that check is just as good.
func awaitReadings(ctx context.Context, clients *kube.Clients, d *v1alpha1.FenceDevice) error {
	for name := d.Name; d.Status.ObservedCheck == "" || d.Status.ObservedCheck != d.Annotations[fence.CheckAnnotation] ||
		d.Status.ObservedGeneration != d.Generation; {
		if clock.Sleep(ctx, pollPeriod) != nil {
			return stoppedWaiting("read the device " + name)
		}
		*d = v1alpha1.FenceDevice{}
		if err := clients.Tenure.Get(ctx, client.ObjectKey{Name: name}, d); err != nil && ctx.Err() == nil {
			return explain(err, "get", "fencedevices")
		}
	}
	return nil
}

// awaitPolicies returns the named policies, or all, once their statuses reflect the readings of these devices. It also
// names those that are known not to have caught up in time.
func awaitPolicies(
	ctx context.Context, clients *kube.Clients, names []string, checked []v1alpha1.FenceDevice,
) (policies []v1alpha1.FencePolicy, stale []string, err error) {
	for began := time.Now(); ; {
		if policies, err = readPolicies(ctx, clients, names); err != nil {
			return nil, nil, err
		}
		var patience time.Duration
		stale = nil
		for _, policy := range policies {
			switch {
			case !isBehind(&policy, checked):
			case policy.Status.ObservedChecks == nil && len(policy.Status.Conditions) > 0:
				patience = max(patience, usualPolicyLag)
			default:
				patience, stale = longestPolicyLag, append(stale, policy.Name)
			}
		}
		if time.Since(began) >= patience {
			return policies, stale, nil
		}
		// A policy can skip this check for a later one, so the devices are read again too.
		var current v1alpha1.FenceDeviceList
		if err = clock.Sleep(ctx, pollPeriod); err == nil {
			err = clients.Tenure.List(ctx, &current)
		}
		if ctx.Err() != nil {
			return nil, nil, stoppedWaiting("update the policies")
		} else if err != nil {
			return nil, nil, explain(err, "list", "fencedevices")
		}
		checked = slices.DeleteFunc(current.Items, func(d v1alpha1.FenceDevice) bool {
			return !slices.ContainsFunc(checked, func(c v1alpha1.FenceDevice) bool { return c.UID == d.UID })
		})
	}
}

// isBehind reports whether the policy's status is older than its spec, or than the last check of one of these devices.
func isBehind(policy *v1alpha1.FencePolicy, checked []v1alpha1.FenceDevice) bool {
	used := fence.Devices(policy.Spec)
	return policy.Status.ObservedGeneration != policy.Generation ||
		slices.ContainsFunc(checked, func(d v1alpha1.FenceDevice) bool {
			return slices.Contains(used, d.Name) && policy.Status.ObservedChecks[d.Name] != d.Status.ObservedCheck
		})
}

func stoppedWaiting(to string) error {
	return fmt.Errorf(
		"stopped waiting for the controller to %s: give a longer --timeout, or look at the controller's log", to,
	)
}
