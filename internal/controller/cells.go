package controller

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	err := writeEach(ctx, r.planner.Plan(witnesses), func(a cells.Assignment) error {
		lease := metav1.ObjectMeta{Namespace: r.view.WitnessNamespace, Name: a.Node}
		return client.IgnoreNotFound(r.annotateLease(ctx, lease, peers.CellAnnotation, a.Cell.Text()))
	})
	if err != nil {
		return 0, fmt.Errorf("cannot give a witness its peers, so its node is fenced by its heartbeats alone: %w", err)
	}
	return regroupPeriod, nil
}
