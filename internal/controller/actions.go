package controller

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// longestNote is within the API server's limit for an event.
const longestNote = 1000

// perform carries out the actions of one step, whose status has been stored. The result of each write is kept in the
// memo, and the next step follows at once, on fresh facts.
func (r *fenceReconciler) perform(
	ctx context.Context, record *v1alpha1.NodeFence, m *memo, node *corev1.Node, actions []fence.Action,
) (next sequel) {
	afterWrite := sequel{again: true, fresh: true}
	for _, action := range actions {
		switch action := action.(type) {
		case fence.Refresh:
			next.add(sequel{again: true, fresh: true})
		case fence.WakeAfter:
			next.add(sequel{wait: action.Duration})
		case fence.Read:
			priority := urgentRead
			if urgent(record) {
				priority = immediateRead
			}
			next.add(sequel{wait: r.outlets.readIfDue(node, action, priority)})
		case fence.Switch:
			m.attempt, m.workload = r.startAttempt(record, node, action.Attempt, attempt.New), rememberedWorkload{}
		case fence.Adopt:
			if !fence.Closed(record) {
				m.attempt, m.workload = r.startAttempt(
					record, node, action.Attempt, attempt.Adopt,
				), rememberedWorkload{}
			}
		case fence.Abort:
			m.attempt.abort(action)
		case fence.Mark:
			m.marked = r.mark(ctx, node, action.Marks, &m.mark)
			next.add(afterWrite)
		case fence.MarkLease:
			r.tryWrite(ctx, firstMarkTimeout, &m.markLease, func(ctx context.Context) error {
				return r.markLease(ctx, node.Name, action)
			})
			next.add(afterWrite)
		case fence.DeletePods:
			r.tryDeletion(ctx, record, ReasonPodNotDeleted, &m.deletePods, func(ctx context.Context) error {
				return r.deletePods(ctx, action)
			})
			next.add(afterWrite)
		case fence.DeleteNode:
			r.tryDeletion(ctx, record, ReasonNodeNotDeleted, &m.deleteNode, func(ctx context.Context) error {
				return r.writer.Delete(
					ctx, node, client.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion},
				)
			})
			next.add(afterWrite)
		}
	}
	return next
}

// tryDeletion also sends an event with this reason for each refusal.
func (r *fenceReconciler) tryDeletion(
	ctx context.Context, record *v1alpha1.NodeFence, reason string, result *writeResult,
	try func(context.Context) error,
) {
	before := result.failures
	if r.tryWrite(ctx, requestTimeout, result, try); result.failures > before {
		r.events.Eventf(record, nil, corev1.EventTypeWarning, reason, "Release", "%.*s", longestNote, result.cause)
	}
}

// announce turns the steps that were added to the timeline at this time into log lines, events and metrics.
func (t *term) announce(ctx context.Context, before, record *v1alpha1.NodeFence, node *corev1.Node, at time.Time) {
	t.metrics.stepped(before, record)
	for _, step := range record.Status.Timeline {
		if !step.Time.Time.Equal(at) {
			continue
		}
		ctrllog.FromContext(ctx).Info(step.Message, "record", record.Name, "step", step.Reason)
		kind, note := corev1.EventTypeNormal, strings.ToValidUTF8(
			step.Message[:min(len(step.Message), longestNote)], "",
		)
		if step.Warning {
			kind = corev1.EventTypeWarning
		}
		t.events.Eventf(record, nil, kind, step.Reason, "Fence", "%s", note)
		if node != nil && node.UID == record.Spec.NodeUID {
			t.events.Eventf(node, record, kind, step.Reason, "Fence", "%s", note)
		}
	}
}
