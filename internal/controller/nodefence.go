package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// mostSteps is how many steps one node may take before it goes to the back of its queue.
const mostSteps = 32

// fenceReconciler takes records through [fence.Step]. Its queue holds names of nodes and not of records, so that two
// records of one node are never stepped at once.
type fenceReconciler struct {
	*term
	lanes *lanes
	// memos has what is remembered about each open record, by node and UID.
	memos memory[string, map[types.UID]*memo]
}

func newFenceReconciler(t *term) *fenceReconciler {
	return &fenceReconciler{term: t, lanes: newLanes(func(node string) { t.fences.wake(node) })}
}

// memo is what this term knows of a record beyond its status.
type memo struct {
	attempt                                 *runningAttempt
	workload                                rememberedWorkload
	mark, markLease, deletePods, deleteNode writeResult
	// marked is the Node as a write of its marks has returned it, until the next fresh read.
	marked *corev1.Node
	// doubtful counts the attempts whose command may yet take effect, and doubtfulSince is when that count was first seen.
	doubtful      int
	doubtfulSince clock.Instant
}

// sequel is what must follow a step.
type sequel struct {
	// again asks for another step at once, and fresh asks for that step to be taken on fresh facts.
	again, fresh bool
	// wait is when to take the next step otherwise.
	wait time.Duration
}

func (s *sequel) add(other sequel) {
	s.again, s.fresh, s.wait = s.again || other.again, s.fresh || other.fresh, soonest(s.wait, other.wait)
}

func (r *fenceReconciler) reconcile(ctx context.Context, node string) (time.Duration, error) {
	defer r.lanes.leave(node)
	defer r.view.fencesFirst.claim()()
	fresh := false
	for range mostSteps {
		var records []*v1alpha1.NodeFence
		var lane string
		r.view.locked(func(clock.Instant) {
			records, lane = unfinishedAmong(r.view.tracker.RecordsOf(node)), r.view.laneOf(node)
		})
		r.forgetAllBut(node, records)
		// A fence that is under way, or that a person has asked for, never waits behind other nodes.
		queues := !slices.ContainsFunc(records, urgent)
		if len(records) == 0 || queues && !r.lanes.enter(lane, node) {
			return 0, nil
		}
		if fresh && queues {
			if err := r.lanes.pace(ctx, node); err != nil {
				return 0, err
			}
		}
		var next sequel
		for _, record := range records {
			then, err := r.step(ctx, record, fresh)
			if err != nil {
				return 0, err
			}
			next.add(then)
		}
		if fresh = next.fresh; !next.again {
			return next.wait, nil
		}
	}
	return shortestWait, nil
}

func urgent(record *v1alpha1.NodeFence) bool {
	waiting := record.Status.Phase == "" || record.Status.Phase == v1alpha1.PhasePending || fence.Closed(record)
	return !waiting || fence.ByHand(record)
}

func (r *fenceReconciler) memoOf(record *v1alpha1.NodeFence) *memo {
	memos := r.memos.of(record.Spec.NodeName)
	if *memos == nil {
		*memos = map[types.UID]*memo{}
	}
	if (*memos)[record.UID] == nil {
		(*memos)[record.UID] = &memo{}
	}
	return (*memos)[record.UID]
}

// forgetAllBut drops the memos of the node's records that are closed or gone, and stops their attempts.
func (r *fenceReconciler) forgetAllBut(node string, records []*v1alpha1.NodeFence) {
	memos := *r.memos.of(node)
	for uid, m := range memos {
		if !slices.ContainsFunc(records, func(r *v1alpha1.NodeFence) bool { return r.UID == uid && !fence.Closed(r) }) {
			m.attempt.abort(fence.Abort{})
			delete(memos, uid)
		}
	}
	if len(memos) == 0 {
		r.memos.forget(node)
	}
}

// step takes one record one step further. It stores the new status before it performs any action.
func (r *fenceReconciler) step(ctx context.Context, record *v1alpha1.NodeFence, fresh bool) (sequel, error) {
	if changed, err := r.updateFinalizer(ctx, record); changed {
		return sequel{again: true}, err
	}
	m := r.memoOf(record)
	// The attempt is asked first, because its result must not be newer than the heartbeats that go with it.
	progress := m.attempt.progress()
	var read *freshRead
	if fresh {
		var err error
		read, err = r.readFresh(ctx, record.Spec.NodeName, readOptions{
			written: m.marked,
			alongside: func(ctx context.Context, node *corev1.Node, policies []*v1alpha1.FencePolicy) error {
				return r.readWorkload(ctx, record, node, policies, &m.workload)
			},
		})
		if m.marked = nil; err != nil {
			return sequel{}, err
		}
	}
	d := r.decide(record, m, progress, read)
	if d.next == nil {
		return d.sequel, nil
	}
	if d.next != record {
		if err := r.storeStatus(ctx, record, d); err != nil {
			return sequel{}, err
		}
		d.again = true
	}
	d.add(r.perform(ctx, d.next, m, d.facts.Node, d.actions))
	return d.sequel, nil
}

func (r *fenceReconciler) storeStatus(ctx context.Context, before *v1alpha1.NodeFence, d decision) error {
	err := r.writeRecord(ctx, d.next, func(ctx context.Context) error { return r.writer.Status().Update(ctx, d.next) })
	if err != nil {
		if d.assumed {
			r.view.locked(func(now clock.Instant) { r.view.tracker.AssumeStatus(before, now) })
		}
		return err
	}
	r.announce(ctx, before, d.next, d.facts.Node, d.at)
	r.removeEndedJobs(before, d.next)
	return nil
}

func hasFinalizer(record *v1alpha1.NodeFence) bool {
	return controllerutil.ContainsFinalizer(record, fence.Finalizer)
}

// updateFinalizer guards an open record and marks it as an original, and lets go of a closed one.
func (r *fenceReconciler) updateFinalizer(ctx context.Context, record *v1alpha1.NodeFence) (changed bool, err error) {
	adopted := record.Annotations[fence.AdoptedAnnotation] != ""
	if !fence.Closed(record) && (hasFinalizer(record) && adopted || record.DeletionTimestamp != nil) {
		return false, nil
	}
	next := record.DeepCopy()
	if fence.Closed(record) {
		controllerutil.RemoveFinalizer(next, fence.Finalizer)
	} else if controllerutil.AddFinalizer(next, fence.Finalizer); !adopted {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, fence.AdoptedAnnotation, string(record.UID))
		if !fence.ByHand(record) {
			// Nobody applies a record that the controller has made. Once its managedFields are cleared, which one empty
			// entry asks for, the API server stops keeping them, and every write of its status is smaller and quicker.
			next.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		}
	}
	return true, r.writeRecord(ctx, next, func(ctx context.Context) error {
		return r.writer.Patch(ctx, next, client.MergeFromWithOptions(record, client.MergeFromWithOptimisticLock{}))
	})
}
