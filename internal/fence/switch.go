package fence

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/printable"
)

const requestLifetime = time.Hour

var fencing = Marks{Tainted: true, Guarded: true}

// fence leads from the request to a confirmed off.
func (m *machine) fence() {
	if last := m.lastAttempt(); last != nil && succeeded(*last) {
		m.confirm(m.methodByDevice(), last.Outlets)
		return
	}
	if reason, message := m.unwanted(); reason != "" {
		if m.fresh() {
			m.beginWithdrawal(reason, message)
		}
		return
	}
	if m.attemptRunning() {
		if m.Pause != "" || m.optedOut() != nil || !m.manual() && m.witnessSpeaks() && m.Witness.Heard {
			m.do(Abort{})
		} else if m.risky() != nil || m.dryRun() || claimedByAnother(m.Node) != "" {
			m.do(Abort{UnlessSent: true})
		}
		return
	}
	if len(m.Policies) == 1 {
		m.status.Policy = m.Policies[0].Name
	}
	m.do(m.reads()...)

	found := m.evidence()
	level, off := m.pass(found)
	if m.held != nil && m.manual() && m.record.Spec.ConfirmedOffBy == "" && m.status.Phase == v1alpha1.PhasePending && m.inPhase() > requestLifetime {
		m.close("Expired", "the request was held for an hour, and is dropped so that it cannot cut the power by surprise: "+m.held.message)
		m.held, m.alerted = nil, nil
	}
	if m.held != nil || m.stale || m.status.Phase == v1alpha1.PhaseCancelled || !m.fresh() {
		if m.held != nil && m.status.Phase == v1alpha1.PhaseFencing {
			m.marked(fencing)
		}
		return
	}
	if m.status.Phase == v1alpha1.PhasePending {
		m.status.Evidence = "none is needed for a fence by hand"
		if found != nil {
			m.status.Evidence = found.text
		}
		m.enter(v1alpha1.PhaseFencing, "Tainted", "passed the brakes, and tainted the node so that it gets no new pods")
	}
	switch {
	case !m.marked(fencing):
	case m.record.Spec.ConfirmedOffBy != "":
		m.confirm(v1alpha1.FenceConfirmed, nil)
	case off:
		m.confirm(m.methodByDevice(), level.outlets())
	default:
		m.startAttempt(v1alpha1.PowerOff, level.outlets())
	}
}

// unwanted says why a fence that has not been confirmed should be undone, if it should.
func (m *machine) unwanted() (reason, message string) {
	switch {
	case m.deleted():
		return "Deleted", "the record was deleted"
	case m.recoveryAsked():
		return "RecoveryRequested", "someone asked for the node to be recovered"
	case m.rebooted():
		return "Returned", "the node has rebooted by itself"
	case m.record.Spec.Trigger == v1alpha1.TriggerSilence && m.Kubelet.renewedSince(m.status.LastHeartbeats.Kubelet):
		return "Returned", "the kubelet has renewed its Lease"
	}
	return "", ""
}

// pass applies every brake. Unless one holds, it returns the level to switch, or the one that is off.
func (m *machine) pass(found *evidence) (level Level, off bool) {
	byPerson := m.record.Spec.ConfirmedOffBy != ""
	if off = found != nil && found.off != nil; off {
		level = found.off
	}
	m.held = m.standstill()
	if !byPerson {
		m.held = cmp.Or(m.held, m.ambiguous(), m.unproven(found))
	}
	if !byPerson && !off {
		m.held = cmp.Or(m.held, m.risky())
	}
	if m.held != nil || !m.knowsWorkload() {
		return nil, false
	}
	if m.held = m.pointless(); m.held == nil && !byPerson && !off {
		level = m.nextLevel()
	}
	if m.held == nil && m.dryRun() {
		m.rehearse(level, off || byPerson)
	}
	m.held = cmp.Or(m.held, m.crowded())
	return level, off
}

// nextLevel goes round the levels, so that each has been tried once before any is tried again.
func (m *machine) nextLevel() Level {
	var next Level
	fewest := 0
	for _, level := range m.Levels {
		failures := m.failures(v1alpha1.PowerOff, level.outlets(), time.Time{})
		if level.Problem() == "" && (next == nil || failures < fewest) {
			next, fewest = level, failures
		}
	}
	byHand := "make sure that the machine is off, and run `tenure fence confirm " + m.Node.Name + "`"
	switch {
	case next == nil:
		m.held = &hold{BrakeNeedsAPerson, noLevel(m.Levels) + "; " + byHand}
	case fewest >= int(m.policy().Attempts.Limit):
		m.held = &hold{BrakeNeedsAPerson, "every level has failed " + printable.Count(fewest, "time") + "; " + byHand}
	case m.backingOff(fewest):
		m.held = &hold{BrakeBackoff, "every level has failed and will be tried again; check the devices, or " + byHand}
	}
	if m.held != nil {
		m.alerted = &hold{"NotFenced", m.held.message}
	}
	return next
}

func (m *machine) rehearse(level Level, off bool) {
	plan := "released " + printable.Count(len(m.unfinishedPods()), "pod")
	if !off {
		plan = fmt.Sprintf("switched off %s and %s", names(level.outlets()), plan)
	}
	message := "dry run: Tenure would have " + plan
	// A request by hand must not lie in wait for the day that the policy is enforced.
	if m.manual() && m.status.Phase == v1alpha1.PhasePending {
		m.close(BrakeDryRun, message)
		return
	}
	m.held = &hold{BrakeDryRun, message}
}

func (m *machine) methodByDevice() v1alpha1.FenceMethod {
	if len(touched(m.status)) > 0 {
		return v1alpha1.FenceSwitched
	}
	return v1alpha1.FenceFoundOff
}

func (m *machine) confirm(method v1alpha1.FenceMethod, outlets []v1alpha1.Outlet) {
	if !m.fresh() {
		return
	}
	message := "confirmed off by a status read of " + names(outlets)
	switch method {
	case v1alpha1.FenceFoundOff:
		message = "found off by a status read of " + names(outlets)
	case v1alpha1.FenceConfirmed:
		message = "confirmed off by " + m.record.Spec.ConfirmedOffBy
	case v1alpha1.FenceSwitched:
	}
	m.status.Fence = &v1alpha1.Fence{Time: metav1.NewMicroTime(m.now), Method: method, Outlets: outlets}
	m.status.LastHeartbeats = m.snapshot()
	m.enter(v1alpha1.PhaseFenced, "Fenced", message)
	m.setCondition(v1alpha1.ConditionFenced, metav1.ConditionTrue, string(method), message)
}
