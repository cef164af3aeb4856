package controller

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
)

// unreadableRecheck is the time between looks at a node whose record cannot be read. No watch reports its deletion.
const unreadableRecheck = 2 * time.Second

// nodeReconciler looks at nodes that have no open record, and opens one when [fence.Detect] says so.
type nodeReconciler struct {
	*term
	lanes *lanes
	// marks has how the last write of each node's marks ended, if it failed.
	marks memory[string, writeResult]
}

func newNodeReconciler(t *term) *nodeReconciler {
	return &nodeReconciler{term: t, lanes: newLanes(func(node string) { t.nodes.wake(node) })}
}

// detection is the outcome of one call of [fence.Detect].
type detection struct {
	facts   fence.Facts
	spec    *v1alpha1.NodeFenceSpec
	actions []fence.Action
	// wait is when to look again, for reasons of the shell's own.
	wait time.Duration
	// skipped says that Detect was not called, because the node has a record or one of its devices is being resolved.
	skipped bool
}

func (r *nodeReconciler) reconcile(ctx context.Context, name string) (time.Duration, error) {
	defer r.lanes.leave(name)
	var read *freshRead
	for range mostSteps {
		d, lane := r.detect(name, read)
		switch {
		case d.skipped:
			return d.wait, nil
		case d.facts.Node == nil:
			r.marks.forget(name)
			return r.deleteLeases(ctx, name)
		case d.spec != nil:
			record := fence.NewRecord(*d.spec)
			return 0, r.writeRecord(
				ctx, record, func(ctx context.Context) error { return r.writer.Create(ctx, record) },
			)
		}
		wait, again := d.wait, wantsRefresh(d.actions)
		for _, action := range d.actions {
			switch action := action.(type) {
			case fence.WakeAfter:
				wait = soonest(wait, action.Duration)
			case fence.Read:
				wait = soonest(wait, r.outlets.readIfDue(d.facts.Node, action, urgentRead))
			case fence.Mark:
				r.mark(ctx, d.facts.Node, action.Marks, r.marks.of(name))
				again = true
			}
		}
		if !again {
			if fence.MarksOf(d.facts.Node) == (fence.Marks{}) {
				r.marks.forget(name)
			}
			return wait, nil
		}
		if !r.lanes.enter(lane, name) {
			return 0, nil
		}
		err := r.lanes.pace(ctx, name)
		if err != nil {
			return 0, err
		}
		if read, err = r.readFresh(ctx, name, readOptions{}); err != nil {
			return 0, err
		}
	}
	return shortestWait, nil
}

// detect looks for a record only after the Node has been read, so that it never takes the marks of a new record for
// ones that were left behind.
func (r *nodeReconciler) detect(name string, read *freshRead) (d detection, lane string) {
	unreadable := slices.ContainsFunc(
		r.view.unreadable.Skipped(), func(u kube.Unreadable) bool { return u.Node == name },
	)
	r.view.locked(func(now clock.Instant) {
		if d.skipped = len(unfinishedAmong(r.view.tracker.RecordsOf(name))) > 0; d.skipped {
			return
		}
		d.facts, lane = r.facts(name, read), r.view.laneOf(name)
		if d.wait, d.skipped = r.outlets.awaitsDevice(name, d.facts.Policies, nil); d.skipped {
			return
		}
		if d.facts.UnreadableRecord = unreadable; unreadable {
			d.wait = unreadableRecheck
		}
		d.facts.Refused.Mark = r.marks.of(name).refusal(now)
		d.spec, d.actions = fence.Detect(d.facts)
	})
	return d, lane
}

// deleteLeases cleans up after a Node that is gone. Its witness and its feeder may not read it, so they cannot name it as
// the owner of their Leases. The feeder's Lease stays for as long as the fence of another node may need it.
func (r *nodeReconciler) deleteLeases(ctx context.Context, name string) (wait time.Duration, _ error) {
	r.view.locked(func(clock.Instant) {
		for _, dependent := range r.view.feeders.Dependents(name) {
			if _, exists := r.view.tracker.Member(dependent); exists {
				wait = time.Minute
			}
		}
	})
	if err := r.deleteLease(ctx, r.view.WitnessNamespace, name); err != nil || wait > 0 {
		return wait, err
	}
	return 0, r.deleteLease(ctx, r.view.WatchdogNamespace, name)
}

func (r *nodeReconciler) deleteLease(ctx context.Context, namespace, name string) error {
	var lease *coordinationv1.Lease
	r.view.locked(func(clock.Instant) { lease = r.view.verdict(namespace, name).Lease })
	if lease == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var node corev1.Node
	if err := r.getIfExists(ctx, "", name, &node); err != nil || node.UID != "" {
		return err
	}
	unchanged := client.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion}
	return client.IgnoreNotFound(r.writer.Delete(ctx, lease, unchanged))
}
