package tracker

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
)

// renewalInFlight is how long after a node's peers last heard it a renewal may arrive that it had sent before it died.
const renewalInFlight = 500 * time.Millisecond

// witness is what a node's witness has written, and what the controller has written to it.
type witness struct {
	// lease is nil if there is none, and report and the cells are then empty.
	lease  *coordinationv1.Lease
	report *peers.Report
	// cell is on the Lease. known is the one that the witness has last said that it knows, which may be the one before.
	cell, known peers.Cell
	// heard is when this replica saw the report arrive. onTime and stale are as in [peers.Testimony].
	heard         clock.Instant
	onTime, stale bool
	// lastReport outlasts the Lease. leftAt is when the witness stopped reporting, or zero.
	lastReport *peers.Report
	leftAt     clock.Instant
}

// PeerState is what a policy's status says of a node's peers.
type PeerState struct {
	// Obstacle is empty for a node that is in trouble, or has no witness.
	Obstacle peers.Obstacle
	// Lost lasts until the node is heard again, even if it leaves its cell.
	Lost, CutOff bool
}

// PeerState returns the node's state as it was last judged.
func (t *Tracker) PeerState(node string) (state PeerState) {
	if n := t.nodes[node]; n != nil {
		state = n.peerState
	}
	return state
}

// next decodes the Lease only if it has changed, and the cell only if that has.
func (w witness) next(seen Observation, now clock.Instant) witness {
	if lease := seen.WitnessLease; lease == nil {
		w.report, w.cell, w.known = nil, peers.Cell{}, peers.Cell{}
	} else if lease != w.lease {
		if w.lease == nil || w.lease.Annotations[peers.CellAnnotation] != lease.Annotations[peers.CellAnnotation] {
			w.cell = peers.ReadCell(lease)
		}
		w.report = peers.ReadReport(lease)
		if w.report == nil || w.report.Cell != w.known.Version || w.known.Version == "" {
			w.known = w.cell
		}
	}
	if w.report != nil {
		w.lastReport, w.leftAt = w.report, 0
	} else if w.leftAt == 0 {
		w.leftAt = now
	}
	w.lease, w.heard, w.stale = seen.WitnessLease, seen.WitnessHeard, !seen.Witness.Heard
	w.onTime = fence.Heartbeats{Witness: w.beat(seen.Witness)}.WitnessLeaseOnTime()
	return w
}

// beat adds the slowing. The node has chosen that number, so it is kept within what its cell and its Lease allow.
func (w witness) beat(seen fence.Beat) fence.Beat {
	if w.report != nil {
		seen.Slowed = min(max(w.report.Slowed.Duration, 0), w.known.SlowInterval, seen.Duration/fence.WitnessBeats)
	}
	return seen
}

func (w witness) sightings() []peers.Sighting {
	if w.report == nil {
		return nil
	}
	return w.report.Peers
}

// saysTheSameAs reports whether the verdicts on the witness's peers can stay as they are.
func (w witness) saysTheSameAs(before witness) bool {
	same := func(a, b peers.Sighting) bool {
		return a.Node == b.Node && a.State == b.State && a.KubeletBlocked == b.KubeletBlocked && a.Silence == b.Silence
	}
	return w.onTime == before.onTime && w.stale == before.stale &&
		slices.EqualFunc(w.sightings(), before.sightings(), same)
}

// noteReportsOf has the nodes judged again that the witness reports on, once the present change is complete.
func (t *Tracker) noteReportsOf(w witness) {
	for _, sighting := range w.sightings() {
		if n := t.nodes[sighting.Node]; n != nil {
			t.reportedOn.Insert(n)
		}
	}
}

func (t *Tracker) testimonyOf(node string) peers.Testimony {
	n := t.nodes[node]
	if n == nil || t.Blind() {
		return peers.Testimony{}
	}
	w := &n.witness
	age := max(0, t.sight.Proven.Sub(max(w.heard, t.sight.Since)))
	return peers.Testimony{Report: w.report, Age: age, OnTime: w.onTime, Stale: w.stale}
}

// peersOf returns what the node's peers show.
//
// A node is judged by a cell from its own Lease, which no other node can write.
func (t *Tracker) peersOf(n *trackedNode, seen Observation, boot boot, now clock.Instant) fence.Peers {
	if len(n.witness.known.Members) == 0 {
		return fence.Peers{}
	}
	v := peers.Judge(n.witness.known, n.Node.Name, t.testimonyOf)
	shown := fence.Peers{
		Suspect: v.Suspect, Watched: v.Watched, Settling: v.Settling, WitnessSilence: v.WitnessVouched,
		CutOff: v.CutOff, Reported: v.Reported, Unheard: v.Unheard,
	}
	// lastSign is when the node last wrote anything but its witness's Lease.
	lastSign := max(seen.KubeletHeard, boot.reported)
	shown.WitnessOutlived = len(v.WitnessLostBy) > 0 &&
		lastSign > t.lastHeardBy(v.WitnessLostBy...).Add(fence.OverdueToPeers)
	if seen.KubeletHeard == 0 {
		lastSign = max(lastSign, t.sight.Since) // The kubelet may have renewed just before this replica began to see.
	}
	if v.Lost && lastSign <= t.lastHeardBy(v.LostBy...).Add(renewalInFlight) {
		shown.Loss = &fence.Loss{Reported: v.Vouched}
		for _, accuser := range v.LostBy {
			shown.Loss.By = append(
				shown.Loss.By,
				fence.LostBy{Peer: accuser.Node, Ago: now.Sub(t.lastHeardBy(accuser))},
			)
		}
	}
	return shown
}

// lastHeardBy returns when any of these peers last heard the node, on this replica's clock.
func (t *Tracker) lastHeardBy(accusers ...peers.Accuser) (last clock.Instant) {
	for _, accuser := range accusers {
		last = max(last, t.nodes[accuser.Node].witness.heard.Add(-accuser.Silence))
	}
	return last
}

func (t *Tracker) peerStateOf(n *trackedNode) PeerState {
	if t.Blind() {
		return PeerState{Obstacle: n.peerState.Obstacle, Lost: n.peerState.Lost}
	}
	if n.Peers.Loss != nil {
		n.lostAt = n.witness.heard
	}
	state := PeerState{CutOff: n.Peers.CutOff && n.Silent()}
	stillLost := n.peerState.Lost && n.lostAt == n.witness.heard && !n.Alive() && !n.Peers.CutOff
	state.Lost = n.Peers.Loss != nil || stillLost
	if n.HasWitness() && !n.Troubled() && !n.Peers.Suspect {
		state.Obstacle = peers.ObstacleTo(n.witness.cell, n.Node.Name, t.testimonyOf)
	}
	return state
}
