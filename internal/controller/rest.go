package controller

import (
	"context"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// Once it is stored, the status of a large device rests for restFactor times as long as the write took, up to
// longestRest. Such a status is costly for the API server, and changes most often when that is already struggling.
const largeDevice, restFactor, longestRest = 100, 4, 5 * time.Second

// writeUnlessResting stores the next status. If that has to wait, it returns for how long.
func (r deviceReconciler) writeUnlessResting(
	ctx context.Context, memory *deviceMemory, stored, next *v1alpha1.FenceDevice,
) (time.Duration, error) {
	began := time.Now()
	if left := memory.restsUntil.Sub(began); left > 0 && !withdrawsTrust(stored.Status, next.Status) {
		return left, nil
	}
	large := len(next.Status.Nodes) >= largeDevice
	err := r.writeStatus(ctx, next, stored.Status.Conditions, next.Status.Conditions)
	if large && err == nil {
		memory.restsUntil = time.Now().Add(min(restFactor*time.Since(began), longestRest))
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
