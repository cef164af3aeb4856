package peers

import (
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotation has a witness's Report, as JSON.
const Annotation = "tenure.dev/peers"

// longestAnnotation bounds what is decoded, since a node chooses the text. A full cell needs under 4,000 bytes.
const longestAnnotation = 8 << 10

// longestSilence keeps every sum of a reported silence and a clock from overflowing.
const longestSilence = 10 * 365 * 24 * time.Hour

// State is what a witness knows of a peer.
type State string

// The states of a peer.
const (
	// Unknown has never been heard at its present address and key, so its silence means nothing.
	Unknown State = "Unknown"
	// Heard sends packets.
	Heard State = "Heard"
	// KernelOnly has a silent witness, and a machine that has answered since.
	KernelOnly State = "KernelOnly"
	// Quiet has a silent witness, and nothing is known of its machine.
	Quiet State = "Quiet"
	// Silent answers on neither path, though it has answered on both before.
	Silent State = "Silent"
)

// Report is what a witness writes on its Lease with each heartbeat.
type Report struct {
	// RenewTime is that of the same write. A witness of an earlier release renews the Lease, and leaves the annotation.
	RenewTime metav1.MicroTime `json:"renewTime"`
	Mark      Mark             `json:"mark"`
	// Key and Address are what its peers need to reach the witness.
	Key     Key            `json:"key"`
	Address netip.AddrPort `json:"address,omitzero"`
	// Slowed is how much longer than its own interval the witness may wait before its next heartbeat.
	Slowed metav1.Duration `json:"slowed,omitzero"`
	// Cell is the Version of the cell that the witness knows.
	Cell  string     `json:"cell,omitempty"`
	Peers []Sighting `json:"peers,omitempty"`
}

// Sighting is a report on one peer.
type Sighting struct {
	Node  string `json:"node"`
	State State  `json:"state"`
	// KubeletBlocked says that the peer's witness is heard and its kubelet's port does not answer, so it can never be Silent.
	KubeletBlocked bool `json:"kubeletBlocked,omitempty"`
	// Silence is how long the peer's witness had been silent when the report was made, and Marks are the last that it sent.
	// Both are set only if the state is neither Unknown nor Heard.
	Silence metav1.Duration `json:"silence,omitzero"`
	Marks   []Mark          `json:"marks,omitempty"`
}

func (r *Report) on(node string) Sighting {
	if i := slices.IndexFunc(r.Peers, func(s Sighting) bool { return s.Node == node }); i >= 0 {
		return r.Peers[i]
	}
	return Sighting{Node: node, State: Unknown}
}

// Write puts the report on a Lease whose renewTime has been set for the same write.
func (r Report) Write(lease *coordinationv1.Lease) {
	r.RenewTime = *lease.Spec.RenewTime
	text, _ := json.Marshal(r) // Strings and times always encode.
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, Annotation, string(text))
}

// ReadReport returns the report that was written with the Lease's last renewal, or nil.
func ReadReport(lease *coordinationv1.Lease) *Report {
	var r Report
	text, renewed := lease.Annotations[Annotation], lease.Spec.RenewTime
	if renewed == nil || len(text) > longestAnnotation || json.Unmarshal([]byte(text), &r) != nil ||
		!r.RenewTime.Time.Equal(renewed.Truncate(time.Microsecond)) || len(r.Peers) >= LargestCell {
		return nil
	}
	if slices.ContainsFunc(
		r.Peers,
		func(s Sighting) bool { return s.Silence.Duration < 0 || s.Silence.Duration > longestSilence },
	) {
		return nil
	}
	return &r
}
