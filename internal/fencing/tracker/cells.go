package tracker

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

const (
	// keptInCell is how long a witness keeps its place after it has left or fallen silent, as in a rolling update.
	keptInCell = time.Minute
	// usualKubeletPort is for a Node whose status gives none.
	usualKubeletPort = 10250
)

// Witnesses returns the nodes that belong in a cell, in no order.
func (t *Tracker) Witnesses(now clock.Instant) (witnesses []cells.Witness) {
	for name, n := range t.nodes {
		w, milestones := &n.witness, fence.Milestones(n.Policies)
		if w.lastReport == nil || !peers.IsReachable(w.lastReport.Address) ||
			n.isLongGone(slices.Max(milestones), now) {
			continue
		}
		witnesses = append(witnesses, cells.Witness{
			Member: peers.Member{
				Node: name, Witness: w.lastReport.Address, Key: w.lastReport.Key, Milestones: milestones,
				Kubelet: kubeletAddress(n.Node, w.lastReport.Address.Addr()),
			},
			Domain:    n.domain(),
			Assigned:  w.cell,
			Listening: w.report != nil && w.onTime && !w.stale && n.Peers.Loss == nil,
		})
	}
	return witnesses
}

// isLongGone reports whether the node's place is of no more use. While a dead node stays in its cell, no other member
// can be lost. One that is known to be off leaves as soon as its own Leases show its silence.
func (n *trackedNode) isLongGone(lastMilestone time.Duration, now clock.Instant) bool {
	switch w := &n.witness; {
	case w.report == nil:
		return now.Sub(w.leftAt) >= keptInCell
	case w.onTime || n.Peers.CutOff:
		return false
	}
	withoutPeers := n.Member
	withoutPeers.Peers = fence.Peers{}
	return withoutPeers.KnownOff() || n.Witness.Silence >= keptInCell+lastMilestone
}

// sameMember reports whether the cells can stay as they are.
func (w witness) sameMember(before witness) bool {
	if w.report == nil || before.report == nil {
		return w.report == before.report
	}
	return w.report.Key == before.report.Key && w.report.Address == before.report.Address &&
		w.cell.Version == before.cell.Version && w.onTime == before.onTime && w.stale == before.stale
}

// kubeletAddress prefers an internal address of the witness's own family. It is the zero value if the Node has no
// address, and the node is then never lost.
func kubeletAddress(node *corev1.Node, witness netip.Addr) (best netip.AddrPort) {
	reported := node.Status.DaemonEndpoints.KubeletEndpoint.Port
	port := uint16(cmp.Or(reported, usualKubeletPort)) //nolint:gosec // It is a port.
	bestRank := -1
	for _, address := range node.Status.Addresses {
		ip, _ := netip.ParseAddr(address.Address) // A host name gives the zero address, which is not reachable.
		rank := 0
		if ip.Is4() == witness.Is4() {
			rank += 2
		}
		if address.Type == corev1.NodeInternalIP {
			rank++
		}
		if candidate := netip.AddrPortFrom(ip, port); peers.IsReachable(candidate) && rank > bestRank {
			best, bestRank = candidate, rank
		}
	}
	return best
}

// WishFor returns what the node's feeder should do. A device is armed only where a fence could use it.
func (t *Tracker) WishFor(node string) (wish watchdog.Wish) {
	if n := t.nodes[node]; n != nil {
		wish.Arm, wish.AllowSoftware = n.WantsWatchdog()
		wish.Domain = n.domain()
	}
	return wish
}

// domain is the failure domain that the node's policy names, or else its zone.
func (n *trackedNode) domain() string {
	for _, policy := range n.Policies {
		if id, labelled := domainOf(n.Node, policy.Spec.FailureDomain); labelled {
			return id.name
		}
	}
	return n.Node.Labels[corev1.LabelTopologyZone]
}
