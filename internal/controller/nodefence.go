package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/pause"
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
	for d.next != nil && d.next != record {
		if err := r.storeStatus(ctx, record, d); err != nil {
			return sequel{}, err
		}
		var age time.Duration
		r.view.locked(func(now clock.Instant) { age = now.Sub(d.instant) })
		if !fence.SharesReads(record.Status.Phase, d.next.Status.Phase, d.facts, d.actions, age) {
			d.again = true
			break
		}
		record = d.next
		if d = r.decide(record, m, progress, nil); wantsRefresh(d.actions) {
			d = r.decide(record, m, progress, read)
		}
	}
	if d.next != nil {
		d.add(r.perform(ctx, d.next, m, d.facts.Node, d.actions))
	}
	return d.sequel, nil
}

// decision is the outcome of one call of [fence.Step].
type decision struct {
	sequel
	// next is the record with its new status. It is the same record if that is unchanged, and nil if no step was taken.
	next    *v1alpha1.NodeFence
	actions []fence.Action
	facts   fence.Facts
	// at and instant are when the step was taken, by the wall clock and by the view's.
	at      time.Time
	instant clock.Instant
	// assumed says that the view already counts the new status.
	assumed bool
}

// decide holds the view's lock from the facts to the claim of a slot. So two fences can neither both take the last
// slot, nor both count on the other's node to stay up.
func (r *fenceReconciler) decide(
	record *v1alpha1.NodeFence, m *memo, progress *fence.Progress, read *freshRead,
) (d decision) {
	v, node := r.view, record.Spec.NodeName
	v.locked(func(now clock.Instant) {
		d.facts, d.at, d.instant = r.facts(node, read), v.wallClock().Truncate(time.Microsecond), now
		var waits bool
		if d.wait, waits = r.outlets.awaitsDevice(node, d.facts.Policies, record); waits {
			return
		}
		if count := fence.CountDoubtful(&record.Status); count != m.doubtful {
			m.doubtful, m.doubtfulSince = count, now
		}
		d.facts.Others, d.facts.Progress, d.facts.Settled = v.tracker.Others(record), progress, now.Sub(m.doubtfulSince)
		d.facts.Refused = fence.Refusals{
			Mark: m.mark.refusal(now), MarkLease: m.markLease.refusal(now),
			DeletePods: m.deletePods.refusal(now), DeleteNode: m.deleteNode.refusal(now),
		}
		d.facts.Workload, d.wait = m.workload.get(record, d.facts, d.at)
		d.wait = soonest(d.wait, pause.NextEnd(v.pause, d.at))

		var status v1alpha1.NodeFenceStatus
		status, d.actions = fence.Step(record, d.facts, d.at)
		if d.next = record; equality.Semantic.DeepEqual(status, record.Status) {
			return
		}
		d.next = record.DeepCopy()
		d.next.Status = status
		if fence.Busy(&status) && !fence.Busy(&record.Status) || len(status.Attempts) > len(record.Status.Attempts) {
			if d.assumed = v.tracker.AssumeStatus(d.next.DeepCopy(), now); !d.assumed {
				d.next, d.again = nil, true // The record has changed since it was taken from the view.
			}
		}
	})
	return d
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
	}
	return true, r.writeRecord(ctx, next, func(ctx context.Context) error {
		return r.writer.Patch(ctx, next, client.MergeFromWithOptions(record, client.MergeFromWithOptimisticLock{}))
	})
}
