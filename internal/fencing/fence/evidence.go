package fence

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// evidence is a reason to fence a node that nobody asked to have fenced.
type evidence struct {
	text string
	// took is how long the node had to be watched for this evidence. After a storm, it is watched that long again.
	took time.Duration
	// offLevel is the level that reads off, if that is the evidence.
	offLevel Level
	// byPeers says that the evidence rests on the node being lost.
	byPeers bool
}

// precision is what the times in the evidence are rounded to.
const precision = 100 * time.Millisecond

// evidenceOfDeath returns what shows the node to be dead, or nil. It returns the kubelet's long silence even if the
// witness is alive, so that a record is opened, in which [BrakeWitnessAlive] tells a person.
func (v *view) evidenceOfDeath() *evidence {
	bySilence, byPeers := v.evidenceOfSilence(), v.evidenceOfLoss()
	// A level that reads off needs no command, and so comes first.
	if bySilence == nil || byPeers != nil && (byPeers.offLevel != nil || bySilence.offLevel == nil) {
		return byPeers
	}
	bySilence.text += v.peersView()
	return bySilence
}

// evidenceOfSilence is for a node whose kubelet has missed a renewal.
func (v *view) evidenceOfSilence() *evidence {
	if v.Blind || !v.kubeletMissed() {
		return nil
	}
	silentFor, witnessSilentFor := v.policy().SilentFor.Duration, v.policy().WitnessSilentFor.Duration
	kubelet := fmt.Sprintf("the kubelet has been silent for %v", v.Kubelet.Silence.Round(precision))

	if i := slices.IndexFunc(v.Levels, v.readsOff); i >= 0 && !v.witnessOnTime() {
		devices := deviceNames(v.Levels[i].outlets())
		return &evidence{text: kubelet + ", and the power reads off on " + devices, offLevel: v.Levels[i]}
	}
	if sender := v.noticeFrom(v.Kdump.Addresses); sender != "" {
		return &evidence{text: kubelet + ", and a kdump notice has come from " + sender, took: v.kubeletDue()}
	}
	witnessOverdue := v.HasWitness() && !v.witnessOnTime()
	if witnessOverdue && v.reportedSilence() >= witnessSilentFor && v.reached(v.Witness.Silence, witnessSilentFor) {
		return &evidence{
			text: fmt.Sprintf("%s, and its peers have not heard the witness for %v", kubelet, witnessSilentFor),
			took: max(witnessSilentFor, v.kubeletDue()),
		}
	}
	if needed := v.witnessSilenceNeeded(); witnessOverdue && v.reached(v.Witness.Silence, needed) {
		return &evidence{
			text: fmt.Sprintf("%s, and the witness for %v", kubelet, v.Witness.Silence.Round(precision)),
			took: max(needed, v.kubeletDue()),
		}
	}
	// A witness that has only just fallen silent is waited for, however long the kubelet has been silent.
	witnessInGrace := witnessOverdue && !v.reached(v.Witness.Silence, silentFor)
	if v.reached(v.Kubelet.Silence, silentFor) && !witnessInGrace {
		return &evidence{text: kubelet, took: silentFor}
	}
	return nil
}

// firstEvidenceOfDeath is for a node that no controller has yet found dead, whose kubelet may just be slow.
func (v *view) firstEvidenceOfDeath() *evidence {
	if v.mayRenewSlowly() {
		return nil
	}
	return v.evidenceOfDeath()
}

// evidenceOfCondition returns an unhealthy condition that has lasted as long as its policy asks, or nil.
func (v *view) evidenceOfCondition() *evidence {
	for _, c := range unhealthyConditions(v.Node, v.Policies) {
		if !v.Blind && v.reached(v.conditionAge(corev1.NodeConditionType(c.Type)), c.For.Duration) {
			return &evidence{
				text: fmt.Sprintf("the condition %s has been %s for %v", c.Type, c.Status, c.For.Duration),
				took: c.For.Duration,
			}
		}
	}
	return nil
}

// unhealthyConditions returns the conditions that the policies list and the node has, for however short a time.
func unhealthyConditions(node *corev1.Node, policies []*v1alpha1.FencePolicy) (present []v1alpha1.UnhealthyCondition) {
	for _, policy := range policies {
		for _, listed := range policy.Spec.UnhealthyConditions {
			if hasCondition(node, corev1.NodeConditionType(listed.Type), corev1.ConditionStatus(listed.Status)) {
				present = append(present, listed)
			}
		}
	}
	return present
}

func hasCondition(node *corev1.Node, kind corev1.NodeConditionType, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == kind && c.Status == status
	})
}

// healthy reports whether the node has none of the conditions that its policies list.
func (f *Facts) healthy() bool { return len(unhealthyConditions(f.Node, f.Policies)) == 0 }

// conditionAge is how long the condition has been seen with its present status. The clock restarts after blindness.
func (f *Facts) conditionAge(kind corev1.NodeConditionType) time.Duration {
	return min(f.Conditions[kind], f.Seeing)
}

// silentNodeReads returns the reads that would show a silent node to be off. They come often at first, and less often
// as the silence lasts.
func (f *Facts) silentNodeReads() (reads []Read) {
	overdue := f.kubeletMissed() && !f.witnessOnTime()
	for _, level := range f.Levels {
		if !overdue && !f.readsEarly(level) {
			continue
		}
		maxAge := min(max(f.Kubelet.Silence/4, 2*time.Second), time.Minute)
		if f.readsEarly(level) && (!f.lost() || f.Peers.Loss.age() < readingLifetime) {
			maxAge = 500 * time.Millisecond // A BMC takes a moment to notice that the power has gone.
		}
		if level.all(Outlet.isOff) {
			maxAge = min(maxAge, readingLifetime/2) // A reading of off is evidence, and must not lapse.
		}
		if level.jobs() > 0 {
			maxAge = min(max(f.Kubelet.Silence/2, 15*time.Second), 5*time.Minute) // Each read costs a pod.
		}
		if level.Problem() == "" {
			reads = append(reads, Read{level.outlets(), maxAge})
		}
	}
	return reads
}

func asActions(reads []Read) (actions []Action) {
	for _, read := range reads {
		actions = append(actions, read)
	}
	return actions
}

// recordPower stores whether a silent node reads off, so that every replica knows that the node is no suspect. A failed
// or old reading changes nothing, because a machine under repair often has its BMC unplugged.
func (m *machine) recordPower() {
	switch {
	case m.beating():
		m.status.ReadsOff = false
	case slices.ContainsFunc(m.Levels, Level.trustedOff):
		m.status.ReadsOff = true
	case slices.Concat(m.Levels...).some(Outlet.isOn):
		m.status.ReadsOff = false
	}
}
