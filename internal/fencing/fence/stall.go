package fence

import "time"

// Whatever has stalled the controller's connection may have frozen the node's too, as when a load balancer fails over.
// The node's silence goes on counting through a stall, so it shows little until the node has had time to reconnect.

// hadTimeToReconnect reports whether the last stall, if there was one, is at least so long ago.
func (v *view) hadTimeToReconnect(needed time.Duration) bool {
	return v.SinceStall == nil || v.reached(*v.SinceStall, needed)
}

// outlastsStall reports whether the last stall cannot explain the evidence. The wait is one renewal of the kubelet at
// most, or stalls that are a minute apart would hold the fence of a node without a witness for ever.
func (v *view) outlastsStall(e *evidence) bool {
	if e.offLevel == nil {
		return v.hadTimeToReconnect(min(e.took, v.kubeletDue()))
	}
	// Only the node's silence shows that an outlet which is not verified is its own.
	return e.offLevel.all(func(o Outlet) bool { return o.Verified }) || v.hadTimeToReconnect(v.kubeletDue())
}
