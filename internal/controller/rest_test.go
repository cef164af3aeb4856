package controller

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestALargeStatusThatWasSlowToWriteRestsAndThenCatchesUp(t *testing.T) {
	const slow = 300 * time.Millisecond
	b := protect(t, 1, func(d *v1alpha1.FenceDevice, _ *v1alpha1.FencePolicy) {
		for i := range largeDevice - 1 {
			d.Spec.Nodes[fmt.Sprint("absent", i)] = v1alpha1.Settings{
				Parameters: map[string]v1alpha1.Parameter{"ip": v1alpha1.Parameter(fmt.Sprint("127.0.1.", i+1))},
			}
		}
	})
	var mu sync.Mutex
	var began []time.Time
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		if request == "status FenceDevice a" {
			mu.Lock()
			defer mu.Unlock()
			began = append(began, time.Now())
			time.Sleep(slow)
		}
		return nil
	})
	d := &v1alpha1.FenceDevice{}
	d.Name = "a"
	damage := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))
	for range 2 {
		expect.Check(t, b.store.Status().Patch(t.Context(), d, damage))
		b.view.apply(d.DeepCopy(), false)
		damaged := d.ResourceVersion
		b.until("the status is written again", func() bool {
			expect.Check(t, b.store.Get(t.Context(), client.ObjectKey{Name: "a"}, d))
			return d.ResourceVersion != damaged
		})
	}
	mu.Lock()
	defer mu.Unlock()
	last := len(began) - 1
	expect.Equal(t, "the last write has waited", began[last].Sub(began[last-1]) >= slow+4*slow, true)
}

func TestTheLossOfTrustInAnOutletIsStoredDuringARest(t *testing.T) {
	b := protect(t, 1)
	d := &v1alpha1.FenceDevice{}
	expect.Check(t, b.store.Get(t.Context(), client.ObjectKey{Name: "a"}, d))
	expect.Equal(t, "trusted at first", d.Status.Nodes["a1"].Trusted, true)
	b.view.locked(func(clock.Instant) {
		// The memory is replaced, since a reconciler that is still running may be using the old one.
		resolved := b.view.term.outlets.devices["a"]
		resting := &deviceMemory{check: resolved.check, slots: resolved.slots, pace: resolved.pace}
		resting.restsUntil, resolved.deviceMemory = time.Now().Add(time.Hour), resting
	})

	// The outlet reads off while its node goes on beating.
	b.machines["a1"].SetPower(false)
	b.patchUnseen(d, "a", `{"metadata":{"annotations":{"`+fence.CheckAnnotation+`":"1"}}}`)
	b.view.apply(d.DeepCopy(), false)
	b.until("the outlet is no longer stored as trusted", func() bool {
		expect.Check(t, b.store.Get(t.Context(), client.ObjectKey{Name: "a"}, d))
		return !d.Status.Nodes["a1"].Trusted
	})
}

func TestOnlyAStatusThatTakesSomethingAwayWithdrawsTrust(t *testing.T) {
	with := func(outlet v1alpha1.OutletStatus) v1alpha1.FenceDeviceStatus {
		return v1alpha1.FenceDeviceStatus{Nodes: map[string]v1alpha1.OutletStatus{"a1": outlet}}
	}
	unread, trusted := with(v1alpha1.OutletStatus{}), with(v1alpha1.OutletStatus{Trusted: true})
	verified := with(v1alpha1.OutletStatus{Trusted: true, Verified: v1alpha1.VerifiedByUUID})
	expect.Equal(t, "trust is gained", withdrawsTrust(unread, verified), false)
	expect.Equal(t, "nothing changes", withdrawsTrust(verified, verified), false)
	expect.Equal(t, "trust is lost", withdrawsTrust(trusted, unread), true)
	expect.Equal(t, "the verification is lost", withdrawsTrust(verified, trusted), true)
	expect.Equal(t, "the outlet is gone", withdrawsTrust(trusted, v1alpha1.FenceDeviceStatus{}), true)
}
