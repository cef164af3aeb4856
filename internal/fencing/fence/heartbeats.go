package fence

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// WitnessBeats is how many of a witness's intervals make up the duration on its Lease.
const WitnessBeats = 5

// Heartbeats are a node's two heartbeats. Their methods compare silence only with the thresholds in
// [Heartbeats.NextChange], so a new threshold must be added there too.
type Heartbeats struct {
	// Blind says that the controller has no proof that it would see a renewal.
	Blind            bool
	Kubelet, Witness Beat
	Peers            Peers
}

// Beat is one heartbeat. The zero value means that there is no Lease.
type Beat struct {
	// Renewed is by the node's clock, so it is meant to be compared with other readings of that clock.
	Renewed time.Time
	// Duration is the duration that is written on the Lease.
	Duration time.Duration
	// Silence is how long the Lease is proven to have gone without a renewal, on the controller's clock.
	Silence time.Duration
	// Heard says that the controller has seen a renewal since it was last blind.
	Heard bool
	// Interval is the time between a kubelet's renewals, as its [Cadence] has seen it, or zero.
	Interval time.Duration
	// Slowed is how much longer than its own interval a witness may wait, because its peers answer it.
	Slowed time.Duration
	// NeverHeard says that this controller has only listed the Lease, and has seen no write to it.
	NeverHeard bool
}

func (b Beat) exists() bool { return !b.Renewed.IsZero() }

func (h Heartbeats) kubeletDuration() time.Duration {
	return cmp.Or(h.Kubelet.Duration, 40*time.Second)
}

// kubeletDue is the silence after which the kubelet has missed a renewal: its interval, its 4 % of jitter, and time
// for the request. The interval is a quarter of the Lease's duration, unless a longer one was seen. That happens
// because older kubelets leave the duration as it was when they made the Lease.
func (h Heartbeats) kubeletDue() time.Duration {
	after := func(interval time.Duration) time.Duration { return interval*104/100 + 600*time.Millisecond }
	if due := after(h.kubeletDuration() / 4); h.Kubelet.Interval <= due {
		return due
	}
	return after(h.Kubelet.Interval)
}

// witnessDue is the silence after which the witness is overdue: its next heartbeat is late by one of its own intervals.
// The duration of its Lease includes any slowing.
func (h Heartbeats) witnessDue() time.Duration {
	return 2*cmp.Or(h.Witness.Duration, 10*time.Second)/WitnessBeats - h.Witness.Slowed
}

func (h Heartbeats) kubeletMissed() bool {
	return h.Kubelet.exists() && h.Kubelet.Silence >= h.kubeletDue()
}

// kubeletStopped reports whether the kubelet has missed a renewal, or is on a node that is lost.
func (h Heartbeats) kubeletStopped() bool { return h.kubeletMissed() || h.Kubelet.exists() && h.lost() }

// HasWitness reports whether the node has a witness whose silence means something. A witness that shut down cleanly,
// or that stopped while the kubelet kept renewing, is ignored.
func (h Heartbeats) HasWitness() bool {
	// How much longer the kubelet has lived is measured on two clocks. The node's clock still works after the controller
	// has restarted, and the controller's clock still works after the node's was set back.
	kubeletsLead := max(h.Kubelet.Renewed.Sub(h.Witness.Renewed), h.Witness.Silence-h.Kubelet.Silence)
	return h.Witness.exists() && kubeletsLead <= h.witnessDue() && (h.Witness.Slowed == 0 || !h.Peers.WitnessOutlived)
}

// witnessOnTime reports whether there is a witness that has not been proven overdue, even if it was never heard.
func (h Heartbeats) witnessOnTime() bool {
	return h.WitnessLeaseOnTime() && !h.lost() && min(h.reportedSilence(), h.Witness.Silence) < OverdueToPeers
}

// WitnessLeaseOnTime is like witnessOnTime, but goes by the witness's Lease alone.
func (h Heartbeats) WitnessLeaseOnTime() bool {
	return h.Witness.exists() && h.Witness.Silence < h.witnessDue()
}

// reportedSilence is the silence of a witness that has slowed down, as its peers have timed it. Any other witness is timed
// by its own Lease alone.
func (h Heartbeats) reportedSilence() time.Duration {
	if h.Witness.Slowed == 0 {
		return 0
	}
	return h.Peers.WitnessSilence
}

// witnessBeating reports whether the witness has been heard, and is not overdue.
func (h Heartbeats) witnessBeating() bool { return h.Witness.Heard && h.witnessOnTime() }

// Overdue reports whether the node's fastest heartbeat is overdue.
func (h Heartbeats) Overdue() bool {
	return (h.HasWitness() || h.kubeletMissed()) && !h.witnessOnTime()
}

// Troubled reports whether either heartbeat is overdue, or the node is about to be lost, so that it needs looking at.
func (h Heartbeats) Troubled() bool { return h.kubeletStopped() || h.Overdue() || h.Peers.Settling > 0 }

// Alive reports whether the kubelet has been heard, and neither heartbeat is overdue.
func (h Heartbeats) Alive() bool { return h.Kubelet.Heard && !h.Troubled() }

// beating reports whether at least one heartbeat has been heard, and is not overdue.
func (h Heartbeats) beating() bool {
	return h.Kubelet.Heard && !h.kubeletStopped() || h.witnessBeating()
}

// quiet reports whether every heartbeat that the node has is overdue, or the node is lost.
func (h Heartbeats) quiet() bool {
	return !h.Blind && (!h.Kubelet.exists() || h.kubeletStopped()) && !h.witnessOnTime()
}

// Silent reports whether the API server hears nothing from the node.
func (h Heartbeats) Silent() bool { return h.quiet() }

// mayRenewSlowly reports whether the kubelet's silence could still be its normal interval. A kubelet that was never
// seen to renew gets the whole duration of its Lease.
func (h Heartbeats) mayRenewSlowly() bool {
	return h.Kubelet.NeverHeard && h.Kubelet.Silence < h.kubeletDuration()
}

// surelyQuiet is like quiet, and also rules out a slow kubelet and a short stall. It is for a node that was alive until
// its power was cut.
func (h Heartbeats) surelyQuiet() bool {
	return h.quiet() && !h.mayRenewSlowly() && (!h.Kubelet.exists() || h.kubeletMissed())
}

// NextChange returns how much longer the node must stay silent before any verdict on its heartbeats can change.
// It returns false if more silence changes nothing.
func (h Heartbeats) NextChange() (after time.Duration, changes bool) {
	remaining := append(make([]time.Duration, 0, 6), h.Peers.Settling)
	if h.Kubelet.exists() {
		remaining = append(remaining, h.kubeletDue()-h.Kubelet.Silence, h.kubeletDuration()-h.Kubelet.Silence)
	}
	if h.Witness.exists() {
		remaining = append(remaining, h.witnessDue()-h.Witness.Silence, h.Witness.Duration-h.Witness.Silence)
	}
	if h.reportedSilence() > 0 {
		remaining = append(remaining, OverdueToPeers-h.Witness.Silence)
	}
	remaining = slices.DeleteFunc(remaining, func(d time.Duration) bool { return d <= 0 })
	if len(remaining) == 0 {
		return 0, false
	}
	return slices.Min(remaining), true
}

// snapshot returns the last renewals in the form that a record stores.
func (h Heartbeats) snapshot() v1alpha1.Heartbeats {
	of := func(b Beat) *metav1.MicroTime {
		if !b.exists() {
			return nil
		}
		return &metav1.MicroTime{Time: b.Renewed}
	}
	return v1alpha1.Heartbeats{Kubelet: of(h.Kubelet), Witness: of(h.Witness)}
}

// renewedSince counts any other time as a renewal, even an earlier one, because a node's clock may be set back.
func (b Beat) renewedSince(last *metav1.MicroTime) bool {
	return b.exists() && (last == nil || !b.Renewed.Equal(last.Time))
}

// heardSince reports whether either Lease has been renewed since the snapshot.
func (h Heartbeats) heardSince(last v1alpha1.Heartbeats) bool {
	return h.Kubelet.renewedSince(last.Kubelet) || h.Witness.renewedSince(last.Witness)
}

// Is reports whether the heartbeats are exactly as in the snapshot. A witness that has deleted its Lease since counts
// as a change, because only a live node can do that.
func (h Heartbeats) Is(last v1alpha1.Heartbeats) bool {
	return !h.heardSince(last) && h.Witness.exists() == (last.Witness != nil)
}
