package controller

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/pause"
	"github.com/tenure/tenure/internal/fencing/tracker"
)

// freshRead is what has just been read from the API server about one node.
type freshRead struct {
	// node is nil if there is none.
	node     *corev1.Node
	pause    corev1.ConfigMap
	policies []*v1alpha1.FencePolicy
	leases   tracker.Leases
	// feeder is the Lease of the node's feeder. It is nil if the view has none.
	feeder *coordinationv1.Lease
}

// getIfExists leaves the object empty if the API server does not have it.
func (t *term) getIfExists(ctx context.Context, namespace, name string, object client.Object) error {
	return client.IgnoreNotFound(t.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object))
}

// readFresh reads the Node and the pause, then its policies, and then its heartbeats. The heartbeats come last, so that
// they are the newest of the facts. alongside, which may be nil, runs with the read of the policies.
func (t *term) readFresh(
	ctx context.Context, name string, alongside func(context.Context, *corev1.Node, []*v1alpha1.FencePolicy) error,
) (*freshRead, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var (
		read  freshRead
		node  corev1.Node
		reads errgroup.Group
	)
	reads.Go(func() error { return t.getIfExists(ctx, "", name, &node) })
	reads.Go(func() error { return t.getIfExists(ctx, t.view.Election.Namespace, pause.ConfigMap, &read.pause) })
	if err := reads.Wait(); err != nil || node.UID == "" {
		return &read, err
	}

	var known []*v1alpha1.FencePolicy
	t.view.locked(func(clock.Instant) {
		if known = t.view.tracker.Selecting(&node); t.view.verdict(t.view.WatchdogNamespace, name).Lease != nil {
			read.feeder = &coordinationv1.Lease{}
		}
	})
	if read.node = &node; alongside != nil {
		reads.Go(func() error { return alongside(ctx, &node, known) })
	}
	var err error
	read.policies, err = t.rereadPolicies(ctx, &node, known)
	if err := errors.Join(err, reads.Wait()); err != nil {
		return nil, err
	}

	reads.Go(func() error { return t.getIfExists(ctx, corev1.NamespaceNodeLease, name, &read.leases.Kubelet) })
	reads.Go(func() error { return t.getIfExists(ctx, t.view.WitnessNamespace, name, &read.leases.Witness) })
	if read.feeder != nil {
		reads.Go(func() error { return t.getIfExists(ctx, t.view.WatchdogNamespace, name, read.feeder) })
	}
	return &read, reads.Wait()
}

// rereadPolicies returns those of the known policies that still exist and still select the node.
func (t *term) rereadPolicies(
	ctx context.Context, node *corev1.Node, known []*v1alpha1.FencePolicy,
) (selecting []*v1alpha1.FencePolicy, err error) {
	for _, cached := range known {
		var stored v1alpha1.FencePolicy
		if err := t.live.Get(ctx, client.ObjectKeyFromObject(cached), &stored); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		if policy := tracker.ParsePolicy(&stored); policy.Selects(node) {
			selecting = append(selecting, policy.FencePolicy)
		}
	}
	return selecting, nil
}

// facts puts together what is known of a node, from a fresh read or, if that is nil, from the view alone.
// The view's lock must be held.
func (t *term) facts(name string, read *freshRead) (facts fence.Facts) {
	v, paused := t.view, t.view.pause
	if read != nil {
		if paused = &read.pause; read.node != nil {
			facts = v.tracker.Facts(read.node, &read.leases, v.now)
			facts.Policies = read.policies
		}
	} else if member, known := v.tracker.Member(name); known {
		facts = v.tracker.Facts(member.Node, nil, v.now)
	}
	facts.Fresh, facts.Pause, facts.Leading = read != nil, pause.For(paused, name, v.wallClock()), v.now.Sub(t.began)
	if facts.Node != nil {
		facts.Wiring, facts.Watchdog = t.outlets.wiring(facts.Node, facts.Policies), v.judgeWatchdog(facts.Node, read)
	}
	return facts
}

// wantsRefresh reports whether a machine has asked to be stepped again on fresh facts.
func wantsRefresh(actions []fence.Action) bool {
	return slices.Contains(actions, fence.Action(fence.Refresh{}))
}
