// Package endpoint decides how one term keeps the EndpointSlice of a Service pointing at its leader.
//
// It is a pure state machine, like package candidate. Every write is a compare-and-swap on the version that was read,
// and carries the term's token. A slice that is missing, or has a greater token or none, may be a successor's doing. The
// machine overwrites it only after a renewal that was sent after the read, which proves that no successor had begun by
// then. So an old leader cannot take the Service back even if its clock stood still, and a token that is too great,
// after an edit or a restore, does not lock the real leader out.
package endpoint

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tenure/tenure/internal/clock"
)

// spacing is the least time between two reads that a failure or someone else's write has caused. It bounds the load of
// a fight with another writer.
const spacing = 250 * time.Millisecond

// Event is something that happened.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Renewed says that a write to the Lease, which was sent at Sent, has been acknowledged for this term.
	Renewed struct{ Sent, ValidUntil clock.Instant }
	// Serve says that the leader is ready for clients.
	Serve struct{}
	// Withdraw says that the leader is stepping down. It cannot be taken back.
	Withdraw struct{}
	// Changed says that a watch has shown this version of the slice, or its deletion.
	Changed struct{ ResourceVersion string }
	// Found answers a Read. Slice is nil if there is none, and Service is nil if it is missing or fails its Check.
	Found struct {
		Service *corev1.Service
		Slice   *discoveryv1.EndpointSlice
	}
	// Stored answers a Store.
	Stored struct{ Slice *discoveryv1.EndpointSlice }
	// Failed answers a Read or a Store. The write may have happened all the same.
	Failed struct{}
)

// Action is something for the caller to do.
type Action interface{ action() }

type (
	// Read gets the Service and the slice. It is answered by exactly one event.
	Read struct{}
	// Store creates the slice if it has no resourceVersion, and otherwise updates it. It is answered by exactly one event.
	Store struct {
		Slice *discoveryv1.EndpointSlice
		// Repair says that the term has already stored the slice as it should be, and someone has changed something since.
		Repair bool
	}
	// Renew asks the election for a renewal at once.
	Renew struct{}
	// Finish is the last action. Emptied says that the slice is known to have no endpoint.
	Finish struct{ Emptied bool }
)

func (Tick) event()     {}
func (Renewed) event()  {}
func (Serve) event()    {}
func (Withdraw) event() {}
func (Changed) event()  {}
func (Found) event()    {}
func (Stored) event()   {}
func (Failed) event()   {}

func (Read) action()   {}
func (Store) action()  {}
func (Renew) action()  {}
func (Finish) action() {}

// State is all that a term knows of its Service. It is a value: Step leaves the one that it is given unchanged.
type State struct {
	cfg   *Config
	token int64
	lease Renewed

	serving, finished bool
	// giveUpAt is when to stop trying to empty the slice, or Never before Withdraw.
	giveUpAt clock.Instant

	// view is the last answer. It is known until a request fails, and has been acted on once it is settled.
	view           Found
	known, settled bool
	viewAt         clock.Instant
	// announced is the newest version that the watch has shown, and accounted the newest that the view allows for.
	announced, accounted int64

	// awaiting says that a request has not been answered yet, and troubled that the last one failed.
	awaiting, troubled       bool
	askedToRenew, hasPointed bool
	// quietUntil is the earliest time for the next read that is not routine.
	quietUntil clock.Instant
	wake       clock.Instant
}

// New returns the state of a term that has just begun. Its first event must be Renewed.
func New(cfg Config, token int64) State {
	return State{cfg: &cfg, token: token, giveUpAt: clock.Never, wake: clock.Never}
}

// Wake is when the machine next needs a Tick.
func (s State) Wake() clock.Instant { return s.wake }

type machine struct {
	State
	now     clock.Instant
	actions []Action
}

// Step applies one event.
func Step(s State, e Event, now clock.Instant) (State, []Action) {
	if s.finished {
		return s, nil
	}
	m := machine{State: s, now: now}
	m.handle(e)
	m.wake = clock.Never
	m.plan()
	return m.State, m.actions
}

func (m *machine) handle(e Event) {
	switch e := e.(type) {
	case Renewed:
		m.lease, m.askedToRenew = e, false
	case Serve:
		if m.giveUpAt == clock.Never && !m.serving {
			m.serving, m.settled = true, false
		}
	case Withdraw:
		m.serving, m.settled, m.giveUpAt = false, false, min(m.giveUpAt, m.now.Add(m.cfg.Timeout))
	case Changed:
		m.announced = max(m.announced, number(e.ResourceVersion))
	case Found:
		m.see(e)
		m.settled = false
	case Stored:
		m.see(Found{Service: m.view.Service, Slice: e.Slice})
		m.hasPointed = m.hasPointed || len(e.Slice.Endpoints) > 0
	case Failed:
		m.awaiting, m.known, m.troubled = false, false, true
	case Tick:
	}
}

func (m *machine) see(found Found) {
	m.view, m.viewAt, m.known, m.awaiting = found, m.now, true, false
	if found.Slice != nil {
		m.accounted = max(m.accounted, number(found.Slice.ResourceVersion))
	}
}

// number returns 0 for a version that is no number. The routine reads then find the change.
func number(resourceVersion string) int64 {
	version, _ := strconv.ParseInt(resourceVersion, 10, 64)
	return version
}

func (m *machine) plan() {
	emptied := m.known && !m.awaiting && (m.view.Slice == nil || len(m.view.Slice.Endpoints) == 0)
	if m.giveUpAt != clock.Never && emptied || m.waitUntil(min(m.giveUpAt, m.lease.ValidUntil)) {
		m.finished, m.wake = true, clock.Never
		m.do(Finish{Emptied: emptied})
		return
	}
	if m.awaiting {
		return
	}
	switch wanted := m.wanted(); {
	case wanted != nil && mayBeSuccessors(m.view.Slice, m.token) && m.lease.Sent <= m.viewAt:
		if !m.askedToRenew {
			m.askedToRenew = true
			m.do(Renew{})
		}
	case wanted != nil:
		// An admission webhook may alter what is stored, so the result is not compared again before the next read.
		m.awaiting, m.settled = true, true
		m.do(Store{Slice: wanted, Repair: m.serving && m.hasPointed})
	case m.troubled || m.announced > m.accounted:
		if m.waitUntil(m.quietUntil) {
			m.quietUntil = m.now.Add(spacing)
			m.read()
		}
	case !m.known || m.waitUntil(m.viewAt.Add(max(m.cfg.Period, spacing))):
		m.read()
	}
}

// wanted returns what to store, or nil.
func (m *machine) wanted() *discoveryv1.EndpointSlice {
	stored := m.view.Slice
	switch {
	case !m.known || m.settled:
	case m.serving && m.view.Service != nil:
		if slice := m.cfg.Pointing(stored, m.view.Service, m.token); !equality.Semantic.DeepEqual(slice, stored) {
			return slice
		}
	case !m.serving && stored != nil && len(stored.Endpoints) > 0:
		return m.cfg.emptied(stored, m.token)
	}
	return nil
}

func (m *machine) read() {
	m.awaiting, m.troubled, m.accounted = true, false, max(m.accounted, m.announced)
	m.do(Read{})
}

// waitUntil asks for a Tick at the given time, unless that time has been reached.
func (m *machine) waitUntil(at clock.Instant) (reached bool) {
	if m.now < at {
		m.wake = min(m.wake, at)
	}
	return m.now >= at
}

func (m *machine) do(a Action) { m.actions = append(m.actions, a) }
