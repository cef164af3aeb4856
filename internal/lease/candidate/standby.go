package candidate

import (
	"time"

	"github.com/tenure/tenure/internal/clock"
)

func (m *machine) standBy() {
	if m.releaseBy != 0 {
		if !m.advanceRelease() {
			return
		}
		m.releaseBy = 0
	}
	if m.leaving != noCause {
		m.finish(m.leaving)
		return
	}
	switch {
	case !m.waitToSend():
	case m.link.mustRead:
		m.send(Request{Verb: Get})
	case m.mayCompete() && m.waitUntil(m.takeAt()):
		m.claim()
	case m.holderIsProvedDead():
		m.releaseDeadTerm()
	case !m.view.absent && m.mustTellTwin():
		m.store(m.leaseWithTwinNote())
	case m.waitUntil(m.link.lastNews.Add(m.quietLimit())):
		m.send(Request{Verb: Get, probe: m.link.watch.open})
	}
}

func (m *machine) mayCompete() bool {
	return m.leaving == noCause && !m.lacksPermit && !m.unfit && m.releaseBy == 0
}

// takeAt is when to try for the Lease, if it stays as it is.
func (m *machine) takeAt() clock.Instant {
	v := m.view
	switch {
	case v.absent && v.existed:
		return max(v.absentSince.Add(m.cfg.recreateHeadStart()), m.link.headStartUntil)
	case v.absent:
		return 0
	case v.lacksDuration():
		return clock.Never
	case v.byTenure && m.owns(v.record):
		return max(v.freeAt(), m.standBackUntil, v.reservedUntil)
	case v.holder != "" && m.isLeftToAnother(v.record):
		// The holder did not release the Lease, so the successor's turn comes when it expires.
		return max(v.freeAt(), m.link.headStartUntil).Add(m.cfg.successorWait())
	case v.holder != "":
		return max(v.freeAt(), m.link.headStartUntil)
	default:
		return max(v.freeAt(), v.reservedUntil)
	}
}

// quietLimit is how long a standby goes without news before it reads the Lease. With a watch, it reads only when a
// renewal is overdue, because a frozen watch looks just like a dead holder.
func (m *machine) quietLimit() time.Duration {
	if !m.link.watch.open {
		return m.cfg.RetryPeriod
	}
	// A holder with a longer duration than ours presumably renews that much less often.
	scale := max(1, float64(m.view.duration)/float64(m.cfg.LeaseDuration))
	return time.Duration(1.5 * scale * float64(m.cfg.RetryPeriod))
}

func (m *machine) startRelease() {
	if !m.cfg.SkipRelease {
		// The release does not pay for the failures of the renewals before it.
		m.releaseBy, m.link.retryAt, m.link.failures = m.now.Add(m.cfg.releaseTimeout()), 0, 0
	}
}

// advanceRelease takes the next step in giving up the Lease, and reports whether the release is over.
func (m *machine) advanceRelease() (done bool) {
	v := m.view
	ours := !v.absent && v.byTenure && !v.stamp.Released && m.owns(v.record) && v.lease.Spec.Strategy == nil
	// A release says that nobody is working, which a term that never finished its probation cannot know.
	releasable := ours && m.now >= v.doubts.until() && (v.stamp.Term == m.lastWorkedTerm || m.now >= v.forgottenUntil)
	mayHaveWon := len(m.term.unsettled) > 0 && (m.link.awaited != 0 || m.link.mustRead)
	if !releasable && !mayHaveWon {
		return true
	}
	switch {
	case m.waitUntil(m.releaseBy):
		m.do(NotReleased)
		return true
	case !m.waitToSend():
	case m.link.mustRead:
		m.send(Request{Verb: Get})
	default:
		m.store(m.releasedLease())
		if v.stamp.Term == m.termName() {
			// This term never began. The next needs another name, or a saved copy of this release would pass for its own.
			m.terms++
		}
		// A successor can begin as soon as this lands. Even a conflict does not show that it has not, since a
		// request that is repeated on its way conflicts with itself.
		m.view.doubts.exclusiveUntil = 0
	}
	return false
}
