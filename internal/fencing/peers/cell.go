package peers

import (
	"net/netip"
	"time"
)

// Cell is a group of witnesses that watch each other.
type Cell struct {
	// Version changes whenever anything else does.
	Version string
	Members []Member
	// SlowInterval is the time between the heartbeats of a witness that its peers answer. It is zero in a small
	// cluster, where witnesses keep their own interval.
	SlowInterval time.Duration
}

// Member is one node of a cell.
type Member struct {
	Node             string
	Witness, Kubelet netip.AddrPort
	// Key is from the Report on the member's Lease.
	Key Key
	// Milestones are the lengths of silence that the node's policy acts on. Its peers report again when they reach each,
	// because the controller counts only the silence that they have vouched for.
	Milestones []time.Duration
}

// isMost reports whether so many are more than half of a member's peers.
func (c Cell) isMost(count int) bool { return count > 0 && 2*count > len(c.Members)-1 }
