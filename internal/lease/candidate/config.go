package candidate

import "time"

// The default timings are client-go's usual ones.
const (
	DefaultLeaseDuration = 15 * time.Second
	DefaultRenewDeadline = 10 * time.Second
	DefaultRetryPeriod   = 2 * time.Second
)

// DefaultDrainTimeout is how long work may take to step down, unless it is configured.
func DefaultDrainTimeout(leaseDuration time.Duration) time.Duration { return 4 * leaseDuration }

// Config is a validated election configuration with every default filled in.
type Config struct {
	Namespace, Name string
	Identity        string
	// Process is unique to this candidate. It, and not Identity, marks which terms are its own.
	Process string
	Labels  map[string]string
	// Seed makes the jitter repeatable.
	Seed uint64

	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	DrainTimeout                              time.Duration
	ForeignSilenceWait, ForeignReleaseWait    time.Duration

	SkipRelease bool
	// NeedsPermit lets the candidate hold the Lease only while the last Permit event was a grant.
	NeedsPermit bool
}

// Margin is the time between the deadline for the work to return and the moment when a standby may take the Lease. It
// absorbs clock drift and the time that a program takes to exit.
func Margin(leaseDuration, renewDeadline time.Duration) time.Duration {
	return (leaseDuration - renewDeadline) / 5
}

func (c *Config) margin() time.Duration { return Margin(c.LeaseDuration, c.RenewDeadline) }

// requestTimeout is how long a request may take before it is tried again on a new connection. It leaves
// room for four attempts at each renewal.
func (c *Config) requestTimeout() time.Duration { return (c.RenewDeadline - c.RetryPeriod) / 4 }

// drainTime is how long work may take to step down. Unfit work may well be hung, so it gets only as long as it would
// after a lost term.
func (c *Config) drainTime(cause Cause) time.Duration {
	if cause == Unfit {
		return min(c.DrainTimeout, c.LeaseDuration-c.RenewDeadline)
	}
	return c.DrainTimeout
}

// releaseTimeout bounds how long an unreachable API server can hold up a program's exit.
func (c *Config) releaseTimeout() time.Duration { return c.RenewDeadline / 2 }

// recreateHeadStart is how long a standby leaves a deleted Lease alone, so that a holder without a watch can notice the
// deletion and recreate it.
func (c *Config) recreateHeadStart() time.Duration { return 2 * c.RetryPeriod }

// successorWait is how long a released Lease is left to the successor that a handoff named. That may be a client-go
// standby, so it outlasts the slowest poll. It ends before StandBack, so that other standbys come before the old holder.
func (c *Config) successorWait() time.Duration { return c.RetryPeriod * 9 / 4 }

// StandBack is how long a holder that gave the Lease up waits before it competes again. It outlasts the slowest poll of
// a client-go standby, which is 2.2 retry periods.
func (c *Config) StandBack() time.Duration { return c.RetryPeriod * 5 / 2 }
