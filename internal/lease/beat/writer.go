// Package beat writes one heartbeat's Lease. The package heartbeat and the witness are both built on it, and each decides
// for itself when to write.
package beat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

// ErrReplaced is heartbeat.ErrReplaced.
var ErrReplaced = errors.New("another process has taken over the Lease")

var errElection = errors.New(
	"the Lease belongs to an election, whose leader a heartbeat would depose: use another name",
)

const (
	// RepeatedFailures is how many failures in a row are worth telling a user of.
	RepeatedFailures = 3
	// leaveTimeout bounds how long an unreachable API server can hold up a program's exit.
	leaveTimeout = 5 * time.Second
)

// IsFinal reports whether the error means that the Lease is not this writer's to renew.
func IsFinal(err error) bool { return errors.Is(err, ErrReplaced) || errors.Is(err, errElection) }

// Writer knows which versions of the Lease it wrote. It is not safe for concurrent use. The fields that it shares with
// heartbeat.SenderConfig must have been checked, and have their defaults filled in.
type Writer struct {
	Client                    *leaseclient.Client
	Namespace, Name, Identity string
	Labels                    map[string]string
	Duration, Interval        time.Duration
	Prepare                   func(context.Context, *metav1.ObjectMeta) error
	// Amend, if it is set, has the last word on each version, whose renewTime is set by then.
	Amend func(*coordinationv1.Lease)

	// lease is the version to write over. When it is nil, the Lease has to be read.
	lease *coordinationv1.Lease
	// own is the newest version that this writer is known to have written. unsettled has the renewTimes of later writes
	// that may have landed. Only the renewTime tells those writes from another process's, since two processes can share
	// an identity.
	own       *coordinationv1.Lease
	unsettled []time.Time
	roundTrip time.Duration
}

// Stored returns the last version that is known to be this writer's, or nil. It has what others have added since.
func (w *Writer) Stored() *coordinationv1.Lease { return w.own }

// Beat makes one attempt at a renewal. A conflict is no failure, unless it keeps happening.
func (w *Writer) Beat(ctx context.Context, failures int) (err error) {
	// The timeout lets four attempts fit into one duration. After four failures a slow answer is better than none, so
	// the timeout grows, but it stays short enough to notice the end of an outage well within a duration.
	patience := min(max((w.Duration-w.Interval)/4, 2*w.roundTrip), w.Duration/2, 10*time.Second)
	if failures >= 4 {
		patience = min(max(w.Duration/2, patience), 20*time.Second)
	}
	for range 3 {
		if w.lease == nil {
			if err = w.read(ctx, patience); err != nil {
				return err
			}
		}
		if err = w.write(ctx, patience); !leaseclient.LostRace(err) {
			return err
		}
		w.lease = nil
	}
	return err
}

func (w *Writer) request(
	ctx context.Context, verb string, patience time.Duration, send func(context.Context) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := time.Now()
	err := send(ctx)
	if err == nil {
		w.roundTrip = time.Since(start)
		return nil
	}
	if !leaseclient.IsRefusal(err) {
		w.Client.Reconnect()
	}
	return leaseclient.Explain(err, verb, w.Namespace, w.Name)
}

func (w *Writer) read(ctx context.Context, patience time.Duration) error {
	var found *coordinationv1.Lease
	err := w.request(ctx, "get", patience, func(ctx context.Context) (err error) {
		found, err = w.Client.Get(ctx, w.Namespace, w.Name)
		return err
	})
	switch {
	case leaseclient.IsLeaseMissing(err):
		found = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}}
	case err != nil:
		return err
	case w.wrote(found):
		w.own = found
	case w.own != nil && found.Spec.RenewTime != nil:
		return fmt.Errorf(
			"%w, as %q; if that was not meant, give each process a Lease of its own", ErrReplaced,
			leasekind.Holder(found),
		)
	case found.Spec.AcquireTime != nil:
		return errElection
	}
	w.lease = found
	return nil
}

func (w *Writer) wrote(lease *coordinationv1.Lease) bool {
	if leasekind.Holder(lease) != w.Identity || lease.Spec.RenewTime == nil {
		return false
	}
	if w.own != nil {
		// An earlier version comes back when the store is restored from a backup.
		// The client accepts only numeric versions, so these cannot fail.
		seen, _ := strconv.ParseInt(lease.ResourceVersion, 10, 64)
		written, _ := strconv.ParseInt(w.own.ResourceVersion, 10, 64)
		if seen < written || lease.Spec.RenewTime.Equal(w.own.Spec.RenewTime) {
			return true
		}
	}
	return slices.ContainsFunc(w.unsettled, lease.Spec.RenewTime.Time.Equal)
}

func (w *Writer) write(ctx context.Context, patience time.Duration) error {
	lease, err := w.draft(ctx)
	if err != nil {
		return err
	}
	verb, store := "update", w.Client.Update
	if lease.UID == "" {
		verb, store = "create", w.Client.Create
	}
	return w.request(ctx, verb, patience, func(ctx context.Context) error {
		stored, err := store(ctx, lease)
		if err == nil {
			w.lease, w.own, w.unsettled = stored, stored, nil
		} else if !leaseclient.IsRefusal(err) {
			w.unsettled = append(w.unsettled, lease.Spec.RenewTime.Time)
		}
		return err
	})
}

func (w *Writer) draft(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := w.lease.DeepCopy()
	for key, value := range w.Labels {
		metav1.SetMetaDataLabel(&lease.ObjectMeta, key, value)
	}
	if w.Prepare != nil {
		ctx, cancel := context.WithTimeout(ctx, w.Duration-w.Interval)
		defer cancel()
		meta := lease.ObjectMeta.DeepCopy()
		if meta.Labels == nil {
			meta.Labels = map[string]string{}
		}
		if meta.Annotations == nil {
			meta.Annotations = map[string]string{}
		}
		if err := w.Prepare(ctx, meta); err != nil {
			return nil, fmt.Errorf(
				"the Lease %s/%s was not written, because Prepare failed: %w", w.Namespace, w.Name, err,
			)
		}
		lease.Labels, lease.Annotations, lease.OwnerReferences = meta.Labels, meta.Annotations, meta.OwnerReferences
	}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:       &w.Identity,
		LeaseDurationSeconds: ptr.To(int32(w.Duration / time.Second)), //nolint:gosec // The duration is at most a day.
		RenewTime:            &metav1.MicroTime{Time: time.Now().Truncate(time.Microsecond)},
	}
	if w.Amend != nil {
		w.Amend(lease)
	}
	return lease, nil
}

// Leave deletes the Lease, unless another process has taken it over. It goes on for a few seconds after ctx has ended.
func (w *Writer) Leave(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if w.own == nil && len(w.unsettled) == 0 {
		return nil
	}
	const attempts = 3
	for range attempts {
		if w.lease == nil || len(w.unsettled) > 0 {
			if err = w.read(ctx, leaveTimeout/attempts); IsFinal(err) {
				return nil
			} else if err != nil {
				continue
			}
		}
		if w.lease != w.own {
			return nil
		}
		err = w.request(
			ctx, "delete", leaveTimeout/attempts,
			func(ctx context.Context) error { return w.Client.Delete(ctx, w.lease) },
		)
		if err == nil || leaseclient.IsLeaseMissing(err) {
			return nil
		}
		w.lease = nil
	}
	return err
}
