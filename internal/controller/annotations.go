package controller

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leaseWriters is few, so that the Leases of a large cluster leave the API server to the fences.
const leaseWriters = 2

// writeEach lets no Lease that cannot be written hold up another. Without the right, there is no use in trying them all.
func writeEach[T any](ctx context.Context, items []T, write func(T) error) error {
	var writes errgroup.Group
	var forbidden atomic.Bool
	writes.SetLimit(leaseWriters)
	for _, item := range items {
		if ctx.Err() == nil && !forbidden.Load() {
			writes.Go(func() error {
				err := write(item)
				forbidden.CompareAndSwap(false, apierrors.IsForbidden(err))
				return err
			})
		}
	}
	return writes.Wait()
}

// annotateLease changes only the annotation, which no monitor takes for a heartbeat. If the Lease is given with a
// resourceVersion, the write is a compare-and-swap.
func (t *term) annotateLease(ctx context.Context, lease metav1.ObjectMeta, key, value string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	change := metav1.ObjectMeta{ResourceVersion: lease.ResourceVersion, Annotations: map[string]string{key: value}}
	patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": change}) // It is an API type.
	stored := &coordinationv1.Lease{ObjectMeta: lease}
	if err := t.writer.Patch(ctx, stored, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	if stored.Annotations[key] != value {
		return errChangeUndone
	}
	return nil
}
