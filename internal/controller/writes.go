package controller

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/printable"
)

// The first write of a node's marks gets little time, because its fence holds a slot meanwhile. Later tries hold none,
// and outlast the slowest webhook that Kubernetes allows, so that the API server can name it.
const firstMarkTimeout, laterMarkTimeout = 5 * time.Second, 35 * time.Second

var errChangeUndone = errors.New("the write was accepted, but an admission webhook or policy undid the change")

// writeResult is how the last try of one kind of write ended. The zero value means that it did not fail.
type writeResult struct {
	cause    string
	failures int
	ended    clock.Instant
}

// refusal returns the result in the form that the fence machine takes.
func (w *writeResult) refusal(now clock.Instant) *fence.Refusal {
	if w.failures == 0 {
		return nil
	}
	return &fence.Refusal{Cause: w.cause, Count: w.failures, Age: now.Sub(w.ended)}
}

// tryWrite makes a write for the fence machine, and keeps its result for the next step. If the object has changed or is
// gone, that is no result: the next step, on fresh facts, sees why.
func (t *term) tryWrite(
	ctx context.Context, timeout time.Duration, result *writeResult, write func(context.Context) error,
) {
	request, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := write(request)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
		return
	}
	if err == nil {
		*result = writeResult{}
		return
	}
	if request.Err() != nil {
		err = fmt.Errorf("the API server did not answer within %v, as when an admission webhook hangs", timeout)
	} else if _, failedInTransit := errors.AsType[*url.Error](err); failedInTransit {
		// The details name ports, and so would change the record at every try.
		t.failures.log(ctx, "write", err)
		err = errors.New("the API server could not be reached, as the controller's log explains")
	}
	result.cause, result.failures = printable.Text(err.Error()), result.failures+1
	t.view.locked(func(now clock.Instant) { result.ended = now })
}

// mark returns the Node with its marks as it was stored, or nil.
func (t *term) mark(
	ctx context.Context, node *corev1.Node, marks fence.Marks, result *writeResult,
) (written *corev1.Node) {
	timeout := firstMarkTimeout
	if result.failures > 0 {
		timeout = laterMarkTimeout
	}
	t.tryWrite(ctx, timeout, result, func(ctx context.Context) error {
		// The patch is worked out from the parts that can have marks, which are a small share of a Node.
		before := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: node.ResourceVersion, Annotations: node.Annotations},
			Spec:       corev1.NodeSpec{Taints: node.Spec.Taints},
		}
		marked := before.DeepCopy()
		marks.Apply(marked, metav1.NewTime(t.view.wallClock()))
		// The version makes sure that this is the node that was judged, with the taints that were seen.
		patch, err := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}).Data(marked)
		if err != nil {
			return err
		}
		// The answer goes into an empty Node, since decoding would keep whatever a webhook has removed.
		stored := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		if err := t.writer.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return err
		}
		if fence.MarksOf(stored) != marks {
			return errChangeUndone
		}
		written = stored
		return nil
	})
	return written
}

// writeRecord makes a write that leaves its answer in the record, and puts that in the view without waiting for the watch.
func (t *term) writeRecord(ctx context.Context, record *v1alpha1.NodeFence, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := write(ctx)
	t.view.locked(func(now clock.Instant) {
		if apierrors.IsNotFound(err) || err == nil && record.DeletionTimestamp != nil && len(record.Finalizers) == 0 {
			t.view.tracker.RemoveRecord(record, now)
		} else if err == nil {
			t.view.tracker.SetRecord(record, now)
		}
	})
	return err
}
