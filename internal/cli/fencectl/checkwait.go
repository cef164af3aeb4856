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

// olderControllerLag is the time that a controller which writes no observedChecks gets to update its policies.
const olderControllerLag = time.Second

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

// awaitPolicies returns the named policies, or all, once their statuses reflect the readings of these devices.
func awaitPolicies(
	ctx context.Context, clients *kube.Clients, names []string, checked []v1alpha1.FenceDevice,
) ([]v1alpha1.FencePolicy, error) {
	for began := time.Now(); ; {
		policies, err := readPolicies(ctx, clients, names)
		if err != nil {
			return nil, err
		}
		behind := slices.IndexFunc(policies, func(p v1alpha1.FencePolicy) bool {
			byOlderController := p.Status.ObservedChecks == nil && len(p.Status.Conditions) > 0
			return isBehind(&p, checked) && (!byOlderController || time.Since(began) < olderControllerLag)
		})
		if behind < 0 {
			return policies, nil
		}
		// A policy can skip this check for a later one, so the devices are read again too.
		var current v1alpha1.FenceDeviceList
		if err = clock.Sleep(ctx, pollPeriod); err == nil {
			err = clients.Tenure.List(ctx, &current)
		}
		if ctx.Err() != nil {
			return nil, stoppedWaiting("update the policy " + policies[behind].Name)
		} else if err != nil {
			return nil, explain(err, "list", "fencedevices")
		}
		checked = slices.DeleteFunc(current.Items, func(d v1alpha1.FenceDevice) bool {
			return !slices.ContainsFunc(checked, func(c v1alpha1.FenceDevice) bool { return c.UID == d.UID })
		})
	}
}

// isBehind reports whether the policy's status is older than the last check of one of these devices.
func isBehind(policy *v1alpha1.FencePolicy, checked []v1alpha1.FenceDevice) bool {
	used := fence.Devices(policy.Spec)
	return slices.ContainsFunc(checked, func(d v1alpha1.FenceDevice) bool {
		return slices.Contains(used, d.Name) && policy.Status.ObservedChecks[d.Name] != d.Status.ObservedCheck
	})
}

func stoppedWaiting(to string) error {
	return fmt.Errorf(
		"stopped waiting for the controller to %s: give a longer --timeout, or look at the controller's log", to,
	)
}
