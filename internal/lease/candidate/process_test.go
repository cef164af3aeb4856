package candidate_test

import (
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

var (
	resultNames = []string{
		candidate.OK: "OK", candidate.NotFound: "NotFound", candidate.Conflict: "Conflict",
		candidate.Refused: "Refused", candidate.Barred: "Barred", candidate.Unreachable: "Unreachable",
	}
	causeNames = []string{
		candidate.Stopped: "Stopped", candidate.Returned: "Returned", candidate.Expired: "Expired",
		candidate.Deposed: "Deposed", candidate.HandedOff: "HandedOff", candidate.Evacuated: "Evacuated",
		candidate.Overran: "Overran", candidate.Coordinated: "Coordinated", candidate.Unfit: "Unfit",
	}
	noticeNames = []string{
		candidate.Twin: "Twin", candidate.Polling: "Polling", candidate.Deleted: "Deleted",
		candidate.NotReleased: "NotReleased", candidate.KeptOut: "KeptOut", candidate.NoDuration: "NoDuration",
		candidate.HolderDied: "HolderDied",
	}
)

// process is the shell around one candidate, with its work and its network.
type process struct {
	*world
	name  string
	state candidate.State
	// traced lists the kinds of routine happenings that are printed.
	traced []string

	started, running, paused bool
	// inbox has the events that arrived during a pause.
	inbox    []candidate.Event
	wallSkew time.Duration

	working, cancelled bool
	deadlines          candidate.Deadlines
	// drain is how long the work takes to return once it is cancelled.
	drain time.Duration

	network
	watch *watch

	// host is shared by the processes that can prove each other's death. It is empty for a process that is alone.
	host    string
	record  *candidate.TermVersion
	awaited string
}

// network has the faults between a process and the API server. Its zero value has none.
type network struct {
	// cut loses every message. frozen does the same until the process reconnects.
	cut, frozen bool
	// evacuated has every write that takes or renews the Lease refused.
	evacuated bool
	// delay is how long replies and watch events take.
	delay time.Duration
	// holding lists the kinds of message that wait in held until the network heals.
	holding []string
	held    []func()
	answers []*answer
}

// answer replaces the server's answer to the next requests with one verb.
type answer struct {
	verb       string
	result     candidate.Result
	retryAfter time.Duration
	times      int
	// lands has the write applied all the same.
	lands bool
}

type watch struct {
	id uint64
	// live is false until the watch is open, and again once it has lost an event.
	live     bool
	previous string
}

func (p *process) tracef(kind, format string, args ...any) {
	if slices.Contains(p.traced, kind) {
		p.printf("%s %s", p.name, fmt.Sprintf(format, args...))
	}
}

func (p *process) step(event candidate.Event) {
	if !p.started {
		return
	}
	if p.paused {
		p.inbox = append(p.inbox, event)
		return
	}
	var actions []candidate.Action
	p.state, actions = candidate.Step(p.state, event, candidate.Time{Instant: p.now, Wall: p.wall().Add(p.wallSkew)})
	for _, action := range actions {
		p.perform(action)
	}
}

func (p *process) perform(action candidate.Action) {
	switch action := action.(type) {
	case candidate.Request:
		p.send(action)
	case candidate.Watch:
		p.openWatch(action.ID)
	case candidate.Reconnect:
		p.tracef("requests", "reconnects")
		p.frozen = false
		p.cancelWatch()
	case candidate.Begin:
		p.printf("%s begins: token=%d %s", p.name, action.Token, describeDeadlines(action.Deadlines))
		p.checkBegin(p, action.Token)
		p.working, p.cancelled, p.deadlines = true, false, action.Deadlines
	case candidate.Deadlines:
		p.tracef("deadlines", "has %s", describeDeadlines(action))
		p.deadlines = action
	case candidate.Drain:
		p.printf("%s drains: %s", p.name, causeNames[action.Cause])
		p.cancelWork()
	case candidate.End:
		p.printf("%s ends its term: %s", p.name, causeNames[action.Cause])
		p.cancelWork()
	case candidate.Finish:
		p.printf("%s finishes: %s", p.name, causeNames[action.Cause])
		p.running, p.working, p.watch = false, false, nil
	case candidate.Holder:
		if action.Labels == nil {
			p.tracef("holders", "announces: holder=%q", action.Identity)
		} else {
			p.tracef("holders", "announces: holder=%q labels=%v", action.Identity, action.Labels)
		}
	case candidate.Record:
		p.tracef("records", "records version %d of %s", action.Version, action.Term)
		p.record = &action.TermVersion
	case candidate.DropRecord:
		p.tracef("records", "drops its record")
		p.record = nil
	case candidate.AwaitDeath:
		p.tracef("records", "awaits the death of %q", action.Term)
		p.awaited = action.Term
		p.lookForProof()
	case candidate.Notice:
		p.printf("%s warns: %s", p.name, noticeNames[action])
	}
}

func (p *process) crash() {
	p.started, p.running, p.working = false, false, false
	for _, other := range p.processes {
		other.lookForProof()
	}
}

func (p *process) lookForProof() {
	for _, dead := range p.processes {
		if last := dead.record; !dead.started && p.host != "" && dead.host == p.host && last != nil &&
			last.Term == p.awaited {
			p.after(0, func() { p.step(candidate.Died{TermVersion: *last}) })
		}
	}
}

func describeDeadlines(d candidate.Deadlines) string {
	return fmt.Sprintf("valid-until=%s stop-by=%s", since(d.ValidUntil), since(d.StopBy))
}

func (p *process) cancelWork() {
	if p.working && !p.cancelled {
		p.cancelled = true
		p.after(p.drain, p.returnFromWork)
	}
}

func (p *process) returnFromWork() {
	if p.working && p.drain > 0 {
		p.printf("%s's work returns", p.name)
	}
	p.working = false
	p.step(candidate.WorkReturned{})
}

// carry takes a message across the network. Its kind is "requests", "replies" or "events".
func (p *process) carry(kind string, deliver func()) {
	switch {
	case p.cut || p.frozen:
	case slices.Contains(p.holding, kind):
		p.held = append(p.held, deliver)
	case kind == "requests":
		p.after(p.latency, deliver)
	default:
		p.after(p.delay, deliver)
	}
}

// takeAnswer uses up one scripted answer, and returns nil if there is none for the verb.
func (p *process) takeAnswer(verb string) *answer {
	for _, a := range p.answers {
		if a.verb == verb && a.times > 0 {
			a.times--
			return a
		}
	}
	return nil
}

func (p *process) send(request candidate.Request) {
	p.tracef("requests", "sends %s", request.Verb)
	p.carry("requests", func() {
		reply := candidate.Reply{Request: request}
		switch scripted := p.takeAnswer(string(request.Verb)); {
		case scripted != nil:
			if scripted.lands {
				p.serve(p, request)
			}
			reply.Result, reply.RetryAfter = scripted.result, scripted.retryAfter
		case p.evacuated && request.Lease != nil && leasekind.Holder(request.Lease) != "":
			reply.Result = candidate.Barred
		default:
			reply.Lease, reply.Result = p.serve(p, request)
		}
		p.carry("replies", func() {
			if reply.Result != candidate.OK {
				p.tracef("requests", "gets %s", resultNames[reply.Result])
			}
			p.step(reply)
		})
	})
}

// cancelWatch reports the end of the old watch afterwards, as the real shell does.
func (p *process) cancelWatch() {
	if old := p.watch; old != nil {
		p.watch = nil
		p.after(0, func() { p.step(candidate.WatchEnded{ID: old.id}) })
	}
}

func (p *process) openWatch(id uint64) {
	p.tracef("watches", "sends watch")
	p.cancelWatch()
	opened := &watch{id: id}
	p.watch = opened
	p.carry("requests", func() {
		if scripted := p.takeAnswer("watch"); scripted != nil {
			p.step(candidate.WatchEnded{ID: id, Result: scripted.result, RetryAfter: scripted.retryAfter})
		} else if p.watch == opened {
			opened.live = true
			p.carry("events", func() { p.step(candidate.WatchOpened{ID: id}) })
			if p.lease != nil {
				p.notify(p.lease, false)
			}
		}
	})
}

// notify sends an event on the process's watch. A watch that has lost an event is dead, and does not say so.
func (p *process) notify(lease *coordinationv1.Lease, deleted bool) {
	w := p.watch
	if w == nil {
		return
	}
	if w.live = w.live && !p.cut && !p.frozen; !w.live {
		return
	}
	event := candidate.Watched{Lease: lease, Deleted: deleted, Follows: w.previous}
	w.previous = lease.ResourceVersion
	p.carry("events", func() { p.step(event) })
}
