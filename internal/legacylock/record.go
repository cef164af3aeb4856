// Package legacylock knows the locks that client-go once kept on Endpoints and ConfigMaps, and the safe way off them.
package legacylock

import (
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Annotation holds the lock, as JSON.
const Annotation = "control-plane.alpha.kubernetes.io/leader"

// Kinds maps each resource that can hold a lock to its kind.
var Kinds = map[string]string{"endpoints": "Endpoints", "configmaps": "ConfigMap"}

// record's times keep their microseconds, which the stamp needs. Old clients read them all the same.
type record struct {
	Holder      string     `json:"holderIdentity"`
	Seconds     int32      `json:"leaseDurationSeconds"`
	AcquireTime *time.Time `json:"acquireTime"`
	RenewTime   *time.Time `json:"renewTime"`
	Transitions int32      `json:"leaderTransitions"`
}

// AsLease presents the lock on an object as a Lease, so that the same rules apply to it. An object without one is vacant.
func AsLease(object metav1.ObjectMeta) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion, Annotations: object.Annotations,
	}}
	text, locked := object.Annotations[Annotation]
	if !locked {
		return lease, nil
	}
	var r record
	err := json.Unmarshal([]byte(text), &r)
	if err == nil {
		_, err = r.encode() // A time at the very edge of the calendar could not be written back.
	}
	if err != nil {
		return nil, fmt.Errorf("its annotation %s is not a JSON leader record, so nobody can tell who leads: %w", Annotation, err)
	}
	micro := func(t *time.Time) *metav1.MicroTime {
		if t == nil {
			return nil
		}
		return &metav1.MicroTime{Time: *t}
	}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &r.Holder, LeaseDurationSeconds: &r.Seconds, LeaseTransitions: &r.Transitions,
		AcquireTime: micro(r.AcquireTime), RenewTime: micro(r.RenewTime),
	}
	return lease, nil
}

func (r record) encode() ([]byte, error) {
	for _, t := range []**time.Time{&r.AcquireTime, &r.RenewTime} {
		if *t != nil {
			*t = new((*t).UTC())
		}
	}
	return json.Marshal(r)
}

// Encode returns the annotation's value for a Lease's spec.
func Encode(spec coordinationv1.LeaseSpec) string {
	plain := func(t *metav1.MicroTime) *time.Time {
		if t == nil {
			return nil
		}
		return &t.Time
	}
	text, _ := record{ // The times are of today, or were checked when they were read.
		ptr.Deref(spec.HolderIdentity, ""), ptr.Deref(spec.LeaseDurationSeconds, 0), plain(spec.AcquireTime), plain(spec.RenewTime), ptr.Deref(spec.LeaseTransitions, 0),
	}.encode()
	return string(text)
}
