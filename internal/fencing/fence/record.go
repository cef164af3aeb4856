package fence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

const (
	// Finalizer keeps an open record until the node is in a safe state.
	Finalizer = "tenure.dev/fence"
	// AdoptedAnnotation holds the record's own UID. A copy from a backup has another UID, and so starts nothing.
	AdoptedAnnotation = "tenure.dev/adopted-as"
	// OptOutLabel keeps a node from being fenced, when its value is "false".
	OptOutLabel = "tenure.dev/fence"
	// ControllerLease is the Lease of the controller's own election. It shows which namespace the controller runs in.
	ControllerLease = "tenure-controller"
	// ControllerNamespace is the controller's default namespace.
	ControllerNamespace = "tenure-system"
	// WitnessNamespace is the witnesses' default namespace.
	WitnessNamespace = "tenure-witness"
	// CheckAnnotation asks, with each new value, for every outlet of a device to be read.
	CheckAnnotation = "tenure.dev/check"
)

// NewRecord returns a record that is named after its node.
func NewRecord(spec v1alpha1.NodeFenceSpec) *v1alpha1.NodeFence {
	const longestPrefix = 57 // With the generated suffix, the name still fits in a label.
	prefix := strings.TrimRight(spec.NodeName[:min(len(spec.NodeName), longestPrefix)], ".")
	return &v1alpha1.NodeFence{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}, Spec: spec}
}

// Closed reports whether the incident is over.
func Closed(record *v1alpha1.NodeFence) bool { return final(record.Status.Phase) }

// original reports whether this is the object that a controller adopted, and not a copy of it.
func original(record *v1alpha1.NodeFence) bool {
	return record.Annotations[AdoptedAnnotation] == string(record.UID)
}

// Rebooted reports whether the node has another boot ID than the one that the record is for.
func Rebooted(record *v1alpha1.NodeFence, node *corev1.Node) bool {
	boot := node.Status.NodeInfo.BootID
	return boot != record.Spec.BootID && boot != ""
}

// ByAge orders records from the oldest.
func ByAge(a, b *v1alpha1.NodeFence) int {
	return cmp.Or(Began(a).Compare(Began(b)), cmp.Compare(a.Name, b.Name))
}

// Began returns when the incident began. It prefers the timeline, because a creation time has only whole seconds.
func Began(record *v1alpha1.NodeFence) time.Time {
	if len(record.Status.Timeline) > 0 {
		return record.Status.Timeline[0].Time.Time
	}
	return record.CreationTimestamp.Time
}

// Open returns the node's record that is being worked on, or else the next that will be, or nil.
func Open(records []*v1alpha1.NodeFence, node string) *v1alpha1.NodeFence {
	var open *v1alpha1.NodeFence
	for _, record := range records {
		switch {
		case record.Spec.NodeName != node || Closed(record):
		case record.Status.Phase != created && original(record):
			return record
		case open == nil || ByAge(record, open) < 0:
			open = record
		}
	}
	return open
}

// Busy reports whether the fence takes one of the slots that its policy's maxConcurrent allows.
func Busy(status *v1alpha1.NodeFenceStatus) bool {
	awaitsReset := status.Phase == isolated && status.MarkedForReset != nil
	return (awaitsReset || slices.Contains([]v1alpha1.Phase{fencing, fenced, releasing}, status.Phase)) &&
		Brake(status) == nil
}

// Cutting reports whether the fence has sent an off command, and is not through with it. The command may yet land, even
// if its attempt has failed and a brake now holds the fence.
func Cutting(status *v1alpha1.NodeFenceStatus) bool {
	underWay := Busy(status) || status.Phase == fencing || status.Phase == withdrawing
	return underWay && len(commanded(status.Attempts, powerOff)) > 0
}
