package election

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenure/tenure/internal/lease/candidate"
)

const rivalName = "client-go"

// rivalWorksFor is how long client-go can work after its last renewal.
var rivalWorksFor = usual.retryPeriod + 2*usual.renewDeadline

// rival is a model of client-go. It polls, sees changes only to the second, works on long after its last renewal, and
// releases without waiting for its work.
type rival struct {
	link
	identity string
	leading  bool
	// renewed is when its last acknowledged write was sent.
	renewed, worksUntil time.Duration

	observed   sighting
	observedAt time.Duration
}

// sighting is as much of a record as client-go compares.
type sighting struct {
	holder            string
	acquired, renewed int64
	transitions       int32
}

func (w *world) startRival() {
	w.rival = &rival{link: link{world: w}, identity: rivalName}
	w.After(w.Between(0, 30*time.Millisecond), w.rival.poll)
}

func (r *rival) poll() {
	if r.leading && r.Now > r.renewed+usual.retryPeriod+usual.renewDeadline {
		r.restart()
	}
	identity, period := r.identity, usual.retryPeriod
	r.carry(func() {
		lease, _ := r.serve(nil, candidate.Get, nil)
		r.carry(func() {
			if r.identity == identity && r.Now >= r.worksUntil || r.leading {
				r.consider(lease)
			}
		})
	})
	if !r.leading {
		period += r.Between(0, usual.retryPeriod*12/10)
	}
	r.After(period, r.poll)
}

// restart stands for an exit, and a new process that starts once the old one's work is over.
func (r *rival) restart() { r.leading, r.identity, r.observed = false, r.identity+"'", sighting{} }

func (r *rival) consider(lease *coordinationv1.Lease) {
	verb, next := candidate.Create, &coordinationv1.Lease{}
	if lease != nil {
		seen := sighting{
			ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.AcquireTime.Unix(), lease.Spec.RenewTime.Unix(),
			ptr.Deref(lease.Spec.LeaseTransitions, 0),
		}
		if seen != r.observed {
			r.observed, r.observedAt = seen, r.Now
		}
		duration := time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
		if seen.holder != "" && seen.holder != r.identity && r.Now < r.observedAt+duration {
			return
		}
		verb, next = candidate.Update, lease.DeepCopy()
	}
	sent, identity := r.Now, r.identity
	r.signAsRival(next, identity, int32(usual.leaseDuration.Seconds()))
	r.carry(func() {
		if _, result := r.serve(nil, verb, next); result != candidate.OK {
			return
		}
		r.carry(func() {
			// A reply that takes this long has timed out.
			if r.identity != identity || r.Now-sent > usual.renewDeadline || sent < r.renewed {
				return
			}
			if !r.leading {
				r.checkOverlap(rivalName)
			}
			r.leading, r.renewed, r.worksUntil = true, sent, sent+rivalWorksFor
		})
	})
}

// signAsRival writes the spec as client-go does.
func (w *world) signAsRival(lease *coordinationv1.Lease, holder string, seconds int32) {
	now := &metav1.MicroTime{Time: time.Unix(1e9, int64(w.Now)).Truncate(time.Microsecond)}
	if ptr.Deref(lease.Spec.HolderIdentity, "") != holder || lease.Spec.AcquireTime == nil {
		lease.Spec.AcquireTime = now
	}
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = &holder, &seconds, now
}

func (r *rival) stop() {
	stored := r.store.lease
	if !r.leading || *stored.Spec.HolderIdentity != r.identity {
		return
	}
	released := stored.DeepCopy()
	r.signAsRival(released, "", 1)
	r.write(nil, released)
	r.worksUntil = r.Now + usual.retryPeriod*9/10
	r.restart()
}
