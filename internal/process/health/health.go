// Package health decides from the results of a check whether a program is healthy. It is pure, like package candidate.
package health

import (
	"time"

	"github.com/tenure/tenure/internal/clock"
)

const (
	// firstPause is the time between the first two checks of a program that has not passed yet. It doubles up to the
	// period, so that a program which starts fast is used soon.
	firstPause = 25 * time.Millisecond
	// reminderPeriod is how often a program that stays unhealthy is reported again.
	reminderPeriod = time.Minute
)

// Config says how to judge.
type Config struct {
	// Period is the time between the starts of two checks.
	Period time.Duration
	// Failures is how many checks in a row must fail before a healthy program is unhealthy. One pass makes it healthy.
	Failures int
	// StartTime is how long the program may take to pass its first check. Until then it is neither healthy nor unhealthy.
	StartTime time.Duration
}

// News is what a check has changed.
type News int

const (
	// NoNews means that the last verdict, if any, stands.
	NoNews News = iota
	// Healthy means that the program has become healthy.
	Healthy
	// Unhealthy means that the program has become unhealthy, or is due a reminder that it still is.
	Unhealthy
)

// State is the record of one program's checks. It is a value.
type State struct {
	cfg      Config
	verdict  News
	failures int
	pause    time.Duration
	// reportAt is the earliest time at which a program that is not healthy is reported.
	reportAt, next clock.Instant
}

// New returns the state of a program that has just started. Its first check is due at once.
func New(cfg Config, now clock.Instant) State {
	return State{cfg: cfg, pause: min(firstPause, cfg.Period), reportAt: now.Add(cfg.StartTime), next: now}
}

// Next is when the next check is due.
func (s State) Next() clock.Instant { return s.next }

// Step takes the result of a check that began at the given time.
func Step(s State, passed bool, began, now clock.Instant) (State, News) {
	if passed {
		s.pause, s.failures = s.cfg.Period, 0
	} else {
		s.failures++
	}
	s.next, s.pause = began.Add(s.pause), min(2*s.pause, s.cfg.Period)
	switch {
	case passed && s.verdict != Healthy:
		s.verdict, s.reportAt = Healthy, 0
	case s.failures >= s.cfg.Failures && now >= s.reportAt:
		s.verdict, s.reportAt = Unhealthy, now.Add(reminderPeriod)
	default:
		return s, NoNews
	}
	return s, s.verdict
}
