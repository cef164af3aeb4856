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

// readOptions are what a caller adds to a fresh read.
type readOptions struct {
	// written is the Node as the caller has just stored it, which the view may not have yet.
	written *corev1.Node
	// alongside runs with the read of the node's policies. If it runs twice, only the second result counts.
	alongside func(context.Context, *corev1.Node, []*v1alpha1.FencePolicy) error
}

// readFresh reads the Node and the pause, the policies and whatever else depends on the Node, and then the heartbeats.
// The heartbeats come last, so that they are the newest of the facts.
//
// The policies and the pods must be read after the Node's last change. To save a round trip, they are read beside the
// Node, on the guess that the version which is already known is the current one. If it is not, they are read again.
func (t *term) readFresh(ctx context.Context, name string, options readOptions) (*freshRead, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var (
		read  freshRead
		node  corev1.Node
		reads errgroup.Group
	)
	expected := options.written
	t.view.locked(func(clock.Instant) {
		if member, known := t.view.tracker.Member(name); known && expected == nil {
			expected = member.Node
		}
	})
	reads.Go(func() error { return t.getIfExists(ctx, "", name, &node) })
	reads.Go(func() error { return t.getIfExists(ctx, t.view.Election.Namespace, pause.ConfigMap, &read.pause) })
	var dependentErr error
	if expected != nil {
		read.policies, dependentErr = t.readDependents(ctx, expected, options)
	}
	if err := reads.Wait(); err != nil || node.UID == "" {
		return &read, err
	}
	if expected == nil || expected.UID != node.UID || expected.ResourceVersion != node.ResourceVersion {
		read.policies, dependentErr = t.readDependents(ctx, &node, options)
	}
	if dependentErr != nil {
		return nil, dependentErr
	}
	read.node = &node
	return &read, t.readHeartbeats(ctx, name, &read)
}

func (t *term) readHeartbeats(ctx context.Context, node string, into *freshRead) error {
	var reads errgroup.Group
	reads.Go(func() error { return t.getIfExists(ctx, corev1.NamespaceNodeLease, node, &into.leases.Kubelet) })
	reads.Go(func() error { return t.getIfExists(ctx, t.view.WitnessNamespace, node, &into.leases.Witness) })
	var hasFeeder bool
	t.view.locked(func(clock.Instant) { hasFeeder = t.view.verdict(t.view.WatchdogNamespace, node).Lease != nil })
	if hasFeeder {
		into.feeder = &coordinationv1.Lease{}
		reads.Go(func() error { return t.getIfExists(ctx, t.view.WatchdogNamespace, node, into.feeder) })
	}
	return reads.Wait()
}

// readDependents reads what depends on this version of the Node, and returns its policies.
func (t *term) readDependents(
	ctx context.Context, node *corev1.Node, options readOptions,
) ([]*v1alpha1.FencePolicy, error) {
	var known []*v1alpha1.FencePolicy
	t.view.locked(func(clock.Instant) { known = t.view.tracker.Selecting(node) })
	var alongside errgroup.Group
	if options.alongside != nil {
		alongside.Go(func() error { return options.alongside(ctx, node, known) })
	}
	policies, err := t.rereadPolicies(ctx, node, known)
	return policies, errors.Join(err, alongside.Wait())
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
