package controller

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
)

// After each write, a status rests for restFactor times as long as the write took, up to longestRest. A status of
// hundreds of nodes is costly for the API server, and changes most often when that is already struggling.
const restFactor, longestRest = 4, 5 * time.Second

// writeStatus stores the status of a device or a policy, and sends an event for each condition that has turned bad. It
// does nothing while that status rests. The end of each rest wakes the object in its queue.
func (t *term) writeStatus(
	ctx context.Context, q *queue, object client.Object, before, after []metav1.Condition,
) error {
	name, uid := object.GetName(), object.GetUID()
	if _, rests := t.resting.LoadOrStore(uid, true); rests {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	err := t.writer.Status().Update(ctx, object)
	time.AfterFunc(min(restFactor*time.Since(began), longestRest), func() {
		t.resting.Delete(uid)
		q.wakeSoon(name)
	})
	if err != nil {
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

// isBad reports whether a device's or a policy's condition is one that a person should hear of.
func isBad(condition metav1.Condition) bool {
	return (condition.Status == metav1.ConditionTrue) == (condition.Type == v1alpha1.ConditionHeld)
}
