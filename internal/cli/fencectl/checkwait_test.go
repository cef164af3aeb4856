package fencectl

import (
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestACheckWaitsUntilThePoliciesReflectItsReadings(t *testing.T) {
	const catchUp = 10*time.Second - time.Millisecond
	showing := func(check string) v1alpha1.FencePolicyStatus {
		return v1alpha1.FencePolicyStatus{
			Conditions: []metav1.Condition{{}}, ObservedChecks: map[string]string{"bmc": check},
		}
	}
	byOlderController := v1alpha1.FencePolicyStatus{Conditions: []metav1.Condition{{}}}
	for name, c := range map[string]struct {
		device string
		status v1alpha1.FencePolicyStatus
		// later is the check that the device and the policy both show after catchUp, if there is one.
		later string
		waits time.Duration
		// edited says that the policy's spec is newer than its first status.
		edited, stale bool
	}{
		"it is up to date":          {device: "bmc", status: showing("ours")},
		"it uses another device":    {device: "pdu", status: showing("earlier")},
		"it catches up":             {device: "bmc", status: showing("earlier"), later: "ours", waits: 10 * time.Second},
		"it skips to a later check": {device: "bmc", status: showing("earlier"), later: "next", waits: 10 * time.Second},
		"it has no status yet":      {device: "bmc", later: "ours", waits: 10 * time.Second},
		"it has just been edited":   {device: "pdu", status: showing(""), edited: true, later: "ours", waits: 10 * time.Second},
		"an older controller leads": {device: "bmc", status: byOlderController, waits: 3 * time.Second},
		"it never catches up":       {device: "bmc", status: showing("earlier"), waits: 15 * time.Second, stale: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				device := &v1alpha1.FenceDevice{ObjectMeta: metav1.ObjectMeta{Name: "bmc", UID: "1"}}
				device.Status.ObservedCheck = "ours"
				policy := &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Status: c.status}
				policy.Spec.Power = []v1alpha1.Level{{Devices: []string{c.device}}}
				if c.edited {
					policy.Generation++
				}
				scheme := runtime.NewScheme()
				expect.Check(t, v1alpha1.AddToScheme(scheme))
				store := fake.NewClientBuilder().WithScheme(scheme).WithObjects(device, policy).Build()
				checked := []v1alpha1.FenceDevice{*device.DeepCopy()}
				if c.later != "" {
					time.AfterFunc(catchUp, func() {
						device.Status.ObservedCheck, policy.Status = c.later, showing(c.later)
						policy.Status.ObservedGeneration = policy.Generation
						expect.Check(t, store.Update(t.Context(), device))
						expect.Check(t, store.Update(t.Context(), policy))
					})
				}

				began := time.Now()
				policies, stale, err := awaitPolicies(t.Context(), &kube.Clients{Tenure: store}, nil, checked)
				expect.Check(t, err)
				expect.Equal(t, "the wait", time.Since(began), c.waits)
				expect.Equal(t, "policies", len(policies), 1)
				expect.Equal(t, "it is called stale", len(stale) > 0, c.stale)
			})
		})
	}
}
