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
