package fence_test

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/test/sim/mesh"
)

// startPeers replaces the witnesses by ones that run the real protocol. They are in a cell after about five seconds.
func (w *world) startPeers(slowInterval time.Duration) {
	w.mesh = &mesh.Mesh{SlowInterval: slowInterval}
	for _, n := range w.nodes {
		if !n.witness.stopped {
			address := netip.MustParseAddr(n.Status.Addresses[0].Address)
			n.peer, n.involved = &mesh.Witness{Node: n.Name, Address: address, Interval: n.witness.every}, true
			w.mesh.Witnesses = append(w.mesh.Witnesses, n.peer)
		}
	}
}

// runPeers is one tick of the witnesses, and of the controller's work on their cells.
func (w *world) runPeers() {
	if w.mesh == nil {
		return
	}
	for _, n := range w.nodes {
		if p := n.peer; p != nil {
			p.Runs, p.Online = n.running && !n.witness.stopped, !n.cutOff
			p.Reachable = n.powered && n.bootsAt.IsZero() && !n.unreachable
			p.Boot, p.Clock = strconv.Itoa(n.boots), w.now
		}
	}
	w.mesh.Step(instant(w.now))
	w.copyWitnessLeases()
	if w.trackHeartbeats(); !w.blind {
		for _, assignment := range w.planner.Plan(w.tracker.Witnesses(instant(w.now))) {
			w.mesh.Assign(assignment)
		}
		w.copyWitnessLeases()
	}
}

func (w *world) copyWitnessLeases() {
	for _, n := range w.nodes {
		if n.peer != nil && n.peer.Lease != nil {
			lease := n.peer.Lease
			n.witnessLease, n.witness.renewed, n.witness.duration = lease, lease.Spec.RenewTime.Time, leasekind.Duration(
				lease,
			)
		}
	}
}

func (e event) startLargeCluster() { e.startPeers(cells.SlowInterval) }

func (e event) sayPeers() {
	state := e.tracker.PeerState(e.n.Name)
	e.say(e.n, "lost=%v, cut off=%v, obstacle=%.40q", state.Lost, state.CutOff, state.Obstacle)
}
