package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/printable"
)

// readiness returns the condition Ready for a device or a policy. problems has the nodes that are not ready.
func readiness(total int, problems map[string]string, noun, verb string) metav1.Condition {
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse,
		Message: fmt.Sprintf("%d of %s %s", total-len(problems), printable.Count(total, noun), verb),
	}
	switch {
	case total == 0:
		ready.Reason, ready.Message = ReasonNoNodes, "it covers no node"
	case len(problems) == 0:
		ready.Status, ready.Reason = metav1.ConditionTrue, fence.ReasonAsExpected
	default:
		ready.Reason, ready.Message = ReasonNodesUnprotected, ready.Message+"; "+firstProblem(problems)
	}
	return ready
}

func firstProblem(problems map[string]string) string {
	node := slices.Min(slices.Collect(maps.Keys(problems)))
	return node + ": " + problems[node]
}

func setCondition(object client.Object, conditions *[]metav1.Condition, condition metav1.Condition) {
	condition.ObservedGeneration = object.GetGeneration()
	meta.SetStatusCondition(conditions, condition)
}

// isBad reports whether a device's or a policy's condition is one that a person should hear of.
func isBad(condition metav1.Condition) bool {
	return (condition.Status == metav1.ConditionTrue) == (condition.Type == v1alpha1.ConditionHeld)
}

// writeStatus stores the object's status, and sends an event for each condition that has turned bad.
func (t *term) writeStatus(ctx context.Context, object client.Object, before, after []metav1.Condition) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := t.writer.Status().Update(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	for _, condition := range after {
		if was := meta.FindStatusCondition(before, condition.Type); was != nil && !isBad(*was) && isBad(condition) {
			t.events.Eventf(
				object, nil, corev1.EventTypeWarning, condition.Reason, "Check", "%.*s", longestNote, condition.Message,
			)
		}
	}
	return nil
}
