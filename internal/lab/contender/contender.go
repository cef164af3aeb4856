// Package contender runs one candidate with either elector, so that both do the same work.
package contender

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/lab/fleet"
)

// Work runs until its context ends. client-go has no tokens, and gives zero.
type Work func(ctx context.Context, token int64)

// Run competes until ctx ends or, with client-go, until one term is over.
func Run(ctx context.Context, config *rest.Config, spec fleet.Spec, work Work) error {
	if spec.Kind == fleet.ClientGo {
		return runClientGo(ctx, config, spec, work)
	}
	elector, err := election.New(config, election.Config{
		Namespace: spec.Namespace, Name: spec.Lease, Identity: spec.Name,
		Labels:        map[string]string{corev1.LabelTopologyZone: spec.Zone},
		LeaseDuration: spec.Timings.LeaseDuration, RenewDeadline: spec.Timings.RenewDeadline, RetryPeriod: spec.Timings.RetryPeriod,
	})
	if err != nil {
		return err
	}
	return elector.Run(ctx, func(ctx context.Context, term *election.Term) error {
		work(ctx, term.Token())
		return nil
	})
}

// runClientGo is set up as client-go's own example is: it releases on the way out, and its client
// has no timeout.
func runClientGo(ctx context.Context, config *rest.Config, spec fleet.Spec, work Work) error {
	client, err := typedcoordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.Lease},
			Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: spec.Name},
		},
		LeaseDuration: spec.Timings.LeaseDuration, RenewDeadline: spec.Timings.RenewDeadline, RetryPeriod: spec.Timings.RetryPeriod,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(ctx context.Context) { work(ctx, 0) }, OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	elector.Run(ctx)
	return nil
}
