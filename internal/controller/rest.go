package controller

import (
	"context"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// Once it is stored, the status of a large device rests for restFactor times as long as the write took, up to
// longestRest. Such a status is costly for the API server, and changes most often when that is already struggling.
// A policy's status never rests, because `tenure fence check` counts on it to follow those of the devices closely.
const largeDevice, restFactor, longestRest = 100, 4, 5 * time.Second

// writeUnlessResting stores the next status. If that has to wait, it returns for how long.
func (r deviceReconciler) writeUnlessResting(
	ctx context.Context, stored, next *v1alpha1.FenceDevice,
) (time.Duration, error) {
	began, uid := time.Now(), stored.UID
	if until, rests := r.restsUntil.Load(uid); rests && !withdrawsTrust(stored.Status, next.Status) {
		return max(until.(time.Time).Sub(began), shortestWait), nil
	}
	large := len(next.Status.Nodes) >= largeDevice
	err := r.writeStatus(ctx, next, stored.Status.Conditions, next.Status.Conditions)
	if large && err == nil {
		rest := min(restFactor*time.Since(began), longestRest)
		until := time.Now().Add(rest)
		r.restsUntil.Store(uid, until)
		time.AfterFunc(rest, func() { r.restsUntil.CompareAndDelete(uid, until) })
	}
	return 0, err
}

// withdrawsTrust reports whether an outlet is no longer trusted, or no longer verified. That must be stored without
// delay, because the next leader goes by the stored status.
func withdrawsTrust(stored, next v1alpha1.FenceDeviceStatus) bool {
	for node, was := range stored.Nodes {
		if is := next.Nodes[node]; was.Trusted && !is.Trusted || was.Verified != "" && is.Verified != was.Verified {
			return true
		}
	}
	return false
}
