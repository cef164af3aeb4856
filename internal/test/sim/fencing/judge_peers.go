package fencing

import (
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// longestNews is how long a change between peers may take to reach a controller that is not blind.
const longestNews = blindAfter + 2*time.Second

// isLostForLongEnough reports whether the policy has a lostFor, for which the machine has just been out of its peers' reach
// and has written nothing.
func (m *machine) isLostForLongEnough(t *term) bool {
	if m.spec.LostFor == nil || m.peer == nil || m.Now-m.lostAt > longestNews {
		return false
	}
	silent := generously(m.Now-max(m.kubeletAt, m.witnessAt, t.blindAt)) >= lostFor
	return silent && m.kubeletAt <= m.lostFrom+longestNews
}

// judgeCutOff is for a cut that nobody asked for.
func (m *machine) judgeCutOff() {
	if m.spec.OnCutOff == v1alpha1.OnCutOffSpare && m.heardFor > longestNews && m.Now-m.witnessAt > 2*longestNews {
		m.Fail(Spared, "%s is being cut, though a peer has heard it for %v", m.name, m.heardFor)
	}
}

// judgeEarlyRelease is for a machine that Tenure has found off, and has not switched.
func (i *incident) judgeEarlyRelease(record *v1alpha1.NodeFence) {
	early := record.Spec.Trigger == v1alpha1.TriggerSilence && i.Now-i.kubeletAt < i.interval
	if !early || record.Status.Fence.Method != v1alpha1.FenceFoundOff || len(record.Status.Attempts) > 0 {
		return
	}
	i.Note("release before the kubelet is missed", i.name)
	everVerified := i.reportsUUIDs
	for _, other := range i.incidents {
		everVerified = everVerified || other.record.Status.Fence != nil && len(other.record.Status.Fence.Verified) > 0
	}
	if !everVerified {
		i.Fail(VerifiedIfEarly, "%s is released %v after its kubelet renewed", i.name, i.Now-i.kubeletAt)
	}
}
