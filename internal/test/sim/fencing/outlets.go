package fencing

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/outlet"
)

const routineInterval = 30 * time.Second

var errReconfigured = errors.New("its configuration has changed")

// knownOutlet is one outlet as a term has resolved it.
type knownOutlet struct {
	*outlet.State
	config       outlet.Config
	verification *outlet.Verification
	// routine and requested say that such a read is under way.
	routine, requested bool
}

func (o *knownOutlet) id() v1alpha1.Outlet {
	return v1alpha1.Outlet{Device: o.config.Device, Fingerprint: o.Fingerprint()}
}

func (o *knownOutlet) lastReadOff() bool {
	return o.Describe(o.config, nil, 0, 0).LastRead == v1alpha1.PowerOff
}

// outletRead is a read of some of a node's outlets that is under way.
type outletRead struct {
	node    int
	outlets []v1alpha1.Outlet
	started clock.Instant
	// endsAt is in true time.
	endsAt time.Duration
	// underway are the flags to clear at its end.
	underway []*bool
}

// resolveOutlets keeps what is known of an outlet for as long as its fingerprint stays the same.
func (t *term) resolveOutlets() {
	t.addressed = t.api.addressed
	var resolved [mostMachines][]*knownOutlet
	for _, device := range t.devices() {
		var assignments []string
		for i := range t.machines {
			key := outletKey{device, i}
			config := outlet.Config{
				Device:      device,
				Node:        nodeNames[i],
				InJob:       t.jobs,
				Assignments: outlet.Assignments(device, nodeNames[i], t.api.addresses[key]),
			}
			assignments = append(assignments, config.Assignments[0])
			for other := range t.machines {
				if other != i && t.api.addresses[outletKey{device, other}] == t.api.addresses[key] {
					config.SharedWith = nodeNames[other]
				}
			}
			if node := t.cache.nodes[i]; node != nil {
				id := v1alpha1.Outlet{Device: device, Fingerprint: fingerprint(t.api.addresses[key], node.UID)}
				known := t.lookUp(i, id)
				if known == nil {
					known = &knownOutlet{
						State: outlet.New(id.Fingerprint, t.api.trust[key], device == san),
						verification: outlet.NewVerification(
							outlet.Binding(device, t.api.addresses[key], node.UID),
							t.api.trust[key],
						),
					}
				}
				known.config, resolved[i] = config, append(resolved[i], known)
			}
		}
		for _, outlets := range resolved {
			if len(outlets) > 0 {
				outlets[len(outlets)-1].config.DeviceAssignments = assignments
			}
		}
	}
	for i, outlets := range resolved {
		t.nodes[i].outlets = outlets
	}
	t.wakeAll()
}

// lookUp returns nil if the outlet is no longer the one that was meant.
func (t *term) lookUp(node int, meant v1alpha1.Outlet) *knownOutlet {
	for _, known := range t.nodes[node].outlets {
		if known.id() == meant {
			return known
		}
	}
	return nil
}

// outletsHear tells the node's outlets of its last heartbeat, and stores any change of trust for the next leader.
func (t *term) outletsHear(node int) {
	heard := t.tracker.Heard(nodeNames[node])
	member, _ := t.tracker.Member(nodeNames[node])
	for _, known := range t.nodes[node].outlets {
		if !known.Heard(heard, outlet.SwitchedBy(member.Record, known.id())) {
			continue
		}
		if t.wake(node); t.gate() == nil {
			status := outlet.Status(t.describe(known, heard))
			t.api.trust[outletKey{known.config.Device, node}] = known.verification.AddTo(status)
		}
	}
}

// describe compares no UUIDs. Where the BMCs report them, one is taken to be verified while it has its node's address.
func (t *term) describe(known *knownOutlet, heard clock.Instant) fence.Outlet {
	config, doubts := known.config, t.tracker.Doubts()
	known.verification.Update(outlet.Evidence{
		Node: config.Node, Records: t.tracker.RecordsOf(config.Node),
		Blamed: doubts.Blame(config.Node, known.id(), config.Assignments...),
	})
	config.Binding, config.Verified = known.verification.Binding(), known.verification.Verified()
	if ownAddress := fingerprint(config.Node, ""); t.reportsUUIDs && config.Device == bmc {
		config.Verified = config.Verified || !t.miswired && strings.HasPrefix(known.id().Fingerprint, ownAddress)
	}
	return known.Describe(config, doubts, heard, t.now())
}

func (t *term) wiring(node int, facts *fence.Facts) fence.Wiring {
	outlets, heard := make(map[string]fence.Outlet, len(t.nodes[node].outlets)), t.tracker.Heard(nodeNames[node])
	if cached := t.cache.nodes[node]; cached != nil && cached.UID == facts.Node.UID {
		for _, known := range t.nodes[node].outlets {
			described := t.describe(known, heard)
			outlets[described.Device] = t.flaw.falsifiedOutlet(described)
		}
	}
	return outlet.Wiring(outlets, facts.Policies, func(string) string { return "it has not been resolved" })
}

func (t *term) beginRead(node int, outlets []v1alpha1.Outlet, underway ...*bool) *outletRead {
	read := &outletRead{node: node, outlets: outlets, started: t.now(), endsAt: t.Now, underway: underway}
	for _, meant := range outlets {
		read.endsAt = max(read.endsAt, t.Now+t.socketAt(meant).readTime())
	}
	if t.jobs {
		read.endsAt += tick
	}
	for _, flag := range underway {
		*flag = true
	}
	return read
}

// endRead notes the readings together, so that a level is judged as one. The cause is set if the read was cut short.
func (t *term) endRead(read *outletRead, cause error) attempt.Readings {
	readings := make(attempt.Readings, len(read.outlets))
	for i, meant := range read.outlets {
		known, reading := t.lookUp(read.node, meant), &readings[i]
		switch {
		case known == nil:
			reading.Err = errReconfigured
		case cause != nil:
			reading.Err = cause
		case t.jobs && t.gate() != nil:
			reading.Err = t.gate()
		default:
			reading.Power, reading.Err = t.read(read.node, meant)
		}
		if known != nil && !errors.Is(cause, attempt.ErrAborted) {
			noted := outlet.Reading{
				Power: reading.Power, Storage: meant.Device == san, Started: read.started, Finished: t.now(),
			}
			if reading.Err != nil {
				noted.Failure = reading.Err.Error()
			}
			known.Read(noted)
		}
	}
	for _, flag := range read.underway {
		*flag = false
	}
	t.wake(read.node)
	return readings
}

// requestRead is for a fence that wants recent readings. The node is woken when they are in, or are next due.
func (t *term) requestRead(node int, request fence.Read) {
	due, heard := clock.Never, t.tracker.Heard(nodeNames[node])
	var underway []*bool
	for _, meant := range request.Outlets {
		known := t.lookUp(node, meant)
		if known == nil || known.requested || t.flaw.offIsForGood && known.lastReadOff() {
			return
		}
		due, underway = min(due, known.NextRequestedRead(request.MaxAge, heard)), append(underway, &known.requested)
	}
	if due > t.now() {
		t.wakeAt(node, due)
		return
	}
	t.reads = append(t.reads, t.beginRead(node, request.Outlets, underway...))
}

// readOutlets begins the routine reads that are due, and ends every read whose answer has come.
func (t *term) readOutlets() {
	now := t.now()
	for i := range t.machines {
		for _, known := range t.nodes[i].outlets {
			if !known.routine && known.NextRoutineRead(routineInterval, 0) <= now {
				t.reads = append(t.reads, t.beginRead(i, []v1alpha1.Outlet{known.id()}, &known.routine))
			}
		}
	}
	t.reads = slices.DeleteFunc(t.reads, func(read *outletRead) bool {
		ended := read.endsAt <= t.Now
		if ended {
			t.endRead(read, nil)
		}
		return ended
	})
}
