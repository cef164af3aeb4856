package fencing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

// oldestReading is the five seconds that a reading counts for, and time for a Job's report to arrive.
const oldestReading = 7 * time.Second

// judgeRelease is for the decision to take the node out of service, or to delete its pods or its Node.
func (i *incident) judgeRelease(record *v1alpha1.NodeFence) {
	if record.Status.Fence == nil || i.writes() || i.lateRuns != nil {
		i.Fail(ConfirmedFence, "%s is released in the phase %s, and can still write", i.name, record.Status.Phase)
	}
	if !i.Failed() && restsOnReading(record) && i.seemedOffAt < i.createdAt-oldestReading {
		i.Fail(ConfirmedFence, "%s is released, though no device has said that it is off", i.name)
	}
	if !i.Failed() {
		i.judgeEarlyRelease(record)
	}
	if isTest(record) {
		i.Fail(HarmlessTest, "%s is released", i.name)
	}
	i.judgePermission(record, "released")
}

func restsOnReading(record *v1alpha1.NodeFence) bool {
	method := record.Status.Fence.Method
	return (method == v1alpha1.FenceSwitched || method == v1alpha1.FenceFoundOff) && record.Spec.ConfirmedOffBy == ""
}

// judgeDeletion is for the moment at which pods are force-deleted.
func (i *incident) judgeDeletion(record *v1alpha1.NodeFence) {
	if i.Failed() {
		return
	}
	i.Note("release by "+string(record.Status.Fence.Method), i.name)
	if restsOnReading(record) && i.main != nil && i.Now-i.seemedOffAt > oldestReading {
		i.Fail(FreshReading, "%s is released, though it last read off %v ago", i.name, i.Now-i.seemedOffAt)
	}
	if i.main != nil && outOfService(i.node()) == "" {
		i.Fail(InOrder, "the pod of %s is deleted before the node is out of service", i.name)
	}
}

// judgeMarks is for a version of the Node that Tenure is writing.
func (m *machine) judgeMarks(marked *corev1.Node) {
	if outOfService(marked) == corev1.TaintEffectNoExecute && outOfService(m.node()) != corev1.TaintEffectNoExecute &&
		m.main != nil {
		m.Fail(InOrder, "%s gets NoExecute before its pod is deleted", m.name)
	}
	for _, taint := range m.node().Spec.Taints {
		if isForeign(taint) && !slices.Contains(marked.Spec.Taints, taint) {
			m.Fail(InOrder, "%s loses someone else's taint %s", m.name, taint.Key)
		}
	}
}

func (m *machine) judgeWriter() {
	if m.runs != m.main && m.writes() {
		m.Fail(OneWriter, "%s still writes, though its pod was deleted", m.name)
	}
}
