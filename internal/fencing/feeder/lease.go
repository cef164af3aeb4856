package feeder

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/lease/leaseclient"
)

const (
	// leaseSeconds only tells a reader when the feeder is overdue. No fence goes by it.
	leaseSeconds = int32(3 * watchdog.RestInterval / time.Second)
	// watchLasts bounds how long a watch on a dead connection can delay a nudge.
	watchLasts = 30 * time.Second
)

// ownLease makes a feeder's requests. Its writes must come one at a time.
type ownLease struct {
	Options
	client   *leaseclient.Client
	failures leaseclient.FailureLog
	// stored is the version that this feeder wrote last. If it is nil, the Lease has to be read.
	stored *coordinationv1.Lease
}

func (l *ownLease) write(ctx context.Context, report watchdog.Report) (written watchdog.Written, err error) {
	ctx, cancel := context.WithTimeout(ctx, watchdog.WriteTimeout)
	defer cancel()
	for range 3 {
		if written, err = l.tryWrite(ctx, report); !leaseclient.LostRace(err) {
			break
		}
	}
	if err != nil && !leaseclient.IsRefusal(err) {
		l.client.Reconnect()
	}
	return written, err
}

func (l *ownLease) tryWrite(ctx context.Context, report watchdog.Report) (written watchdog.Written, err error) {
	lease, verb, store := l.stored, "update", l.client.Update
	if l.stored = nil; lease == nil {
		lease, err = l.client.Get(ctx, l.Namespace, l.Node)
	}
	if leaseclient.IsLeaseMissing(err) {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Node}}
		verb, store = "create", l.client.Create
	} else if err != nil {
		return written, leaseclient.Explain(err, "get", l.Namespace, l.Node)
	}
	found := watchdog.ReadEntry(lease)
	if found.Mark.Fences(l.Boot) {
		return watchdog.Written{Found: found}, nil
	}

	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, watchdog.ReportAnnotation, watchdog.Text(report.Replacing(found)))
	delete(lease.Annotations, watchdog.MarkAnnotation)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &l.Node, LeaseDurationSeconds: new(leaseSeconds), RenewTime: new(metav1.NowMicro()),
	}
	if l.stored, err = store(ctx, lease); err != nil {
		return written, leaseclient.Explain(err, verb, l.Namespace, l.Node)
	}
	return watchdog.Written{Stored: true, Found: found}, nil
}

// delete leaves a Lease that someone has changed since the last write, because the next feeder may have.
func (l *ownLease) delete(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchdog.WriteTimeout)
	defer cancel()
	if l.stored == nil {
		return nil
	}
	if err := l.client.Delete(ctx, l.stored); err != nil && !leaseclient.LostRace(err) {
		return leaseclient.Explain(err, "delete", l.Namespace, l.Node)
	}
	return nil
}

// watch nudges whenever the Lease has a mark or new orders. It only saves time: the next write would find them too.
func (l *ownLease) watch(ctx context.Context, nudge func()) {
	options := metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", l.Node).String(), ResourceVersion: "0",
	}
	var orders string
	changed := func(lease *coordinationv1.Lease, deleted bool) {
		before := orders
		orders = lease.Annotations[watchdog.OrdersAnnotation]
		if deleted || orders != before || lease.Annotations[watchdog.MarkAnnotation] != "" {
			nudge()
		}
	}
	for ctx.Err() == nil {
		watching, stop := context.WithTimeout(ctx, wait.Jitter(watchLasts, 0.5))
		_ = l.client.Watch(watching, l.Namespace, options, func() {}, changed) // The writes log what is wrong.
		if watching.Err() == nil {
			_ = clock.Sleep(ctx, wait.Jitter(2*time.Second, 1)) // If ctx has ended, the loop notices.
		}
		stop()
	}
}
