package controller

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/silence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestNoWitnessSlowsDownWhileAReplicaOfTheFirstReleaseProbes(t *testing.T) {
	b := newBench(t)
	r := &cellReconciler{term: &term{view: b.view}}
	keepsFastAfterProbeBy := func(holder string) bool {
		b.view.withJudge(func(judge *silence.Judge, now clock.Instant) {
			b.view.onMonitorUpdate(judge, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: fence.ControllerNamespace, Name: leasekind.ProbeName},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: new(metav1.NowMicro())},
			}, now)
		})
		expect.Must(r.reconcile(t.Context(), ""))(t)
		return r.planner.KeepFast
	}
	expect.Equal(t, "among replicas of this release", keepsFastAfterProbeBy(probeTag+"stream/1"), false)
	expect.Equal(t, "beside an older one", keepsFastAfterProbeBy("stream/1"), true)
	b.pass(olderReplicaMemory - time.Second)
	expect.Equal(t, "while that may be restarting", keepsFastAfterProbeBy(probeTag+"stream/2"), true)
	b.pass(time.Second)
	expect.Equal(t, "once it has gone", keepsFastAfterProbeBy(probeTag+"stream/3"), false)
}
