package fence

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

const longestBackoff = 10 * time.Minute

func (m *machine) startAttempt(action v1alpha1.Power, outlets []v1alpha1.Outlet) {
	m.status.Attempts = append(m.status.Attempts, v1alpha1.Attempt{
		Action: action, Outlets: outlets, Started: metav1.NewMicroTime(m.now), Timeout: *m.policy().Attempts.Timeout,
	})
	m.note("Switching"+string(action), fmt.Sprintf("switching %s with %s", strings.ToLower(string(action)), names(outlets)), false)
	m.do(Switch{len(m.status.Attempts) - 1})
}

// settleAttempts takes in the result of the running attempt. One that this controller is not running is lost.
func (m *machine) settleAttempts() {
	for i := range m.status.Attempts {
		attempt := &m.status.Attempts[i]
		switch {
		case attempt.Result != "":
			continue
		case m.Job == nil || m.Job.Attempt != i:
			attempt.Result, attempt.Message = v1alpha1.AttemptLost, "its controller was interrupted"
		case m.Job.Result == "":
			continue
		default:
			attempt.Result, attempt.Message = m.Job.Result, m.Job.Message
		}
		attempt.Finished = &metav1.MicroTime{Time: m.now}
		if !succeeded(*attempt) {
			m.note("Attempt"+string(attempt.Result),
				fmt.Sprintf("switching %s with %s did not succeed: %s", strings.ToLower(string(attempt.Action)), names(attempt.Outlets), attempt.Message), true)
		}
	}
}

func succeeded(attempt v1alpha1.Attempt) bool {
	return attempt.Result == v1alpha1.AttemptConfirmed || attempt.Result == v1alpha1.AttemptAlreadyOff
}

func (m *machine) lastAttempt() *v1alpha1.Attempt {
	if len(m.status.Attempts) == 0 {
		return nil
	}
	return &m.status.Attempts[len(m.status.Attempts)-1]
}

func (m *machine) attemptRunning() bool {
	return m.lastAttempt() != nil && m.lastAttempt().Result == ""
}

// mayStillSwitchOff says that some command could yet take effect. Another controller's is waited out on
// this one's own clock, since the two may disagree.
func (m *machine) mayStillSwitchOff() bool {
	return slices.ContainsFunc(m.status.Attempts, func(a v1alpha1.Attempt) bool {
		doubtful := a.Result == v1alpha1.AttemptFailed || a.Result == v1alpha1.AttemptLost
		return a.Action == v1alpha1.PowerOff && (a.Result == "" || doubtful && min(m.now.Sub(a.Started.Time), m.Leading) < a.Timeout.Duration)
	})
}

// failures counts the attempts since the time that the device is to blame for. Interrupted ones count a quarter,
// which still bounds the record when controllers keep dying.
func (m *machine) failures(action v1alpha1.Power, outlets []v1alpha1.Outlet, since time.Time) int {
	quarters := 0
	for _, a := range m.status.Attempts {
		switch {
		case a.Action != action || a.Started.Time.Before(since) || !slices.Equal(a.Outlets, outlets) || succeeded(a):
		case a.Result == v1alpha1.AttemptLost || a.Result == v1alpha1.AttemptNotSent:
			quarters++
		default:
			quarters += 4
		}
	}
	return quarters / 4
}

// backingOff reports whether it is too soon for another round, after this many have failed.
func (m *machine) backingOff(rounds int) bool {
	last := m.lastAttempt()
	if rounds == 0 || last.Finished == nil {
		return false
	}
	backoff := m.policy().Attempts.Backoff.Duration
	return m.now.Sub(last.Finished.Time) < min(backoff<<min(rounds-1, 10), max(backoff, longestBackoff))
}

// configured returns the outlets as they are now, or says which is no longer the one on record.
func (m *machine) configured(outlets []v1alpha1.Outlet) (level Level, changed string) {
	for _, recorded := range outlets {
		if m.Outlets[recorded.Device].Outlet != recorded {
			return nil, "the device " + recorded.Device + " no longer has the outlet that is on record"
		}
		level = append(level, m.Outlets[recorded.Device])
	}
	return level, ""
}
