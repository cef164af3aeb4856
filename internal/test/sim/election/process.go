package election

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

// process is the shell around one candidate, and its work. It tells the machine only what the real shell can: replies,
// watch events, the work's return, and readings of its own clocks.
type process struct {
	link
	timings
	conduct
	name, identity string
	labels         map[string]string
	config         candidate.Config
	state          candidate.State

	// rate is the speed of its clock, in thousandths, and wallSkew is how far off its wall clock is.
	rate        int64
	wallSkew    time.Duration
	pausedUntil time.Duration
	tickAt      clock.Instant
	watch       *watch
	// host is nil without proof of death. awaited is the term whose death the process waits to hear of.
	host    host
	awaited string

	gone, evacuated, mayNotWatch bool
	// Until ficklenessEnds, the process becomes unfit for a moment whenever it has just tried to win a term.
	ficklenessEnds, illUntil time.Duration
	// askedToFinish says that it was stopped, or that its work returned of its own accord.
	askedToFinish bool

	// ended says that the term is over, and wasPaused that the process has been paused since the term began.
	working, cancelled, ended, wasPaused bool
	candidate.Deadlines
}

func (p *process) now() clock.Instant {
	return clock.Instant(time.Hour) + clock.Instant(int64(p.Now)*p.rate/1000)
}

// until is the true time that passes before the process's clock has reached the instant.
func (p *process) until(instant clock.Instant) time.Duration {
	return time.Duration(int64(instant.Sub(p.now()))*1000/p.rate) + time.Microsecond
}

// join starts a process. Most share one identity, which must make no difference.
func (w *world) join() {
	p := &process{
		link: link{world: w}, timings: usual, conduct: conduct{firstSeen: map[*spec]clock.Instant{}},
		name: fmt.Sprint("process", len(w.processes)+1), identity: "same", mayNotWatch: w.Chance(8),
		rate: 1000 + drift*int64(w.IntN(3)-1), wallSkew: w.Between(-time.Minute, time.Minute),
	}
	if w.Chance(3) {
		p.identity = p.name
	}
	if w.mixedDurations {
		p.timings = []timings{shortest, usual, longest}[w.IntN(3)]
	}
	p.retryPeriod >>= w.IntN(2)
	p.labels = []map[string]string{nil, {"zone": p.name}, {"disk": p.name}}[w.IntN(3)]
	p.config = candidate.Config{
		Namespace: "a", Name: "b", Identity: p.identity, Process: p.name, Labels: p.labels, Seed: w.Uint64(),
		LeaseDuration: p.leaseDuration, RenewDeadline: p.renewDeadline, RetryPeriod: p.retryPeriod,
		DrainTimeout: p.drainTimeout(),
		// These two follow the rival's timings, as the docs tell users to set them.
		ForeignSilenceWait: rivalWorksFor + usual.margin(), ForeignReleaseWait: usual.retryPeriod,
	}
	if w.tampering.config != nil {
		w.tampering.config(&p.config)
	}
	if len(w.hosts) > 0 {
		p.host = w.hosts[w.IntN(len(w.hosts))]
	}
	w.Note("join", p.name, p.leaseDuration)
	p.state, w.processes = candidate.New(p.config), append(w.processes, p)
	p.step(candidate.Start{})
}

// exit ends the process, and has it replaced.
func (p *process) exit() {
	p.gone, p.working, p.watch = true, false, nil
	for _, other := range p.processes {
		other.lookForProof()
	}
	var replace func()
	replace = func() {
		if p.mayJoin() {
			p.join()
		} else {
			p.After(time.Second, replace)
		}
	}
	p.After(p.Between(0, usual.leaseDuration), replace)
}

func (p *process) step(event candidate.Event) {
	if p.gone {
		return
	}
	if p.Now < p.pausedUntil {
		p.After(p.pausedUntil-p.Now, func() { p.step(event) })
		return
	}
	if _, is := event.(candidate.Fitness); is {
		event = candidate.Fitness{Fit: p.Now >= p.illUntil} // The shell reads the present value, however late it is.
	}
	told := event
	if p.tampering.event != nil {
		told = p.tampering.event(p, event)
	}
	p.observeEvent(event)
	if told != nil {
		p.stepMachine(told)
	}
}

func (p *process) stepMachine(event candidate.Event) {
	now := candidate.Time{Instant: p.now(), Wall: time.Unix(1e9, int64(p.now())).Add(p.wallSkew)}
	var actions []candidate.Action
	p.state, actions = candidate.Step(p.state, event, now)
	for _, action := range actions {
		if p.tampering.action != nil {
			action = p.tampering.action(p, action)
		}
		p.perform(action)
	}
	// A tick that comes too early does no harm, so only an earlier one is ever added.
	if wake := p.state.Wake(); wake != clock.Never && (wake < p.tickAt || p.tickAt == 0) {
		p.tickAt = wake
		p.After(p.until(wake), func() {
			if p.tickAt == wake {
				p.tickAt = 0
				p.step(candidate.Tick{})
			}
		})
	}
}

func (p *process) perform(action candidate.Action) {
	if p.checkAction(action); p.Failed() {
		return
	}
	switch action := action.(type) {
	case candidate.Request:
		p.send(action)
	case candidate.Watch:
		p.openWatch(action.ID)
	case candidate.Reconnect:
		p.watch = nil
	case candidate.Begin:
		p.working, p.cancelled, p.ended, p.wasPaused, p.Deadlines = true, false, false, false, action.Deadlines
	case candidate.Deadlines:
		p.Deadlines = action
	case candidate.Drain:
		p.cancelWork()
	case candidate.End:
		p.ended = true
		p.cancelWork()
	case candidate.Record:
		p.record(action.TermVersion)
	case candidate.DropRecord:
		p.dropRecord()
	case candidate.AwaitDeath:
		p.awaited = action.Term
		p.lookForProof()
	case candidate.Finish:
		if action.Cause == candidate.Overran {
			p.Note("overrun", p.name)
		}
		p.exit()
	}
}

func (p *process) cancelWork() {
	if !p.working || p.cancelled {
		return
	}
	p.Note("work cancelled", p.name)
	p.cancelled, p.cancelledAt = true, p.Now
	p.After(p.Between(0, 3*p.leaseDuration)>>p.IntN(8), p.returnFromWork)
}

func (p *process) returnFromWork() {
	if p.Now < p.pausedUntil {
		p.After(p.pausedUntil-p.Now, p.returnFromWork)
		return
	}
	if p.now() >= p.ValidUntil {
		p.step(candidate.Lapsed{})
	}
	p.working = false
	p.step(candidate.WorkReturned{})
}

func (p *process) send(request candidate.Request) {
	sent := p.now()
	claims := request.Lease != nil && leasekind.Holder(request.Lease) != ""
	if claims && !p.working && p.Now < p.ficklenessEnds {
		p.After(0, func() { p.fallIll(p.Between(0, 80*time.Millisecond)) })
	}
	p.carry(func() {
		reply := candidate.Reply{Request: request, Result: candidate.Barred}
		if !p.evacuated || !claims {
			reply.Lease, reply.Result = p.serve(p, request.Verb, request.Lease)
		}
		if claims && reply.Result == candidate.OK {
			p.lastStored = max(p.lastStored, sent)
		}
		if p.Now < p.flakyUntil && p.Chance(6) {
			reply = candidate.Reply{Request: request, Result: candidate.Unreachable}
		}
		p.carry(func() { p.step(reply) })
	})
}
