package controller

import (
	"context"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/printable"
)

// onLeasesListed and onLeaseChanged are called with the lock held.
func (v *view) onLeasesListed(leases []*coordinationv1.Lease, now clock.Instant) {
	entries := map[string]watchdog.Entry{}
	for _, lease := range leases {
		if lease.Namespace == v.WatchdogNamespace {
			entries[lease.Name] = watchdog.ReadEntry(lease)
		}
	}
	if v.feeders.Listed(entries, now); v.term != nil {
		v.term.orders.wake("")
		v.term.wakeOpenRecords()
		v.term.wakePolicies()
	}
}

func (v *view) onLeaseChanged(lease *coordinationv1.Lease, deleted bool, now clock.Instant) {
	if lease.Namespace != v.WatchdogNamespace {
		v.feeders.Watched(now)
		return
	}
	var entry watchdog.Entry
	if !deleted {
		entry = watchdog.ReadEntry(lease)
	}
	if !v.feeders.Observe(lease.Name, entry, now) || v.term == nil {
		return
	}
	if entry.Mark.Boot != "" {
		v.term.orders.wake("")
	} else {
		v.term.orders.wakeSoon("")
	}
	v.term.wakeOpenRecords()
	if member, known := v.tracker.Member(lease.Name); known {
		for _, policy := range member.Policies {
			v.term.policies.wakeSoon(policy.Name)
		}
	}
}

// judgeWatchdog needs the view's lock. The read is nil unless the facts are to be fresh.
func (v *view) judgeWatchdog(node *corev1.Node, read *freshRead) watchdog.Verdict {
	question := watchdog.Question{
		Node: node.Name, Boot: node.Status.NodeInfo.BootID,
		Ended: func(peer, boot string) bool { return fence.BootEnded(v.tracker.RecordsOf(peer), boot) },
	}
	if read != nil {
		if question.Fresh = (&watchdog.Entry{}); read.feeder != nil {
			*question.Fresh = watchdog.ReadEntry(read.feeder)
		}
	}
	verdict := v.feeders.Judge(question, v.now)
	// A node chooses these words.
	verdict.Problem = printable.Text(verdict.Problem)
	for i, peer := range verdict.Awaited {
		verdict.Awaited[i] = printable.Text(fmt.Sprintf("%.253s", peer))
	}
	return verdict
}

func (t *term) markLease(ctx context.Context, node string, action fence.MarkLease) error {
	lease := metav1.ObjectMeta{
		Namespace: t.view.WatchdogNamespace, Name: node, ResourceVersion: strconv.FormatInt(action.Version, 10),
	}
	return t.annotateLease(ctx, lease, watchdog.MarkAnnotation, watchdog.Text(action.Mark))
}

// ordersReconciler puts each feeder's orders on its Lease. Its queue has one key, for all feeders.
type ordersReconciler struct {
	*term
	planner cells.Planner
}

func (r *ordersReconciler) reconcile(ctx context.Context, _ string) (time.Duration, error) {
	var due []watchdog.Assignment
	wait := regroupDelay
	r.view.locked(func(now clock.Instant) {
		if !r.view.tracker.Blind() {
			due, wait = r.view.feeders.Plan(&r.planner, r.view.tracker.WishFor, now), regroupPeriod
		}
	})
	err := writeEach(ctx, due, func(a watchdog.Assignment) error {
		lease := metav1.ObjectMeta{Namespace: r.view.WatchdogNamespace, Name: a.Node}
		return client.IgnoreNotFound(r.annotateLease(ctx, lease, watchdog.OrdersAnnotation, watchdog.Text(a.Orders)))
	})
	if err != nil {
		return 0, fmt.Errorf("cannot tell a watchdog's feeder whether to arm, or who its peers are: %w", err)
	}
	return wait, nil
}
