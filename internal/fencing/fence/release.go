package fence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/printable"
)

// evictionLag is the pause between deleting the pods and setting NoExecute. It lets the eviction controller hear of the
// deletions first. That controller evicts by name, and would otherwise take the replacement of a StatefulSet pod.
const evictionLag = 500 * time.Millisecond

// latePodWatch is the time between two looks at the pods of a running node whose release is waiting. No event tells of
// a pod that is bound there, and the node may already have the out-of-service taint.
const latePodWatch = time.Second

// release is the step of the phases Fenced and Releasing. It checks the fence once more, and then moves the work.
func (m *machine) release() {
	if m.handleSignOfLife() {
		return
	}
	// If the node was alive before the command, the outlet may have switched off another machine. Only the end of the
	// node's heartbeats shows that it was the right one.
	heartbeatsStopped := m.surelyQuiet() || m.openedForSilence() && m.quiet()
	if !m.releaseBegan() && (m.recordDeleted() || m.recoveryRequested()) {
		if heartbeatsStopped && m.requireFreshFacts() {
			m.beginWithdrawal(ReasonWithdrawn, "the fence was called off before anything was released")
		}
		return
	}
	if m.triggeredBy(test) {
		if m.held = m.brakeAt(beforeRelease); m.held == nil && heartbeatsStopped {
			m.endTestOutage()
		}
		return
	}
	if m.leftRunning() {
		if m.requireWorkload() && m.workNotCutOff() != "" {
			m.interruptRelease(m.workNotCutOff())
			return
		}
		m.wakeAfter(latePodWatch)
	}
	if m.handleReleaseBrake() {
		return
	}
	if !heartbeatsStopped && !m.leftRunning() || !m.requireStillFenced() || !m.requireFreshFacts() {
		m.repeatRefusal()
		return
	}

	if m.status.Phase == fenced || !m.releaseBegan() {
		m.beginRelease()
	}
	if !m.ensurePodsDeleted() || !m.reached(m.since(*m.status.Release.PodsDeleted), evictionLag) {
		return
	}
	if m.ensureMarks(outOfService(corev1.TaintEffectNoExecute)) {
		const message = "the pods are deleted, and the node is out of service"
		m.enter(released, ReasonReleased, message)
		m.setCondition(v1alpha1.ConditionReleased, metav1.ConditionTrue, ReasonPodsDeleted, message)
	}
}

// handleReleaseBrake holds the release if a brake applies to it. A person can end that wait by deleting the record.
func (m *machine) handleReleaseBrake() bool {
	if m.held = m.brakeAt(beforeRelease); m.held == nil {
		return false
	}
	if m.recordDeleted() {
		m.abandon()
	}
	return true
}

// requireStillFenced has the fence's method take its last look. That is not needed once a person has confirmed the
// machine off, or once the pods have been deleted under this fence.
func (m *machine) requireStillFenced() bool {
	release := m.status.Release
	podsDeleted := release != nil && release.PodsDeleted != nil && !release.PodsDeleted.Before(&m.status.Fence.Time)
	return m.triggeredBy(confirmation) || podsDeleted || methodOf(m.status).requireStillFenced(m)
}

func (m *machine) beginRelease() {
	if !m.releaseBegan() {
		m.status.Release = &v1alpha1.Release{Began: metav1.NewMicroTime(m.now)}
	}
	// A node that was released with its power on may have started other pods since.
	m.status.Release.PodsDeleted = nil
	m.enter(releasing, ReasonReleasing, "releasing "+printable.Count(len(m.Workload.Pods), "pod"))
}

// ensurePodsDeleted sets the out-of-service taint as NoSchedule, and then force-deletes the pods.
func (m *machine) ensurePodsDeleted() bool {
	if m.status.Release.PodsDeleted != nil {
		return true
	}
	if !m.ensureMarks(outOfService(corev1.TaintEffectNoSchedule)) {
		return false
	}
	pods := slices.DeleteFunc(slices.Clone(m.Workload.Pods), func(pod *corev1.Pod) bool {
		return forceDeleted(pod) || m.neverRanHere(pod)
	})
	if len(pods) > 0 {
		m.deletePods(pods)
		return false
	}
	m.status.Release.PodsDeleted = &metav1.MicroTime{Time: m.now}
	m.note(ReasonPodsDeleted, "deleted the pods, so that they can run elsewhere")
	return true
}

// neverRanHere reports whether the pod was made after the fence, and no kubelet has started it. Such a pod is left
// alone: it tolerates every taint, so its replacement would be bound to the node again, without end.
func (m *machine) neverRanHere(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.StartTime == nil && pod.Status.Phase == corev1.PodPending &&
		!pod.CreationTimestamp.Time.Before(m.status.Fence.Time.Truncate(time.Second))
}

// deletePods asks for the pods to be force-deleted. If they will not go, it tells a person and frees the slot.
func (m *machine) deletePods(pods []*corev1.Pod) {
	refusal := m.Refused.DeletePods
	if m.mayTry(refusal) {
		m.recordReleased(pods)
		m.do(DeletePods{Pods: pods, LastAlive: m.now.Add(-m.Kubelet.Silence)})
	}
	switch {
	case !m.deletionStuck(refusal):
	case m.stopgapIsOver():
		m.resumeStopgap() // A pod that will not go must not keep the node's power on.
	case m.recordDeleted() && !m.mustStayIsolated():
		m.abandon()
	default:
		m.held = newProblem(BrakePodsNotDeleted,
			"these pods cannot be deleted: %s%s; %s", Some(PodNames(pods)), refusal.because(), m.waysOut())
		m.alerted = m.held
	}
}

// recordReleased adds the pods and their claims to those that the record names.
func (m *machine) recordReleased(pods []*corev1.Pod) {
	const mostNamed = 250
	release := m.status.Release
	add := func(named *[]string, names []string) {
		for _, name := range names {
			switch i, known := slices.BinarySearch(*named, name); {
			case known:
			case len(*named) < mostNamed:
				*named = slices.Insert(*named, i, name)
			default:
				release.Truncated = true
			}
		}
	}
	add(&release.Pods, PodNames(pods))
	for _, pod := range pods {
		add(&release.Volumes, claimNames(pod))
	}
}
