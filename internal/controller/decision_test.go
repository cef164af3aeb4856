package controller

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
)

// joinedSteps has the phases that are stored together with the next, and that next phase.
var joinedSteps = map[v1alpha1.Phase]v1alpha1.Phase{
	v1alpha1.PhasePending: v1alpha1.PhaseFencing, v1alpha1.PhaseFenced: v1alpha1.PhaseReleasing,
}

// statusAfter kills a1, and refuses the write that would take its record into the phase or beyond. It makes the change
// during the last reads of the next try, and returns the status that this try stores.
func (b *bench) statusAfter(phase v1alpha1.Phase, change func(*bench)) v1alpha1.NodeFenceStatus {
	var reached, clockStopped, retried, changed atomic.Bool
	var changing sync.Once
	next := make(chan v1alpha1.NodeFenceStatus, mostSteps)
	b.intercept(func(_ context.Context, request string, object client.Object) error {
		if request == "get Lease a1" && retried.Load() {
			changing.Do(func() {
				change(b)
				changed.Store(true)
			})
		}
		if request != "status NodeFence a1" {
			return nil
		}
		switch status := object.(*v1alpha1.NodeFence).Status; {
		case status.Phase != phase && status.Phase != joinedSteps[phase]:
		case changed.Load():
			next <- *status.DeepCopy()
		default:
			retried.Store(clockStopped.Load())
			reached.Store(true)
			return errDenied
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.until("the phase is reached", reached.Load)
	clockStopped.Store(true)
	select {
	case status := <-next:
		return status
	case <-time.After(patience):
		b.t.Fatalf("no status followed; the records are %+v", b.records(""))
		return v1alpha1.NodeFenceStatus{}
	}
}

func TestABrakeThatAWatchBringsDuringTheReadsHoldsTheSecondOfTwoSteps(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*bench){
		"a pause": func(b *bench) { b.view.apply(b.storePause(), false) },
		"the opt-out label": func(b *bench) {
			var node corev1.Node
			b.patchUnseen(&node, "a1", `{"metadata":{"labels":{"tenure.dev/fence":"false"}}}`)
			b.view.apply(&node, false)
		},
	} {
		for phase := range joinedSteps {
			t.Run(name+" in "+string(phase), func(t *testing.T) {
				expect.Equal(t, "the next phase", protect(t, 1).statusAfter(phase, change).Phase, phase)
			})
		}
	}
}

func TestTwoJoinedStepsShareTheirReadsAndTheirWrite(t *testing.T) {
	t.Parallel()
	for phase, next := range joinedSteps {
		t.Run(string(phase), func(t *testing.T) {
			// Only a new read could find this pause.
			expect.Equal(t, "the next phase", protect(t, 1).statusAfter(phase, (*bench).pauseUnseen).Phase, next)
		})
	}
}

// The confirmation is stored together with the start of the release, so only a new read can find such a pause.
func TestAPauseDuringASlowWriteOfTheConfirmationKeepsThePods(t *testing.T) {
	b := protect(t, 1)
	var storing atomic.Bool
	resume := make(chan struct{})
	b.intercept(func(_ context.Context, _ string, object client.Object) error {
		if record, is := object.(*v1alpha1.NodeFence); is && record.Status.Fence != nil && !storing.Swap(true) {
			<-resume
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.until("the confirmation is being stored", storing.Load)
	b.pauseUnseen()
	b.pass(time.Second)
	close(resume)
	b.awaitStep("a1", fence.BrakePaused)
	expect.Equal(t, "deleted pods", b.count("delete Pod"), 0)
}

func TestARecordIsAdmittedAlthoughItsPodsCannotBeListed(t *testing.T) {
	t.Parallel()
	for name, list := range map[string]func(context.Context) error{
		"the list is denied": func(context.Context) error { return errDenied },
		"the list hangs": func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := protect(t, 1)
			b.intercept(func(ctx context.Context, request string, _ client.Object) error {
				if request == "list PodList" {
					return list(ctx)
				}
				return ctx.Err()
			})
			b.machines["a1"].dead = true
			expect.Equal(t, "the phase", b.awaitStep("a1", fence.ReasonRequested).Status.Phase, v1alpha1.PhasePending)
		})
	}
}

func TestPodsThatAnEarlierTryListedDoNotPassAsJustRead(t *testing.T) {
	b := protect(t, 1)
	var refused atomic.Bool
	var failedLists atomic.Int32
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		switch {
		case request == "status NodeFence a1" && !refused.Swap(true):
			return errDenied
		case request == "list PodList" && refused.Load():
			failedLists.Add(1)
			return errDenied
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.until("the list has failed again after the admission", func() bool { return failedLists.Load() > 2 })
	expect.Equal(t, "the phase", b.records("a1")[0].Status.Phase, v1alpha1.PhasePending)
}

func TestRecordsInAStormAreAdmittedWithoutListingPods(t *testing.T) {
	b := protect(t, 3, func(_ *v1alpha1.FenceDevice, policy *v1alpha1.FencePolicy) {
		policy.Spec.MaxUnhealthy = new(intstr.FromInt32(1))
	})
	var early atomic.Int32
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		admitted := func(record v1alpha1.NodeFence) bool { return record.Status.Phase != "" }
		if request == "list PodList" && !slices.ContainsFunc(b.records("a"), admitted) {
			early.Add(1)
		}
		return nil
	})
	b.machines["a1"].dead, b.machines["a2"].dead = true, true
	b.awaitStep("a1", fence.BrakeStorm)
	expect.Equal(t, "lists before the first admission", early.Load(), 0)
}
