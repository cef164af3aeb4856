// Package rival runs stock client-go leader election, as client-go's own example does.
package rival

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenure/tenure/internal/lab/fleet"
)

// Run competes until ctx ends or one term is over. Like most such programs, it releases on the way
// out, and its client has no timeout.
func Run(ctx context.Context, config *rest.Config, spec fleet.Spec, work func(context.Context)) error {
	client, err := typedcoordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: fleet.Lease},
			Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: spec.Name},
		},
		LeaseDuration: spec.Timings.LeaseDuration, RenewDeadline: spec.Timings.RenewDeadline, RetryPeriod: spec.Timings.RetryPeriod,
		ReleaseOnCancel: true,
		Callbacks:       leaderelection.LeaderCallbacks{OnStartedLeading: work, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	return nil
}
