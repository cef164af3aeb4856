package tracker

import (
	"container/heap"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/silence"
)

// Sight is the heartbeat monitor's proof that its view is live.
type Sight = silence.Sight

// Observation is what the heartbeat monitor knows of one node.
type Observation struct {
	Kubelet, Witness fence.Beat
	// KubeletHeard and WitnessHeard are when the last heartbeat of each kind was seen, or zero.
	KubeletHeard, WitnessHeard clock.Instant
	// WitnessLease is nil if there is none.
	WitnessLease *coordinationv1.Lease
}

func (o Observation) heard() clock.Instant { return max(o.KubeletHeard, o.WitnessHeard) }

// Observe puts the monitor's verdicts on a node's two Leases together. A Lease that is missing has the zero verdict.
func Observe(kubelet, witness silence.Verdict) Observation {
	beat := func(v silence.Verdict) fence.Beat {
		if v.Lease == nil {
			return fence.Beat{}
		}
		b := beatOf(v.Lease)
		b.Silence, b.Heard, b.NeverHeard = v.Silence, v.State == silence.Alive, v.Heard == 0
		return b
	}
	return Observation{
		Kubelet: beat(kubelet), Witness: beat(witness), KubeletHeard: kubelet.Heard, WitnessHeard: witness.Heard,
		WitnessLease: witness.Lease,
	}
}

func beatOf(lease *coordinationv1.Lease) fence.Beat {
	if lease.Spec.RenewTime == nil {
		return fence.Beat{}
	}
	return fence.Beat{Renewed: lease.Spec.RenewTime.Time, Duration: leasekind.Duration(lease), Heard: true}
}

// Leases are a node's heartbeats as they were just read from the API server. A Lease that is missing is left empty.
type Leases struct{ Kubelet, Witness coordinationv1.Lease }

// correct keeps the proof of silence only for a Lease that still is as the monitor saw it. A renewal of either Lease voids
// what the node's peers have reported of its silence.
func (l *Leases) correct(h fence.Heartbeats) fence.Heartbeats {
	if read := beatOf(&l.Kubelet); !read.Renewed.Equal(h.Kubelet.Renewed) {
		h.Kubelet, h.Peers.Loss = read, nil
	}
	if read := beatOf(&l.Witness); !read.Renewed.Equal(h.Witness.Renewed) {
		h.Witness, h.Peers.Loss, h.Peers.WitnessSilence = read, nil, 0
	}
	return h
}

func (t *Tracker) heartbeats(n *trackedNode, seen Observation, boot boot, now clock.Instant) fence.Heartbeats {
	return fence.Heartbeats{
		Blind: t.Blind(), Kubelet: seen.Kubelet, Witness: n.witness.beat(seen.Witness),
		Peers: t.peersOf(n, seen, boot, now),
	}
}

// Blind reports whether the monitor has no proof that it sees the heartbeats.
func (t *Tracker) Blind() bool { return t.sight.Since == 0 }

// Reconnected takes in that the monitor has given up a stalled connection. Whatever froze it may have frozen those of the
// nodes too, which are not all suspect yet. So a fence gives them time to reconnect.
func (t *Tracker) Reconnected(now clock.Instant) { t.reconnected, t.news.Brakes = now, true }

// Heard returns when the node's last heartbeat of either kind was seen, or zero.
func (t *Tracker) Heard(node string) clock.Instant { return t.observe(node).heard() }

// Advance takes in the monitor's progress: its sight, and the nodes whose Leases have changed since the last call.
// It must be called before anything is read from the tracker, because a monitor can go blind without any event.
func (t *Tracker) Advance(sight Sight, changed []string, now clock.Instant) {
	sightChanged := sight.Since != t.sight.Since
	wasSeeing := !t.Blind()
	t.sight = sight
	if sightChanged {
		for _, n := range t.nodes {
			if wasSeeing {
				// The monitor may have lost and regained its sight between two calls. That gap is no interval either.
				n.cadence = n.cadence.Next(fence.Heartbeats{Blind: true, Kubelet: n.Kubelet})
			}
			t.update(n, now)
		}
	}
	for _, name := range changed {
		if n := t.nodes[name]; n != nil {
			t.update(n, now)
		}
	}
	for len(t.deadlines) > 0 && t.deadlines[0].deadline.at <= sight.Proven {
		t.update(t.deadlines[0], now)
	}
	t.settle(now)
}

// ProofWanted is the next time for which the monitor should prove its sight, because some node's silence may then change
// how it is counted.
func (t *Tracker) ProofWanted() clock.Instant {
	if len(t.deadlines) == 0 {
		return clock.Never
	}
	return t.deadlines[0].deadline.at
}

// scheduleLook notes when more silence could change how the node is counted. The time is on the clock of
// [Sight.Proven], since silence grows only as that does.
func (t *Tracker) scheduleLook(n *trackedNode) {
	at := clock.Never
	if after, changes := n.NextChange(); changes && !n.Blind {
		at = t.sight.Proven.Add(after)
	}
	t.deadlines.set(n, at)
}

// deadline is a node's place among the deadlines.
type deadline struct {
	at     clock.Instant
	queued bool
	index  int
}

// deadlines is a heap of the nodes that have one, with the earliest first.
type deadlines []*trackedNode

func (d *deadlines) set(n *trackedNode, at clock.Instant) {
	if n.deadline.queued {
		heap.Remove(d, n.deadline.index)
	}
	if n.deadline.at, n.deadline.queued = at, at != clock.Never; n.deadline.queued {
		heap.Push(d, n)
	}
}

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].deadline.at < d[j].deadline.at }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].deadline.index, d[j].deadline.index = i, j
}

func (d *deadlines) Push(item any) {
	n := item.(*trackedNode)
	n.deadline.index, *d = len(*d), append(*d, n)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	n := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return n
}
