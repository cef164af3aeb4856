package server

import (
	"time"

	"github.com/tenure/tenure/internal/process/warm"
)

// program is one run of a server under its keeper, which goes on while the wrapper is paused.
type program struct {
	*replica
	frozenUntil time.Duration
	healthy     bool

	bound, promoted, promotionSucceeded bool
	// pendingPromotions have been sent to the server, and take effect whatever becomes of their commands.
	pendingPromotions int
	follows           string
	// command counts the commands, and running says that the last has not ended.
	command int
	running bool
}

func startProgram(r *replica) *program {
	p := &program{replica: r, frozenUntil: r.Now + r.Between(0, time.Second)}
	p.checkHealth()
	return p
}

func (p *program) alive() bool { return p.program == p }

func (p *program) mayBePromoted() bool { return p.promoted || p.pendingPromotions > 0 }

// later does something after a time, unless the program has ended by then.
func (p *program) later(d time.Duration, do func()) {
	p.After(d, func() {
		if p.alive() {
			do()
		}
	})
}

func (p *program) end(forced bool) {
	p.program = nil
	p.tell(warm.ProgramEnded{Forced: forced})
}

func (p *program) checkHealth() {
	p.later(p.Between(0, 2*retryPeriod), func() {
		switch healthy := p.Now >= p.frozenUntil; {
		case healthy && !p.healthy:
			p.tell(warm.Health{})
		case !healthy && p.healthy:
			p.tell(warm.Health{Failure: "it is frozen"})
		}
		p.healthy = p.Now >= p.frozenUntil
		p.checkHealth()
	})
}

func (p *program) keepDeadline() {
	switch {
	case !p.bound || p.Flaw() == keeperIdle:
	case p.Now >= p.killAt():
		p.Note("killed by the keeper", p.name)
		p.end(true)
	default:
		p.later(min(p.killAt()-p.Now, retryPeriod), p.keepDeadline)
	}
}

func (p *program) obey(action warm.Action) {
	switch action := action.(type) {
	case warm.KillProgram:
		p.Note("killed by the wrapper", p.name, action.Reason)
		if p.later(p.Between(0, 100*time.Millisecond), func() { p.end(true) }); p.Flaw() == killIsInstant {
			p.tell(warm.ProgramEnded{Forced: true})
		}
	case warm.Promote:
		p.bound, p.promotionSucceeded = p.Flaw() != neverBound, false
		if p.keepDeadline(); p.alive() {
			p.pendingPromotions++
			p.start(func() { p.pendingPromotions, p.promoted = p.pendingPromotions-1, true }, true)
		}
	case warm.Demote:
		p.start(func() { p.promoted, p.follows = false, action.Holder }, false)
	case warm.Follow:
		p.start(func() { p.promoted, p.follows = false, action.Holder }, false)
	case warm.Unbind:
		p.bound = false
	case warm.KillCommand:
		if p.Note("killed command", p.name); p.Now < faultsEnd && p.Chance(8) {
			return // It is stuck, and goes only with the program.
		}
		if p.finish(p.command, p.Between(0, 50*time.Millisecond), "it was killed", nil); p.Flaw() == followNotAwaited {
			p.tell(warm.CommandEnded{})
		}
	}
}

// start runs a command. While there are faults it may fail or hang, and a promotion then still takes effect.
func (p *program) start(effect func(), promotes bool) {
	if p.running {
		p.Fail(OneCommand, "%s started a second", p.name)
	}
	p.command, p.running = p.command+1, true
	takes := max(0, p.frozenUntil-p.Now) + p.Between(0, time.Second)>>p.IntN(8)
	if p.Now >= faultsEnd || !p.Chance(4) {
		p.finish(p.command, takes, "", func() {
			effect()
			p.promotionSucceeded = promotes
		})
		return
	}
	if promotes {
		p.later(p.Between(0, longestFault)>>p.IntN(8), effect)
	}
	if p.Chance(2) {
		p.Note("failed command", p.name)
		p.finish(p.command, takes, "it failed", nil)
	} else {
		p.Note("hung command", p.name)
	}
}

// finish ends a command after a time, unless it has ended already. The effect may be nil.
func (p *program) finish(command int, after time.Duration, failure string, effect func()) {
	p.later(after, func() {
		if p.command != command || !p.running {
			return
		}
		if p.running = false; effect != nil {
			effect()
		}
		p.tell(warm.CommandEnded{Failure: failure})
	})
}
