package fence

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// Action is something for the caller to do, once the status is stored.
type Action interface{ action() }

type (
	// Refresh asks for the step to be taken again, on fresh facts. It never comes with another action.
	Refresh struct{}
	// Mark gives the node exactly these marks.
	Mark struct{ Marks }
	// MarkLease puts the mark on the Lease of the node's feeder, unless that has another resourceVersion by now.
	MarkLease struct {
		Mark    watchdog.Mark
		Version int64
	}
	// Read reads these outlets together, unless their readings are younger than MaxAge.
	Read struct {
		Outlets []v1alpha1.Outlet
		MaxAge  time.Duration
	}
	// Switch starts the attempt with this index.
	Switch struct{ Attempt int }
	// Adopt follows the Jobs of the attempt with this index, which another controller started.
	Adopt struct{ Attempt int }
	// Abort stops the running attempt. With UnlessSent, an attempt that has sent its command goes on to learn the
	// result.
	Abort struct{ UnlessSent bool }
	// DeletePods force-deletes these pods, by UID. LastAlive is when their kubelet was last heard.
	DeletePods struct {
		Pods      []*corev1.Pod
		LastAlive time.Time
	}
	// DeleteNode deletes the Node, unless it has changed since it was read.
	DeleteNode struct{}
	// WakeAfter asks for the step to be taken again after this time, even if no fact has changed by then.
	// It is always the last action.
	WakeAfter struct{ time.Duration }
)

func (Refresh) action()    {}
func (Mark) action()       {}
func (MarkLease) action()  {}
func (Read) action()       {}
func (Switch) action()     {}
func (Adopt) action()      {}
func (Abort) action()      {}
func (DeletePods) action() {}
func (DeleteNode) action() {}
func (WakeAfter) action()  {}
