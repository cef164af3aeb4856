package fence

import (
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// Whatever has stalled the controller's connection may have frozen the node's too, as when a load balancer fails over.
// The node's silence goes on counting through a stall, so it shows little until the node has had time to reconnect.

// timeToReconnect is not the long silence of a node without a witness. Stalls that are a minute apart would then hold
// its fence for ever.
func (v *view) timeToReconnect() time.Duration {
	return max(v.kubeletDue(), v.policy().WitnessSilentFor.Duration)
}

// stalledWithin returns the brake's message if the last stall is less than so long ago.
func (v *view) stalledWithin(needed time.Duration) string {
	if v.SinceStall == nil || v.reached(*v.SinceStall, needed) {
		return ""
	}
	return "the controller's connection to the API server has stalled, so the node is given time to reconnect too"
}

// stallMayExplainEvidence also holds for a level that reads off. Until its outlets are verified, only the node's silence
// shows that they are its own.
func (c *checkpoint) stallMayExplainEvidence() string {
	switch e := c.evidence; {
	case e == nil || e.offLevel.verified():
		return ""
	case e.offLevel != nil:
		return c.stalledWithin(c.timeToReconnect())
	default:
		return c.stalledWithin(min(e.took, c.timeToReconnect()))
	}
}

// stallMayExplainSilence is for a node that was alive when its outlets were switched off or found off.
func (c *checkpoint) stallMayExplainSilence() string {
	fence := c.status.Fence
	if fence == nil || fence.Method != v1alpha1.FenceSwitched && fence.Method != v1alpha1.FenceFoundOff {
		return ""
	}
	if level, _ := c.lookUp(fence.Outlets); c.openedForSilence() || level.verified() {
		return ""
	}
	return c.stalledWithin(c.timeToReconnect())
}
