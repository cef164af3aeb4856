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
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestAStatusThatWasSlowToWriteRestsAndThenCatchesUp(t *testing.T) {
	t.Parallel()
	const slow = 300 * time.Millisecond
	for kind, object := range map[string]client.Object{
		"FenceDevice": &v1alpha1.FenceDevice{}, "FencePolicy": &v1alpha1.FencePolicy{},
	} {
		t.Run(kind, func(t *testing.T) {
			b := protect(t, 1)
			var mu sync.Mutex
			var began []time.Time
			b.intercept(func(_ context.Context, request string, _ client.Object) error {
				if request == "status "+kind+" a" {
					mu.Lock()
					defer mu.Unlock()
					began = append(began, time.Now())
					time.Sleep(slow)
				}
				return nil
			})
			object.SetName("a")
			damage := client.RawPatch(types.MergePatchType, []byte(`{"status":{"conditions":null}}`))
			for round := range 2 {
				expect.Check(t, b.store.Status().Patch(t.Context(), object, damage))
				b.view.apply(object.DeepCopyObject(), false)
				damaged := object.GetResourceVersion()
				b.until(fmt.Sprint("the status is written again in round ", round), func() bool {
					expect.Check(t, b.store.Get(t.Context(), client.ObjectKey{Name: "a"}, object))
					return object.GetResourceVersion() != damaged
				})
			}
			mu.Lock()
			defer mu.Unlock()
			expect.Equal(t, "the second write has waited", began[1].Sub(began[0]) >= slow+4*slow, true)
		})
	}
}

func TestTheLossOfTrustInAnOutletIsStoredDuringARest(t *testing.T) {
	b := protect(t, 1)
	d := &v1alpha1.FenceDevice{}
	expect.Check(t, b.store.Get(t.Context(), client.ObjectKey{Name: "a"}, d))
	expect.Equal(t, "trusted at first", d.Status.Nodes["a1"].Trusted, true)
	b.view.term.restsUntil.Store(d.UID, time.Now().Add(time.Hour))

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
