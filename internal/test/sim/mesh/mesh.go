// Package mesh gives the fencing simulator and the fence scenarios witnesses that run the real protocol, on a network that
// takes no time. The world in sim/peers has a network with every fault of its own.
package mesh

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
)

// LongestStep is the most time between two steps after which no witness takes itself to have been paused.
const LongestStep = 500 * time.Millisecond

// Witness is one machine's witness. Its owner sets the exported fields before each step.
type Witness struct {
	Node     string
	Address  netip.Addr
	Interval time.Duration
	// Boot is the machine's boot. A new one starts a new witness.
	Boot string
	// Runs says that the witness does, Reachable that its peers and its kernel can exchange packets, and Online that it
	// reaches the API server.
	Runs, Reachable, Online bool
	// Clock is the time on the machine.
	Clock time.Time
	// Lease is replaced with each write, and never changed. It is nil if there is none.
	Lease *coordinationv1.Lease
	// AnsweredBy has the last time that each peer answered a ping at once. With steps of LongestStep, every ping asks
	// for that.
	AnsweredBy map[string]clock.Instant

	observer   *peers.Observer
	startedFor string
}

// Mesh is the witnesses of one cluster.
type Mesh struct {
	Namespace string
	Witnesses []*Witness
	// SlowInterval, if it is set, makes the cluster count as large.
	SlowInterval time.Duration

	// pending keeps the events in order, since a witness ignores a packet that another has overtaken.
	pending []delivery
}

type delivery struct {
	to    *Witness
	event peers.Event
}

// Step lets every witness do all that is due.
func (m *Mesh) Step(now clock.Instant) {
	for _, w := range m.Witnesses {
		if w.Runs && (w.observer == nil || w.startedFor != w.Boot) {
			seed := sha256.Sum256(fmt.Append(nil, w.Node, w.Boot))
			w.observer, w.startedFor = peers.NewObserver(w.Node, w.Interval, seed), w.Boot
			w.AnsweredBy = map[string]clock.Instant{}
		}
	}
	for _, w := range m.Witnesses {
		m.tell(w, peers.Tick{})
	}
	for i := 0; i < len(m.pending); i++ {
		m.deliver(m.pending[i].to, m.pending[i].event, now)
	}
	m.pending = m.pending[:0]
}

// Assign is the controller's write of a cell.
func (m *Mesh) Assign(assignment cells.Assignment) {
	w := m.Witnesses[slices.IndexFunc(m.Witnesses, func(w *Witness) bool { return w.Node == assignment.Node })]
	if w.Lease != nil {
		assignment.Cell.SlowInterval, w.Lease = m.SlowInterval, w.Lease.DeepCopy()
		metav1.SetMetaDataAnnotation(&w.Lease.ObjectMeta, peers.CellAnnotation, assignment.Cell.Text())
	}
}

func (m *Mesh) tell(w *Witness, event peers.Event) {
	if w.Runs {
		m.pending = append(m.pending, delivery{w, event})
	}
}

func (m *Mesh) deliver(w *Witness, event peers.Event, now clock.Instant) {
	for _, action := range w.observer.Step(event, now) {
		switch action := action.(type) {
		case peers.Send:
			if to := m.reach(w, action.To); to != nil {
				if action.Packet.Echo == now {
					to.AnsweredBy[w.Node] = now
				}
				m.tell(to, peers.Received{Packet: action.Packet})
			}
		case peers.Probe:
			if m.reach(w, action.Address) != nil {
				m.tell(w, peers.KubeletAnswered(action))
			}
		case peers.Write:
			if m.tell(w, peers.Written{OK: w.Online}); w.Online {
				m.write(w, action)
				m.tell(w, peers.Assigned{Cell: peers.ReadCell(w.Lease)})
			}
		}
	}
}

func (m *Mesh) reach(from *Witness, address netip.AddrPort) *Witness {
	for _, to := range m.Witnesses {
		if to.Address == address.Addr() && from.Reachable && to.Reachable {
			return to
		}
	}
	return nil
}

func (m *Mesh) write(w *Witness, write peers.Write) {
	if w.Lease = w.Lease.DeepCopy(); w.Lease == nil {
		w.Lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: w.Node}}
	}
	w.Lease.Spec = coordinationv1.LeaseSpec{
		RenewTime:            &metav1.MicroTime{Time: w.Clock},
		LeaseDurationSeconds: new(int32((fence.WitnessBeats * write.Interval).Seconds())),
	}
	write.Report.Address = netip.AddrPortFrom(w.Address, 7411)
	write.Report.Write(w.Lease)
}
