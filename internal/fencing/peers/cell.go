package peers

import (
	"encoding/json"
	"net/netip"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

// CellAnnotation has a witness's Cell, as JSON. The controller sets it on the witness's Lease, and admission keeps the
// witness from changing it. The witness finds it at its next heartbeat, and so needs no watch.
const CellAnnotation = "tenure.dev/cell"

// LargestCell is the most members that a cell has.
const LargestCell = 7

// Cell is a group of witnesses that watch each other.
type Cell struct {
	// Version changes whenever anything else does.
	Version string   `json:"version"`
	Members []Member `json:"members"`
	// SlowInterval is the time between the heartbeats of a witness that its peers answer. It is zero in a small
	// cluster, where witnesses keep their own interval.
	SlowInterval time.Duration `json:"slowInterval,omitempty"`
}

// Member is one node of a cell.
type Member struct {
	Node    string         `json:"node"`
	Witness netip.AddrPort `json:"witness"`
	Kubelet netip.AddrPort `json:"kubelet,omitzero"`
	// Key is from the Report on the member's Lease.
	Key Key `json:"key"`
	// Milestones are the lengths of silence that the node's policy acts on. Its peers report again when they reach each,
	// because the controller counts only the silence that they have vouched for.
	Milestones []time.Duration `json:"milestones,omitempty"`
}

// IsReachable reports whether a peer can be told to send to the address.
func IsReachable(address netip.AddrPort) bool {
	ip := address.Addr()
	return address.Port() != 0 && (ip.IsGlobalUnicast() || ip.IsLoopback()) && ip.Zone() == ""
}

// Text returns the value of [CellAnnotation].
func (c Cell) Text() string {
	text, _ := json.Marshal(c) // Strings, numbers and addresses always encode.
	return string(text)
}

// ReadCell returns the cell on a witness's Lease. It is the zero Cell if there is none that can be used.
func ReadCell(lease *coordinationv1.Lease) (cell Cell) {
	text := lease.Annotations[CellAnnotation]
	if len(text) > longestAnnotation || json.Unmarshal([]byte(text), &cell) != nil || len(cell.Members) > LargestCell ||
		cell.SlowInterval > time.Minute {
		return Cell{}
	}
	return cell
}

// isMost reports whether so many are more than half of a member's peers.
func (c Cell) isMost(count int) bool { return count > 0 && 2*count > len(c.Members)-1 }
