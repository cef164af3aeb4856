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

// Once it is stored, a status rests for restFactor times as long as the write took, up to longestRest. A status of
// hundreds of nodes is costly for the API server, and changes most often when that is already struggling.
const restFactor, longestRest = 4, 5 * time.Second

// restLeft returns how much longer the status of a device or a policy rests, or zero.
func (t *term) restLeft(object client.Object) time.Duration {
	if until, rests := t.restsUntil.Load(object.GetUID()); rests {
		return max(time.Until(until.(time.Time)), 0)
	}
	return 0
}

// writeStatus stores the object's status, and sends an event for each condition that has turned bad.
func (t *term) writeStatus(ctx context.Context, object client.Object, before, after []metav1.Condition) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	if err := t.writer.Status().Update(ctx, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	rest := min(restFactor*time.Since(began), longestRest)
	uid, until := object.GetUID(), time.Now().Add(rest)
	t.restsUntil.Store(uid, until)
	time.AfterFunc(rest, func() { t.restsUntil.CompareAndDelete(uid, until) })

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
