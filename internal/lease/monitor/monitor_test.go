package monitor_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/monitor"
	"github.com/tenure/tenure/internal/lease/silence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

// The tests of package heartbeat cover all that it uses of this package.
func TestMain(m *testing.M) { labtest.Main(m) }

func TestAWatchWhoseConnectionFreezesMovesToANewOneAndMissesNothing(t *testing.T) {
	const blindAfter = 40 * time.Second
	l := labtest.New(t)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	expect.Must(l.Leases.Create(t.Context(), lease, metav1.CreateOptions{}))(t)
	network, restConfig := l.Relay(l.Account(lab.LeaseRule("list", "watch", "patch", "create")).Config)
	var left atomic.Bool
	var reconnects atomic.Int32
	m := expect.Must(monitor.New(restConfig, monitor.Config{
		Namespace: l.Namespace, ProbeNamespace: l.Namespace, Selector: labels.Everything(), BlindAfter: blindAfter,
		OnVerdict:   func(v silence.Verdict) { left.Store(v.State == silence.Left) },
		OnUpdate:    func(*silence.Judge, *coordinationv1.Lease, clock.Instant) {},
		OnReconnect: func(clock.Instant) { reconnects.Add(1) },
	}))(t)
	seesSince := func() (since clock.Instant) {
		m.With(func(judge *silence.Judge, now clock.Instant) { since = judge.Sight(now).Since })
		return since
	}
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	following.Go(func() { m.Follow(ctx, logr.Discard()) })
	labtest.Eventually(t, "it sees", func() bool { return seesSince() != 0 })

	network.FreezeOpen()
	frozen, before := time.Now(), seesSince()
	expect.Check(t, l.Leases.Delete(ctx, "a", metav1.DeleteOptions{}))
	labtest.Eventually(t, "it has seen the deletion", left.Load)
	time.Sleep(time.Until(frozen.Add(blindAfter)))
	expect.Equal(t, "the start of its sight", seesSince(), before)
	expect.Equal(t, "reconnections", reconnects.Load(), 1)
	expect.Equal(
		t,
		"lists and watches",
		[]int{network.LeaseRequests("list"), network.LeaseRequests("watch")},
		[]int{1, 2},
	)
}
