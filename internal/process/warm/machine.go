package warm

import (
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/clock"
)

const (
	// A Follow that fails is repeated after the first of these pauses, which doubles up to the second. The first try waits
	// for the first pause too, since a new program is rarely listening yet, and a new holder is not promoted yet.
	firstFollowPause   = 100 * time.Millisecond
	longestFollowPause = 10 * time.Second
	// killTimeout is how long a command that has been killed may take to go. One that is stuck in the kernel never does.
	killTimeout = 10 * time.Second
	// mostDoublings bounds the growth of the time for which a replica stands back after failed promotions.
	mostDoublings = 5
)

// role is what the program is doing.
type role int

const (
	down role = iota
	standby
	// following is a standby whose Follow is running, and unfollowing one whose Follow is being killed.
	following
	unfollowing
	promoting
	leading
	demoting
	// dying has been told to die, and may be promoted until it has.
	dying
)

// mayBePromoted reports whether the program may accept writes, now or through a command that is still running.
func (r role) mayBePromoted() bool { return r >= promoting }

// term is this replica's term, from Won until EndWork.
type term struct {
	open, cancelled bool
	// spoiled says that the program will not be promoted in this term, or not again. The replica is then unfit, which
	// makes the election end the term.
	spoiled bool
}

// State is all that the machine knows. It is a value: Step leaves the one that it is given unchanged.
type State struct {
	cfg      *Config
	role     role
	term     term
	stopping bool
	// commandBy is when the running promotion or Follow times out.
	commandBy clock.Instant

	healthy       bool
	healthFailure string
	// fault is the last failed promotion, which keeps the replica from competing until standBackUntil.
	fault            string
	failedPromotions int
	standBackUntil   clock.Instant
	// told is the last Fitness. The election must start with the zero value, which is unfit.
	told Fitness

	holder string
	// mustFollow says that the program has not been told of the holder yet.
	mustFollow  bool
	followAt    clock.Instant
	followPause time.Duration

	wake clock.Instant
}

// New returns the state before the program has started.
func New(cfg Config) State { return State{cfg: &cfg} }

// Wake is when the machine next needs a Tick.
func (s State) Wake() clock.Instant { return s.wake }

type machine struct {
	State
	now     clock.Instant
	actions []Action
}

// Step applies one event.
func Step(s State, e Event, now clock.Instant) (State, []Action) {
	m := machine{State: s, now: now}
	m.handle(e)
	m.wake = clock.Never
	m.plan()
	return m.State, m.actions
}

func (m *machine) handle(e Event) {
	switch e := e.(type) {
	case Won:
		// The election may have won just before it heard that this replica is unfit.
		m.term, m.holder = term{open: true, spoiled: !m.told.Fit}, ""
	case StepDown:
		m.term.cancelled = m.term.open
	case HolderChanged:
		m.handleHolder(e.Identity)
	case Health:
		m.healthy, m.healthFailure = e.Failure == "", e.Failure
	case CommandEnded:
		m.handleCommandEnded(e.Failure)
	case ProgramEnded:
		m.role, m.term.spoiled = down, m.term.open
		if !e.Forced {
			m.stopping = true
			m.do(Exit{})
		}
	case Stop:
		m.stopping = true
	case Tick:
	}
}

func (m *machine) handleHolder(identity string) {
	if m.holder = identity; identity == "" {
		return
	}
	m.mustFollow, m.followAt, m.followPause = true, m.now.Add(firstFollowPause), firstFollowPause
	if m.role == following {
		m.unfollow()
	}
}

func (m *machine) handleCommandEnded(failure string) {
	switch {
	case m.role == promoting && failure == "":
		if m.role, m.failedPromotions = leading, 0; !m.term.cancelled {
			m.do(Serve{})
		}
	case m.role == promoting:
		m.failPromotion(failure)
	case m.role == demoting && failure == "":
		m.role = standby
		m.do(Unbind{})
	case m.role == demoting:
		m.kill("--on-demote failed: " + failure)
	case m.role == following && failure != "":
		m.role = standby
		m.failFollow(failure)
	case m.role == following || m.role == unfollowing:
		m.role = standby
	}
}

// plan does whatever is due, and notes when the next thing will be.
func (m *machine) plan() {
	m.planCommand()
	if m.term.cancelled && !m.role.mayBePromoted() {
		m.term = term{}
		m.do(EndWork{})
	}
	if m.role == down && !m.stopping {
		m.role, m.healthy, m.healthFailure = standby, !m.cfg.ChecksHealth, ""
		m.mustFollow, m.followAt, m.followPause = true, m.now.Add(firstFollowPause), firstFollowPause
		m.do(StartProgram{})
	}
	if m.role == standby && !m.term.open && !m.stopping && m.mustFollow && m.holder != "" && m.waitUntil(m.followAt) {
		m.role, m.mustFollow, m.commandBy = following, false, m.now.Add(m.cfg.FollowTimeout)
		m.do(Follow{m.holder})
	}
	if m.role == following || m.role == unfollowing || m.role == promoting {
		m.waitUntil(m.commandBy)
	}
	if fitness := m.fitness(); fitness != m.told {
		m.told = fitness
		m.do(fitness)
	}
}

func (m *machine) planCommand() {
	mustPromote := m.term.open && !m.term.cancelled && !m.term.spoiled && !m.stopping
	switch {
	case m.role == standby && mustPromote:
		m.role, m.commandBy = promoting, m.now.Add(m.cfg.PromoteTimeout)
		m.do(Promote{})
	case m.role == following && mustPromote:
		m.unfollow()
	case m.role == following && m.waitUntil(m.commandBy):
		m.unfollow()
		m.failFollow(fmt.Sprint("it did not finish within ", m.cfg.FollowTimeout))
	case m.role == unfollowing && m.waitUntil(m.commandBy):
		m.kill("--on-demote could not be killed")
	case m.role == promoting && m.waitUntil(m.commandBy):
		m.failPromotion(fmt.Sprint("it did not finish within ", m.cfg.PromoteTimeout))
	case m.role == leading && m.term.cancelled:
		// A demotion needs no timeout here. The keeper kills the program when the term's time is up.
		m.role, m.mustFollow = demoting, false
		m.do(Demote{m.holder})
	}
}

// unfollow kills a Follow that is out of date or overdue.
func (m *machine) unfollow() {
	m.role, m.mustFollow, m.commandBy = unfollowing, true, m.now.Add(killTimeout)
	m.do(KillCommand{})
}

func (m *machine) failFollow(failure string) {
	m.mustFollow, m.followAt = true, m.now.Add(m.followPause)
	m.followPause = min(2*m.followPause, longestFollowPause)
	m.do(FollowFailed{failure})
}

// failPromotion kills the program, because a promotion that has failed may still take effect. Standing back lets another
// replica try, and gives this one's program time to start.
func (m *machine) failPromotion(failure string) {
	m.fault = "--on-promote failed: " + failure
	m.standBackUntil = m.now.Add(m.cfg.StandBack << min(m.failedPromotions, mostDoublings))
	m.failedPromotions++
	m.kill(m.fault)
}

func (m *machine) kill(reason string) {
	m.role, m.term.spoiled = dying, true
	m.do(KillProgram{reason})
}

func (m *machine) fitness() Fitness {
	switch {
	case !m.waitUntil(m.standBackUntil):
		return Fitness{Fault: m.fault}
	case m.healthFailure != "":
		return Fitness{Fault: m.healthFailure}
	default:
		return Fitness{Fit: m.healthy && m.role != down && !m.term.spoiled}
	}
}

// waitUntil asks for a Tick at the given time, unless that time has been reached.
func (m *machine) waitUntil(at clock.Instant) (reached bool) {
	if m.now < at {
		m.wake = min(m.wake, at)
	}
	return m.now >= at
}

func (m *machine) do(a Action) { m.actions = append(m.actions, a) }
