package fence

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
)

// Workload is what a node runs.
type Workload struct {
	// Pods leaves out DaemonSet and static pods.
	Pods []*corev1.Pod
	// Attachments name the attached volumes, except those of pods that stay on the node.
	Attachments []string
	// Volumes are all the persistent volumes on the node, whichever pod has them. The slice is nil before an
	// isolation begins, and if the volumes cannot be read.
	Volumes []Volume
}

// Volume is persistent storage that a node can write to.
type Volume struct {
	Name string
	// Class is the volume's storage class, if it has one.
	Class string
	// Pod is the pod that mounts the volume, if any does.
	Pod types.UID
}

// NeedsWorkload reports whether a step in this phase, on these facts, is to be given [Facts.Workload].
//
// A new record's workload is read ahead, for the step after its admission. That is left out if the record is about to
// be held, since in a storm such reads would add to the API server's worst moment.
func NeedsWorkload(phase v1alpha1.Phase, facts Facts) bool {
	if phase == created {
		return !facts.Blind && facts.Pause == "" && facts.Storm == ""
	}
	return slices.Contains(from(pending, fencing, isolated, dumping, fenced, releasing, released), phase)
}

// BelongsToNode reports whether the pod is a DaemonSet's or a static one, which cannot run anywhere else.
func BelongsToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return static || owner != nil && owner.Kind == "DaemonSet"
}

// OfStatefulSet reports whether the pod is a StatefulSet's, and so must never run twice.
func OfStatefulSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == "StatefulSet"
}

// Finished reports whether the pod will never run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func forceDeleted(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (w *Workload) unfinishedPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), Finished)
}

// PodNames returns each pod as NAMESPACE/NAME.
func PodNames(pods []*corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, podName(pod))
	}
	return names
}

// ClaimOf returns the name of the PersistentVolumeClaim behind a pod's volume. It is empty if there is none.
func ClaimOf(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	}
	return ""
}

func claimNames(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := ClaimOf(pod, volume); claim != "" {
			names = append(names, pod.Namespace+"/"+claim)
		}
	}
	return names
}

// workLookDelay is how long a fence is held before its pods are read only to tell how urgent it is. When hundreds of
// nodes go silent together, those reads would otherwise add to the API server's worst moment.
const workLookDelay = 30 * time.Second

// recordWork stores whether the node has stateful work, so that an alert can tell how much a held fence matters.
func (m *machine) recordWork() {
	if m.status.Work == "" && m.held != nil && !m.Blind && m.phaseLasted(workLookDelay) {
		m.requireWorkload()
	}
	if m.Workload == nil || m.releaseBegan() {
		return
	}
	stateful := func(pod *corev1.Pod) bool { return OfStatefulSet(pod) || len(claimNames(pod)) > 0 }
	if m.status.Work = v1alpha1.WorkStateless; slices.ContainsFunc(m.Workload.unfinishedPods(), stateful) {
		m.status.Work = v1alpha1.WorkStateful
	}
}
