package candidate

import (
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/stamp"
)

type phase int

const (
	// standby has no term.
	standby phase = iota
	// probation holds and renews the Lease, but starts no work until any holder that the candidate cannot see has been
	// waited out. That is needed after a deletion, because a create cannot show that no other Lease came and went since
	// the last read. It is also needed after taking over what may be a saved copy.
	probation
	// leading works and renews.
	leading
	// draining renews while the cancelled work winds down.
	draining
	// ended has lost its term and waits for the work to return.
	ended
)

// term is the present term or, in standby, the one being tried for.
type term struct {
	Deadlines
	phase       phase
	token       int64
	acquired    time.Time
	transitions int32
	renewAt     clock.Instant
	// drainBy is when a drain times out, and drainCause why it began.
	drainBy    clock.Instant
	drainCause Cause

	last write
	// unsettled are the writes whose outcome is not known yet.
	unsettled []write
}

// write is one attempt to win or renew the term.
type write struct {
	renewTime time.Time
	sent      clock.Instant
	// visible is when the first write was sent whose renewTime falls in the same second as this one's. client-go
	// compares whole seconds, so its standbys may be timing the Lease from that first write.
	visible clock.Instant
}

func (t term) holding() bool {
	return t.phase == probation || t.phase == leading || t.phase == draining
}
func (t term) working() bool { return t.phase == leading || t.phase == draining || t.phase == ended }

func (m *machine) termName() string {
	return m.cfg.Process + "-" + strconv.FormatUint(m.terms+1, 10)
}

// claim sends a write that wins or renews the term.
func (m *machine) claim() {
	last := m.term.last
	w := write{renewTime: m.time.Wall.Truncate(time.Microsecond), sent: m.now, visible: m.now}
	if !w.renewTime.After(last.renewTime) {
		// The wall clock stepped back. A repeated renewTime would hide a renewal from the standbys.
		w.renewTime = last.renewTime.Add(m.now.Sub(last.sent) + time.Microsecond).Truncate(time.Microsecond)
	}
	if w.renewTime.Unix() == last.renewTime.Unix() {
		w.visible = last.visible
	}
	if m.term.phase == standby {
		m.term.acquired, m.term.transitions = w.renewTime, m.nextTransitions()
	}
	m.term.last = w
	m.term.unsettled = append(slices.DeleteFunc(slices.Clone(m.term.unsettled), m.tooOld), w)
	m.store(m.claimedLease(w.renewTime))
}

func (m *machine) tooOld(w write) bool { return m.now >= m.deadlines(w).ValidUntil }

func (m *machine) deadlines(w write) Deadlines {
	stopBy := w.visible.Add(m.cfg.LeaseDuration - m.cfg.margin())
	validUntil := min(w.sent.Add(m.cfg.RenewDeadline), stopBy.Add(-m.cfg.margin()))
	return Deadlines{ValidUntil: validUntil, StopBy: stopBy, Renewed: w.sent}
}

func (m *machine) renew() {
	m.waitUntil(m.term.ValidUntil)
	switch {
	case !m.waitToSend():
	case m.link.mustRead:
		m.send(Request{Verb: Get})
	case m.view.absent || m.waitUntil(m.term.renewAt):
		m.claim()
	}
}

// judgeOwnTerm wins, renews or ends this candidate's term according to a new version of the Lease.
func (m *machine) judgeOwnTerm() {
	unsettled := m.term.unsettled
	m.term.unsettled = nil

	if m.view.lease.Spec.Strategy != nil {
		if m.term.holding() {
			m.endTerm(Coordinated)
		}
		m.leave(Coordinated)
		return
	}
	if !m.view.heldBy(m.termName()) {
		if m.term.holding() {
			m.endTerm(Deposed)
		}
		return
	}
	// A write counts as acknowledged however it comes back: in its reply, a watch event or a read.
	for _, w := range unsettled {
		if w.renewTime.Equal(m.view.stamp.RenewTime.Time) && !m.tooOld(w) {
			m.acknowledge(w)
		}
	}
	if m.view.lease.Annotations[stamp.HandoffAnnotation] == m.termName() {
		m.stepDown(HandedOff)
	}
	if m.view.lease.Annotations[stamp.RenewAnnotation] == m.termName() {
		m.term.renewAt = m.now
	}
}

func (m *machine) acknowledge(w write) {
	t := &m.term
	if t.phase == ended || t.phase == standby && !m.mayCompete() {
		return
	}
	t.Deadlines = m.deadlines(w)
	t.renewAt = min(w.sent.Add(m.cfg.RetryPeriod), w.visible.Add(max(m.cfg.RetryPeriod, time.Second)))
	if t.phase == standby {
		t.phase, t.token = probation, m.view.version
	}
	switch {
	case t.phase == probation && w.sent < m.view.workAt():
		t.renewAt = min(t.renewAt, m.view.workAt())
	case t.phase == probation:
		t.phase, m.lastWorkedTerm, m.warnedKeptOut = leading, m.termName(), false
		m.recordOwnVersion()
		m.do(Begin{Token: t.token, Deadlines: t.Deadlines})
	default:
		m.recordOwnVersion()
		m.publishDeadlines()
	}
}

func (m *machine) publishDeadlines() {
	if m.term.phase == draining {
		m.term.StopBy = min(m.term.StopBy, m.term.drainBy)
	}
	m.do(m.term.Deadlines)
}

// handlePermit ends the term when the permit is withdrawn. The candidate still holds the Lease, so it releases it once
// the work has returned.
func (m *machine) handlePermit(granted bool) {
	if m.lacksPermit = !granted; m.lacksPermit && m.term.holding() {
		m.term.drainCause = max(m.term.drainCause, Expired)
		m.endTerm(Expired)
	}
}

// handleEvacuation reacts to a write that an evacuation refused, and returns how long to wait before the next. A
// draining holder keeps trying to renew, since the evacuation may end first. If it does not, the term runs out.
func (m *machine) handleEvacuation() time.Duration {
	switch m.term.phase {
	case leading:
		m.stepDown(Evacuated)
	case probation:
		m.endTerm(Evacuated)
	case standby:
		if !m.warnedKeptOut {
			m.warnedKeptOut = true
			m.do(KeptOut)
		}
		return m.cfg.StandBack()
	case draining, ended:
	}
	return m.cfg.RetryPeriod
}

// stepDown cancels the work and goes on renewing until it returns.
func (m *machine) stepDown(cause Cause) {
	if m.term.phase != leading {
		return
	}
	m.term.phase, m.term.drainCause, m.term.drainBy = draining, cause, m.now.Add(m.cfg.drainTime(cause))
	m.publishDeadlines()
	m.do(Drain{cause})
}

func (m *machine) endTerm(cause Cause) {
	if m.term.phase == probation {
		m.closeTerm()
		return
	}
	if m.term.phase == leading {
		// After a pause, StopBy may have passed before the work was ever cancelled. The work then gets one margin in
		// which to return, since an exit would take that long too.
		m.term.StopBy = max(m.term.StopBy, m.now.Add(m.cfg.margin()))
	}
	m.term.phase = ended
	m.do(End{cause})
}

// closeTerm returns to standby. Nothing runs under the term any more.
func (m *machine) closeTerm() {
	m.terms++
	m.term = term{last: m.term.last, unsettled: m.term.unsettled}
	// Without a watch, an unseen edit would make the release conflict, and a release cannot be retried safely. So the
	// Lease is read first.
	m.link.mustRead = m.link.mustRead || m.link.cutOff || !m.link.watch.open
}

func (m *machine) handleWorkReturned() {
	t := m.term
	switch t.phase {
	case standby, probation:
		return
	case leading:
		m.leaving = Returned
		m.do(End{Returned})
	case draining:
		m.do(End{t.drainCause})
	case ended:
	}
	m.do(DropRecord{})
	m.closeTerm()
	if t.drainCause == HandedOff || t.drainCause == Evacuated || t.drainCause == Unfit {
		m.standBackUntil = m.now.Add(m.cfg.StandBack())
	}
	if m.leaving != noCause || t.drainCause != noCause {
		m.startRelease()
	}
}

// overrun finishes without a release, because the work is still running.
func (m *machine) overrun() {
	if m.term.holding() {
		m.do(End{Overran})
	}
	m.term.phase = ended
	m.finish(Overran)
}
