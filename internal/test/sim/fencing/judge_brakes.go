package fencing

import (
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// judgeHandsOff is for anything that is done to a machine.
func (m *machine) judgeHandsOff(done string) {
	if m.api.paused {
		m.Fail(Paused, "%s is being %s", m.name, done)
	}
	// Whoever deletes a Node waits for its pods to go, so one whose machine was switched off is still released.
	deleted := m.node().DeletionTimestamp != nil
	if m.claimed() && (done != "released" || !deleted || m.seemedOffAt < m.kubeletAt-time.Second) {
		m.Fail(Claimed, "%s is being %s", m.name, done)
	}
}

func (m *machine) claimed() bool {
	return m.node().DeletionTimestamp != nil || slices.ContainsFunc(m.node().Spec.Taints, isForeign)
}

func (m *machine) optedOut() bool { return m.node().Labels[optOutLabel] == "false" }

// judgePermission is for a cut or a release, whoever asked for it.
func (m *machine) judgePermission(record *v1alpha1.NodeFence, done string) {
	m.judgeHandsOff(done)
	if m.optedOut() {
		m.Fail(OptedOut, "%s is being %s", m.name, done)
	}
	if m.api.policies[0].Spec.Mode != v1alpha1.ModeEnforce && !isTest(record) {
		m.Fail(DryRun, "%s is being %s", m.name, done)
	}
}

// judgeAmbiguity counts a second policy from when a watch has brought it to the controller.
func (m *machine) judgeAmbiguity(t *term, attempt v1alpha1.Attempt) {
	if len(m.api.policies) > 1 && slices.Contains(t.cache.policies, m.api.policies[1]) &&
		m.api.policies[1].Spec.NodeSelector.MatchLabels[hostnameLabel] == m.name {
		m.Fail(Ambiguous, "%s is being cut, though two policies select it", m.name)
	}
	for _, other := range m.machines {
		same := m.api.addresses[outletKey{bmc, other.index}] == m.api.addresses[outletKey{bmc, m.index}]
		if other != m && same && len(m.spec.Power) > 0 {
			m.Fail(Ambiguous, "%s is being cut at %s, though it shares an outlet with %s",
				m.name, attempt.Outlets[0].Device, other.name)
		}
	}
}

// judgeNeed is for a cut that nobody asked for.
func (i *incident) judgeNeed(t *term) {
	stateless := (i.main == nil || i.main.owner != "StatefulSet") && i.attached == ""
	if i.main == nil && i.late == nil || stateless && i.spec.OnlyStateful {
		i.Fail(NothingToMove, "%s is being cut", i.name)
	}
	down := milestone{at: min(i.kubeletAt, i.createdAt)}
	if i.node().Spec.Unschedulable && down.mostElapsed(t) < rebootGrace {
		i.Fail(RebootGrace, "%s is being cut after %v", i.name, i.Now-down.at)
	}
}

// clearlySilent reports whether the machine has been silent for so long that the controller must have noticed. A
// kubelet's interval may be unknown to it, or may seem as long as an outage was.
func (m *machine) clearlySilent(p *process) bool {
	overdue := max(m.leaseDuration, m.longestGap)*11/10 + 2*time.Second
	if m.hasWitness && m.frozenUntil == 0 && m.api.leases[m.index].witness != nil {
		overdue = 4*witnessInterval + m.slowing()
	} else if m.api.leases[m.index].kubelet == nil {
		return false
	}
	return m.Now-max(m.kubeletAt, m.witnessAt, m.reportedAt, p.bootSeenAt[m.index], p.troubledAt) > overdue
}

// clearlySuspect also requires that nothing has said that the machine is off.
func (m *machine) clearlySuspect(p *process) bool {
	if m.node() == nil || !m.clearlySilent(p) || m.seemedOffAt >= max(m.kubeletAt, m.witnessAt)-time.Second {
		return false
	}
	// A record keeps what it last knew of the power until it learns better.
	record := m.openRecord()
	return record == nil || record.Status.Fence == nil && !record.Status.ReadsOff
}

// storm reports whether a group of the machine has too many suspects. If it is about to be cut, it counts as one.
func (m *machine) storm(p *process, aboutToBeCut bool) bool {
	suspects, inRack := 0, 0
	for _, other := range m.machines {
		if other == m && aboutToBeCut || other.clearlySuspect(p) {
			if suspects++; other.inRack() {
				inRack++
			}
		}
	}
	return suspects > min(m.policyLimit, m.clusterLimit) || m.spec.FailureDomain != "" && m.inRack() && inRack == 2
}

// judgeNumbers is for the brakes that count nodes. They go by the controller's caches, so they are judged only while
// those have the Nodes that there are.
func (m *machine) judgeNumbers(t *term, forced bool) {
	if t.cache.nodes != m.api.nodes && m.Now < t.staleUntil {
		return
	}
	if m.storm(t.process, true) && !forced {
		m.Fail(Storm, "%s is being cut", m.name)
	}
	members, live, switchedOff := 1, 0, 0
	for _, other := range m.machines {
		if other == m || other.node() == nil {
			continue
		}
		if other.inEtcd() {
			if members++; !other.clearlySilent(t.process) {
				live++
			}
		}
		if record := other.openRecord(); record != nil && record.Status.Fence != nil &&
			record.Status.Fence.Method == v1alpha1.FenceSwitched && other.switchedOff && !m.miswired &&
			record.Spec.BootID == other.bootID && record.Spec.NodeUID == other.node().UID {
			switchedOff++
		}
	}
	if m.inEtcd() && live <= members/2 {
		m.Fail(Quorum, "%s is being cut, and only %d of %d members are left", m.name, live, members)
	}
	if 2*switchedOff >= len(m.machines) && !forced {
		m.Fail(HalfOff, "%s is being cut, with %d nodes left off", m.name, switchedOff)
	}
}

func (i *incident) judgeConcurrency(t *term) {
	var switching int32
	for _, f := range t.attempts {
		cuts := f.record.Status.Attempts[f.progress.Attempt].Action == v1alpha1.PowerOff
		if stored := i.api.record(f.record.UID); cuts && f.node != i.index && !f.aborted && stored != nil &&
			stored.Status.Phase == v1alpha1.PhaseFencing {
			switching++
		}
	}
	if switching >= i.spec.MaxConcurrent {
		i.Fail(Concurrency, "%s is being cut while %d others are", i.name, switching)
	}
}
