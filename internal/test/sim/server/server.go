// Package server has two worlds for what `tenure run` adds to an election: roles.go for package warm, and service.go
// for package endpoint. Their election is a plain model that keeps the rules which package election's world checks.
package server

import (
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/sim"
)

// The rules. They are judged from what goes into and out of each machine, and never from a machine's own state.
const (
	OnePromoted    = "two programs are never promoted at once"
	StaysBound     = "a program that is or may yet be promoted is bound to a term"
	ReleaseIsLast  = "a term's work returns only when its program cannot be promoted"
	OneCommand     = "a command starts only beside a running program, and after the last one has ended"
	ServesPromoted = "clients are sent only to a program whose promotion has succeeded"
	UnfitIfSick    = "a replica whose program is unhealthy or gone is not fit"
	RolesSettle    = "once the faults have healed, one program is promoted and the others follow it"

	NoTakingBack   = "a term never overwrites what a later term wrote, nor creates a slice that a later term lost"
	WritesInTerm   = "a term writes only while its own clock says that it is valid"
	PointsIfReady  = "a term points the Service at itself only between Serve and Withdraw"
	EmptiedInTime  = "a withdrawal ends within its timeout, and with an empty slice unless something is wrong"
	ServiceSettles = "once the faults have healed, the Service points at the leader"
)

const (
	leaseDuration = 5 * time.Second
	renewDeadline = 3 * time.Second
	retryPeriod   = time.Second
	// killTime is how long after a renewal the keeper kills a program that is still bound.
	killTime = leaseDuration - 500*time.Millisecond

	faultsEnd    = 30 * time.Second
	longestFault = 12 * time.Second
	// patience is how long after the last fault all must be well.
	patience = 3 * time.Minute
)

// Play is a [sim.World].
func Play(h *sim.History) {
	if h.Seed()%2 == 0 {
		playRoles(h)
	} else {
		playService(h)
	}
}

// The flaws, each of which falsifies what crosses a machine's boundary.
const (
	neverBound        = "a promotion does not bind the program"
	keeperIdle        = "the keeper does not kill"
	failureIsSuccess  = "a failed command counts as a success"
	killIsInstant     = "a killed program counts as gone at once"
	followNotAwaited  = "a killed command counts as ended at once"
	healthIgnored     = "an unhealthy program counts as healthy"
	holderUntold      = "a standby is not told of the holder"
	noProofNeeded     = "a renewal counts as sent when it is asked for"
	noCompareAndSwap  = "a write is no compare-and-swap"
	validForever      = "a term does not run out"
	servesAtOnce      = "a leader counts as ready at once"
	withdrawalIgnored = "a withdrawal leaves the endpoint"
	neverReadsAgain   = "a changed slice goes unnoticed"
)

// Flaws lists the flaws that these worlds can inject.
func Flaws() []sim.Flaw {
	return []sim.Flaw{
		{Name: neverBound, Rule: StaysBound},
		{Name: keeperIdle, Rule: OnePromoted},
		{Name: failureIsSuccess, Rule: ServesPromoted},
		{Name: killIsInstant, Rule: ReleaseIsLast},
		{Name: followNotAwaited, Rule: OneCommand},
		{Name: healthIgnored, Rule: UnfitIfSick},
		{Name: holderUntold, Rule: RolesSettle},
		{Name: noProofNeeded, Rule: NoTakingBack},
		{Name: noCompareAndSwap, Rule: NoTakingBack},
		{Name: validForever, Rule: WritesInTerm},
		{Name: servesAtOnce, Rule: PointsIfReady},
		{Name: withdrawalIgnored, Rule: EmptiedInTime},
		{Name: neverReadsAgain, Rule: ServiceSettles},
	}
}

// inflict strikes again and again until the faults end. A fault that lasts does so until the given time.
func inflict(h *sim.History, strike func(until time.Duration)) {
	h.After(h.Between(0, 4*time.Second)>>h.IntN(5), func() {
		if h.Now < faultsEnd {
			strike(h.Now + h.Between(0, longestFault)>>h.IntN(3))
			inflict(h, strike)
		}
	})
}

// play runs a history until it has settled, and checks it between any two happenings.
func play(h *sim.History, check func(), settled func() bool, rule string) {
	const healed = faultsEnd + 2*longestFault
	for !h.Failed() && (h.Now < healed || !settled()) {
		if h.Now > healed+patience || !h.Advance() {
			h.Fail(rule, "that has not happened within %v", patience)
		}
		check()
	}
}

// process runs what is sent to it in order, but not while it is paused.
type process struct {
	*sim.History
	name                  string
	pausedUntil, cutUntil time.Duration
	inbox                 []func()
	// lost is how much time its clock has missed.
	lost   time.Duration
	tickAt clock.Instant
}

func (p *process) now() clock.Instant { return clock.Instant(time.Hour + p.Now - p.lost) }

func (p *process) paused() bool { return p.Now < p.pausedUntil }

func (p *process) reachable() bool { return !p.paused() && p.Now >= p.cutUntil }

func (p *process) pause(until time.Duration) {
	p.pausedUntil = max(p.pausedUntil, until)
	p.After(until-p.Now, p.drain)
}

func (p *process) run(do func()) {
	p.inbox = append(p.inbox, do)
	p.After(0, p.drain)
}

func (p *process) drain() {
	for len(p.inbox) > 0 && !p.paused() {
		do := p.inbox[0]
		p.inbox = p.inbox[1:]
		do()
	}
}

// wakeAt arranges a tick. One that comes too early does no harm, so only an earlier one is ever added.
func (p *process) wakeAt(wake clock.Instant, tick func()) {
	if wake == clock.Never || p.tickAt != 0 && wake >= p.tickAt {
		return
	}
	p.tickAt = wake
	p.After(wake.Sub(p.now()), func() {
		if p.tickAt == wake {
			p.tickAt = 0
			p.run(tick)
		}
	})
}
