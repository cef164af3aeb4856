package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
)

const (
	// regroupDelay lets witnesses that start together be grouped together.
	regroupDelay = time.Second
	// regroupPeriod is how soon a witness that has been gone for long enough loses its place.
	regroupPeriod = 5 * time.Second
	// cellWriters is few, so that the cells of a large cluster leave the API server to the fences.
	cellWriters = 2
	// probeTag begins the probes of every replica that knows of peers. olderReplicaMemory outlasts the restart of another.
	probeTag           = "peers-"
	olderReplicaMemory = time.Minute
)

// cellReconciler puts each witness's cell on its Lease. Its queue has one key, for all cells.
type cellReconciler struct {
	*term
	planner cells.Planner
}

func (r *cellReconciler) reconcile(ctx context.Context, _ string) (time.Duration, error) {
	var witnesses []cells.Witness
	var blind bool
	r.view.locked(func(now clock.Instant) {
		witnesses, blind = r.view.tracker.Witnesses(now), r.view.tracker.Blind()
		// A replica of the first release would see too late that many slow witnesses have gone silent together.
		r.planner.KeepFast = r.view.olderReplicaAt != 0 && now.Sub(r.view.olderReplicaAt) < olderReplicaMemory
	})
	if blind {
		return regroupDelay, nil
	}
	// One Lease that cannot be written holds up no other, but without the right there is no use in trying them all.
	var writes errgroup.Group
	var forbidden atomic.Bool
	writes.SetLimit(cellWriters)
	for _, assignment := range r.planner.Plan(witnesses) {
		if ctx.Err() == nil && !forbidden.Load() {
			writes.Go(func() error {
				err := r.assign(ctx, assignment)
				forbidden.CompareAndSwap(false, apierrors.IsForbidden(err))
				return err
			})
		}
	}
	return regroupPeriod, writes.Wait()
}

// assign changes only the annotation, which no monitor takes for a heartbeat.
func (r *cellReconciler) assign(ctx context.Context, assignment cells.Assignment) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	annotations := map[string]string{peers.CellAnnotation: assignment.Cell.Text()}
	patch, _ := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: annotations}}) // It is an API type.
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.view.WitnessNamespace, Name: assignment.Node},
	}
	if err := client.IgnoreNotFound(
		r.writer.Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch)),
	); err != nil {
		return fmt.Errorf("cannot give a witness its peers, so its node is fenced by its heartbeats alone: %w", err)
	}
	return nil
}
