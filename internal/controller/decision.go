package controller

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/pause"
)

// decision is the outcome of [fence.Step], before anything has been stored or done.
type decision struct {
	sequel
	// next is the record with its new status. It is the same record if that is unchanged, and nil if no step was taken.
	next    *v1alpha1.NodeFence
	actions []fence.Action
	facts   fence.Facts
	// at is when the step was taken, by the wall clock.
	at time.Time
	// assumed says that the view already counts a status that is not stored yet.
	assumed bool
}

// decide takes one step, or two where [fence.JoinsNext] allows that. It holds the view's lock from the facts to the
// claim of a slot. So two fences can neither both take the last slot, nor both count on the other's node to stay up.
func (r *fenceReconciler) decide(
	record *v1alpha1.NodeFence, m *memo, progress *fence.Progress, read *freshRead,
) (d decision) {
	r.view.locked(func(now clock.Instant) {
		at := r.view.wallClock().Truncate(time.Microsecond)
		d = r.decideStep(record, m, progress, read, at)
		if d.next == nil || !fence.JoinsNext(record.Status.Phase, d.next.Status.Phase, d.facts, d.actions) {
			return
		}
		if d.assume(r.view, now); d.next == nil {
			return
		}
		second := r.decideStep(d.next, m, progress, nil, at)
		if wantsRefresh(second.actions) {
			second = r.decideStep(d.next, m, progress, read, at)
		}
		if second.next != nil {
			d = second
			d.assumed = true
		}
	})
	return d
}

// decideStep needs the view's lock.
func (r *fenceReconciler) decideStep(
	record *v1alpha1.NodeFence, m *memo, progress *fence.Progress, read *freshRead, at time.Time,
) decision {
	v, now, node := r.view, r.view.now, record.Spec.NodeName
	d := decision{facts: r.facts(node, read), at: at}
	var waits bool
	if d.wait, waits = r.outlets.awaitsDevice(node, d.facts.Policies, record); waits {
		return d
	}
	if count := fence.CountDoubtful(&record.Status); count != m.doubtful {
		m.doubtful, m.doubtfulSince = count, now
	}
	d.facts.Others, d.facts.Progress, d.facts.Settled = v.tracker.Others(record), progress, now.Sub(m.doubtfulSince)
	d.facts.Refused = fence.Refusals{
		Mark: m.mark.refusal(now), MarkLease: m.markLease.refusal(now),
		DeletePods: m.deletePods.refusal(now), DeleteNode: m.deleteNode.refusal(now),
	}
	d.facts.Workload, d.wait = m.workload.get(record, d.facts, at)
	d.wait = soonest(d.wait, pause.NextEnd(v.pause, at))

	var status v1alpha1.NodeFenceStatus
	status, d.actions = fence.Step(record, d.facts, at)
	if d.next = record; equality.Semantic.DeepEqual(status, record.Status) {
		return d
	}
	d.next = record.DeepCopy()
	d.next.Status = status
	if fence.Busy(&status) && !fence.Busy(&record.Status) || len(status.Attempts) > len(record.Status.Attempts) {
		d.assume(v, now)
	}
	return d
}

// assume has the view count the new status. It drops the step if the record has changed since it was taken from the view.
func (d *decision) assume(v *view, now clock.Instant) {
	if d.assumed = v.tracker.AssumeStatus(d.next.DeepCopy(), now); !d.assumed {
		d.next, d.again = nil, true
	}
}
