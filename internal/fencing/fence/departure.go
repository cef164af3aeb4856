package fence

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// RepeatWindow is the time within which a node's third fence leaves it off.
	RepeatWindow   = time.Hour
	repeatLimit    = 3
	fencedTooOften = "this is its third fence in an hour"
	// finalizerGrace lets a working controller, such as the one for Jobs, remove its finalizer without an alert.
	finalizerGrace = 5 * time.Second
)

// awaitDeparture is the step of the phase Released. It keeps the power off until the node's pods and volume
// attachments are gone, and until no earlier command to cut it can still arrive.
func (m *machine) awaitDeparture() {
	switch {
	case m.handleSignOfLife():
	case m.stopgapIsOver():
		m.resumeStopgap()
	case !m.requireWorkload():
	case m.leftRunning() && (m.workNotCutOff() != "" || !m.isolationStands()):
		m.interruptRelease(cmp.Or(m.workNotCutOff(), storageNotCut))
	case !m.ensurePodsGone():
	case m.stillPowered():
		m.resumeStopgap()
	case m.handleAttachedVolumes():
	case !m.cutMayStillArrive() && m.requireFreshFacts():
		m.followAfterRelease()
	}
}

func (m *machine) releaseOverdue() bool { return m.phaseLasted(m.policy().ReleaseTimeout.Duration) }

// ensurePodsGone force-deletes the pods that have been evicted since the release. It waits for the finalizers of
// deleted pods, but only until the release is overdue.
func (m *machine) ensurePodsGone() bool {
	var evicted []*corev1.Pod
	var finalizing, rebound []string
	for _, pod := range m.Workload.Pods {
		switch {
		case forceDeleted(pod):
			finalizing = append(finalizing,
				fmt.Sprintf("%s (finalizer %s)", podName(pod), strings.Join(pod.Finalizers, ", ")))
		case pod.DeletionTimestamp != nil:
			evicted = append(evicted, pod)
		default:
			rebound = append(rebound, podName(pod))
		}
	}
	if len(evicted) > 0 {
		if !m.handleReleaseBrake() && m.requireFreshFacts() {
			m.deletePods(evicted)
		}
		return false
	}
	if len(rebound) > 0 {
		m.noteOnce(ReasonRebound, "these pods tolerate the taints, were bound to the node again, "+
			"and will run only when it is back: "+Some(rebound))
	}
	if len(finalizing) == 0 {
		return true
	}
	if m.releaseOverdue() || m.phaseLasted(finalizerGrace) {
		m.alert(ReasonPodsStuck,
			"a finalizer keeps these pods from being replaced; have its owner remove it: %s", Some(finalizing))
	}
	return m.releaseOverdue()
}

// handleAttachedVolumes keeps the node off while volumes are attached to it. Once the release is overdue, a person can
// end that wait.
func (m *machine) handleAttachedVolumes() bool {
	switch {
	case len(m.Workload.Attachments) == 0:
		return false
	case !m.releaseOverdue():
		return true
	case m.recoveryRequested() || m.recordDeleted():
		return false
	}
	m.alert(ReasonVolumesAttached,
		"the node stays off while these volumes are attached: %s; check their CSI driver, or run %s",
		Some(slices.Clone(m.Workload.Attachments)), m.command("recover"))
	return true
}

// followAfterRelease decides what becomes of a node that is off, and whose work has left.
func (m *machine) followAfterRelease() {
	leaveOff := func(reason, why string) { m.enter(off, reason, m.staysOff(why)) }
	switch {
	case m.storageIsCut():
		m.enter(
			reconnecting,
			ReasonReconnecting,
			"the node is off and its pods and volumes are gone, so its isolation ends",
		)
	case m.policyDeletesNode() && !m.recoveryRequested():
		m.enter(
			deleting,
			ReasonDeletingNode,
			"the node is off and its pods and volumes are gone, so the Node is deleted",
		)
	case byWatchdog(m.status):
		m.enter(recovering, ReasonDeparted, "the node's pods and volume attachments are gone; waiting for it to boot")
	case !switchedOffByTenure(m.status):
		leaveOff(ReasonStayingOff, "Tenure did not switch it off")
	case len(m.Policies) != 1:
		leaveOff(ReasonStayingOff, "no single policy selects it any more")
	case m.policy().AfterRelease != v1alpha1.AfterReleasePowerOn:
		leaveOff(ReasonStayingOff, "its policy says so")
	case m.countRecentFences() >= repeatLimit:
		m.status.FencedTooOften = true
		leaveOff(ReasonFencedTooOften, fencedTooOften)
	default:
		m.enter(poweringOn, ReasonDeparted, "the node's pods and volume attachments are gone")
	}
}

// countRecentFences counts this fence, and the node's others within the [RepeatWindow].
func (m *machine) countRecentFences() int {
	count := 1
	for _, other := range m.Others {
		if other.Spec.NodeUID == m.Node.UID && !IsTest(other) && m.fencedRecently(other, m.now) {
			count++
		}
	}
	return count
}

func (d *deadlines) fencedRecently(record *v1alpha1.NodeFence, now time.Time) bool {
	fence := record.Status.Fence
	return fence != nil && !d.reached(now.Sub(fence.Time.Time), RepeatWindow)
}

func (f *Facts) staysOff(why string) string {
	return "the node stays off, because " + why + "; " + f.command("recover") + " switches it on"
}

// stayOff is the step of the phase Off.
func (m *machine) stayOff() {
	switch {
	case m.handleSignOfLife() || !m.ensureMarks(offMarks):
	case m.recordDeleted():
		m.abandon()
	case m.recoveryRequested():
		m.beginRequestedPowerOn()
	case m.status.FencedTooOften:
		m.alerted = &problem{ReasonRepeatedFailure, m.staysOff(fencedTooOften)}
	}
}

func (f *Facts) policyDeletesNode() bool {
	return len(f.Policies) == 1 && f.policy().AfterRelease == v1alpha1.AfterReleaseDeleteNode
}

// deleteNode is the step of the phase Deleting. The record closes in closeWithoutNode, once the Node is gone.
func (m *machine) deleteNode() {
	switch {
	case m.handleSignOfLife() || !m.ensureMarks(offMarks):
	case m.recordDeleted():
		m.abandon()
	case m.Node.DeletionTimestamp != nil:
		if m.releaseOverdue() {
			m.alert(ReasonNodeStuck,
				"a finalizer keeps the Node; have its owner remove it: %s", Some(slices.Clone(m.Node.Finalizers)))
		}
	case m.recoveryRequested():
		m.beginRequestedPowerOn()
	case !m.policyDeletesNode():
		if m.requireFreshFacts() {
			m.followAfterRelease()
		}
	case !m.handleReleaseBrake() && m.requireFreshFacts():
		refusal := m.Refused.DeleteNode
		if m.mayTry(refusal) {
			m.do(DeleteNode{})
		}
		if m.deletionStuck(refusal) {
			m.alert(ReasonNodeStuck, "the Node cannot be deleted%s; %s", refusal.because(), m.waysOut())
		}
	}
}
