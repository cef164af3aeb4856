package candidate

import (
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
)

// State is all that a candidate knows. It is a value: Step leaves the one that it is given unchanged.
type State struct {
	cfg  *Config
	view view
	link link
	term term

	running bool
	// lacksPermit says that the candidate needs a Permit, and has none.
	lacksPermit bool
	// unfit says that the last Fitness event was a no.
	unfit bool
	// leaving is why the run is finishing, if it is. The run finishes once the work has returned and the Lease has been
	// released.
	leaving Cause
	// releaseBy is when to give up on a release, or zero when none is due.
	releaseBy clock.Instant
	// standBackUntil is when a holder that was handed off, evacuated or unfit may compete again.
	standBackUntil clock.Instant
	// warnedKeptOut says that the KeptOut notice has been given since the last term.
	warnedKeptOut bool
	// terms counts the terms that are over.
	terms uint64
	// lastWorkedTerm is the last term under which the work ran.
	lastWorkedTerm string

	death  death
	twin   twin
	jitter rand.PCG
	wake   clock.Instant
}

// New returns a candidate that has seen nothing and waits for Start.
func New(cfg Config) State {
	return State{cfg: &cfg, jitter: *rand.NewPCG(cfg.Seed, 0), wake: clock.Never}
}

// Wake is when the machine next needs a Tick.
func (s State) Wake() clock.Instant { return s.wake }

// UID returns the UID of the Lease as it was last seen, or nothing if it never was.
func (s State) UID() types.UID {
	if s.view.lease == nil {
		return ""
	}
	return s.view.lease.UID
}

// machine is a State in the middle of a step.
type machine struct {
	State
	now     clock.Instant
	time    Time
	actions []Action
}

// Step applies one event.
func Step(s State, e Event, now Time) (State, []Action) {
	m := machine{State: s, now: now.Instant, time: now}
	if _, start := e.(Start); start && !m.running {
		m.start()
	}
	if !m.running {
		return s, nil
	}
	// Expiry comes first, so that no news, however good, revives a term whose time is up.
	if m.term.holding() && m.now >= m.term.ValidUntil {
		m.endTerm(Expired)
	}
	m.handle(e)
	m.wake = clock.Never
	m.plan()
	return m.State, m.actions
}

func (m *machine) start() {
	m.running, m.leaving, m.releaseBy = true, noCause, 0
	m.lacksPermit, m.unfit, m.death = m.cfg.NeedsPermit, false, death{}
	m.link = link{lastID: m.link.lastID, mustRead: true}
}

func (m *machine) handle(e Event) {
	switch e := e.(type) {
	case Stop:
		m.leave(Stopped)
	case WorkReturned:
		m.handleWorkReturned()
	case Lapsed:
		if m.term.holding() {
			m.endTerm(Expired)
		}
	case Permit:
		m.handlePermit(e.Granted)
	case Fitness:
		m.handleFitness(e.Fit)
	case RenewNow:
		m.term.renewAt = m.now
	case Died:
		m.handleDeath(e.TermVersion)
	case Reply:
		m.handleReply(e)
	case WatchOpened:
		m.handleWatchOpened(e)
	case Watched:
		m.handleWatchEvent(e)
	case WatchEnded:
		m.handleWatchEnded(e)
	case Start, Tick:
	}
}

// plan does whatever is due, and notes when the next thing will be.
func (m *machine) plan() {
	if m.term.working() && m.waitUntil(m.term.StopBy) {
		m.overrun()
		return
	}
	m.abandonSlowRequest()
	switch {
	case m.term.holding():
		m.renew()
	case m.term.phase == standby:
		m.standBy()
	}
	if m.running {
		m.keepWatching()
		m.awaitHoldersDeath()
	}
}

// waitUntil asks for a Tick at the given time, unless that time has been reached.
func (m *machine) waitUntil(at clock.Instant) (reached bool) {
	if m.now >= at {
		return true
	}
	m.wake = min(m.wake, at)
	return false
}

func (m *machine) do(a Action) { m.actions = append(m.actions, a) }

// leave starts the way out: cancel, wait, release, finish.
func (m *machine) leave(cause Cause) {
	if m.leaving != noCause {
		return
	}
	m.leaving = cause
	m.giveUp(cause)
}

func (m *machine) handleFitness(fit bool) {
	if m.unfit != fit {
		return
	}
	if m.unfit = !fit; m.unfit {
		m.giveUp(Unfit)
	}
}

// giveUp lets go of the Lease, whether the candidate works under it, only holds it, or may just have won it.
func (m *machine) giveUp(cause Cause) {
	if m.term.phase == probation {
		m.endTerm(cause)
	}
	if m.term.phase == standby {
		m.startRelease()
	}
	m.stepDown(cause)
}

func (m *machine) finish(cause Cause) {
	m.running, m.wake = false, clock.Never
	m.do(Finish{cause})
}
