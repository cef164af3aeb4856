package watchdog

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/fencing/peers"
)

// Namespace is where feeders keep their Leases by default. Each Lease has the name of its node.
const Namespace = "tenure-watchdog"

// The annotations of a feeder's Lease, each of which is JSON. The feeder writes the first, and the controller the others.
const (
	ReportAnnotation = "tenure.dev/watchdog"
	OrdersAnnotation = "tenure.dev/watchdog-orders"
	MarkAnnotation   = "tenure.dev/watchdog-mark"
)

const (
	// longestAnnotation bounds what is decoded, since a node chooses the text of its report.
	longestAnnotation = 32 << 10
	// mostPeers has room for a feeder's cell and the one that it is leaving.
	mostPeers = 2 * peers.LargestCell
	// mostRefusals is how many marked feeders one feeder is told of at a time, and remembers.
	mostRefusals = 64
	// longestProblem and longestTime keep a report from filling a status, and from overflowing a clock.
	longestProblem, longestTime = 500, 10 * 365 * 24 * time.Hour
)

// Report is what a feeder writes on its Lease.
type Report struct {
	// Beat counts this feeder's writes, and Over is the resourceVersion that this one has replaced.
	Beat uint64 `json:"beat"`
	Over int64  `json:"over"`
	// Boot is the machine's boot ID. Key and Address are what its peers need to reach the feeder.
	Boot    string         `json:"boot"`
	Key     peers.Key      `json:"key"`
	Address netip.AddrPort `json:"address,omitzero"`
	Standing
	// Grantors are the only nodes whose grants the feeder takes.
	Grantors []string `json:"grantors,omitempty"`
	// Refusing acknowledges the marks in the feeder's orders.
	Refusing []Refusal `json:"refusing,omitempty"`
}

// Standing is the state of a feeder's device.
type Standing struct {
	// Device is the device's identity, and Problem says why it cannot be armed.
	Device  string `json:"device,omitempty"`
	Problem string `json:"problem,omitempty"`
	// Armed promises that the machine stops within StopsWithin of asking for its last permit.
	Armed       bool          `json:"armed,omitempty"`
	StopsWithin time.Duration `json:"stopsWithin,omitempty"`
	// Testing says that the feeder is letting its device expire, and FailedTest that the machine has outlived that.
	Testing    bool `json:"testing,omitempty"`
	FailedTest bool `json:"failedTest,omitempty"`
}

// Identity names one run of a feeder.
type Identity struct {
	Node string    `json:"node"`
	Key  peers.Key `json:"key"`
}

// Refusal says that a feeder will never again grant to a marked one.
type Refusal struct {
	Identity
	// SinceGrant is how long it had surely granted nothing to that one when it made the report.
	SinceGrant time.Duration `json:"sinceGrant"`
}

// Replacing returns the report as it must be written over this version of the Lease. It keeps a failed test on record for
// the whole boot, even if the feeder never learns that this write was stored.
func (r Report) Replacing(found Entry) Report {
	r.Over = found.Version
	r.FailedTest = r.FailedTest || found.Report != nil && found.Report.Boot == r.Boot && found.Report.FailedTest
	return r
}

// saysTheSameAs ignores what changes with every write.
func (r *Report) saysTheSameAs(other *Report) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Boot == other.Boot && r.Key == other.Key && r.Address == other.Address && r.Standing == other.Standing &&
		slices.Equal(r.Grantors, other.Grantors) &&
		slices.EqualFunc(r.Refusing, other.Refusing, func(a, b Refusal) bool { return a.Identity == b.Identity })
}

func (r *Report) isSameWriteAs(other *Report) bool {
	return r != nil && other != nil && r.Key == other.Key && r.Beat == other.Beat
}

func (r *Report) isSound() bool {
	outOfRange := func(refusal Refusal) bool { return refusal.SinceGrant < 0 || refusal.SinceGrant > longestTime }
	return r.Boot != "" && len(r.Grantors) <= mostPeers && len(r.Problem) <= longestProblem &&
		len(r.Device) <= longestProblem && !slices.ContainsFunc(r.Refusing, outOfRange) &&
		(!r.Armed || r.StopsWithin >= time.Second && r.StopsWithin <= time.Hour)
}

// Orders are what the controller tells a feeder.
type Orders struct {
	Arm           bool       `json:"arm,omitempty"`
	AllowSoftware bool       `json:"allowSoftware,omitempty"`
	Cell          peers.Cell `json:"cell,omitzero"`
	// Refuse are the marked feeders that name this one as a grantor.
	Refuse []Identity `json:"refuse,omitempty"`
}

func (o Orders) equal(other Orders) bool {
	return o.Arm == other.Arm && o.AllowSoftware == other.AllowSoftware && o.Cell.Version == other.Cell.Version &&
		slices.Equal(o.Refuse, other.Refuse)
}

// Mark tells one boot of a node to reset. The zero value is no mark.
type Mark struct {
	Boot string `json:"boot"`
	// Test asks only that the device be left to expire. Nothing is released on such a mark, and the feeder removes it.
	Test bool `json:"test,omitempty"`
	// Record is the UID of the NodeFence that made the mark.
	Record types.UID `json:"record,omitempty"`
}

// Fences reports whether the feeder of this boot must leave the Lease as it is. It removes any other mark.
func (m Mark) Fences(boot string) bool { return m.Boot == boot && boot != "" && !m.Test }

func (m Mark) tests(boot string) bool { return m.Boot == boot && m.Test }

// Entry is one version of a feeder's Lease. The zero value stands for a Lease that does not exist.
type Entry struct {
	UID     types.UID
	Version int64
	// Report is nil if there is none that can be used.
	Report *Report
	Orders Orders
	Mark   Mark
}

// ReadEntry takes whatever cannot be decoded as absent.
func ReadEntry(lease *coordinationv1.Lease) Entry {
	e := Entry{
		UID: lease.UID, Orders: decode[Orders](lease, OrdersAnnotation), Mark: decode[Mark](lease, MarkAnnotation),
	}
	e.Version, _ = strconv.ParseInt(lease.ResourceVersion, 10, 64) // Tenure's client accepts only numbers.
	if report := decode[Report](lease, ReportAnnotation); report.isSound() {
		e.Report = &report
	}
	if len(e.Orders.Cell.Members) > peers.LargestCell || len(e.Orders.Refuse) > mostRefusals {
		e.Orders = Orders{}
	}
	return e
}

func decode[T any](lease *coordinationv1.Lease, annotation string) (value T) {
	var decoded T
	text := lease.Annotations[annotation]
	if len(text) > longestAnnotation || json.Unmarshal([]byte(text), &decoded) != nil {
		return value
	}
	return decoded
}

// Text returns the value of an annotation.
func Text[T Report | Orders | Mark](value T) string {
	text, _ := json.Marshal(value) // Strings, numbers and addresses always encode.
	return string(text)
}
