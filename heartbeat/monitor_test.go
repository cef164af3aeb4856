package heartbeat_test

import (
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure/tenure/heartbeat"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

// observer is a running monitor, with all that it has reported.
type observer struct {
	runner
	*heartbeat.Monitor

	mu     sync.Mutex
	states map[string][]heartbeat.State
	sights []bool
}

func (w testbed) monitor(options ...func(*heartbeat.MonitorConfig)) *observer {
	w.T.Helper()
	network, restConfig := w.Relay(w.Account(lab.LeaseRule("list", "watch", "patch", "create")).Config)
	o := &observer{
		runner: runner{t: w.T, network: network, log: labtest.NewLog(w.T)},
		states: map[string][]heartbeat.State{},
	}
	config := heartbeat.MonitorConfig{
		Namespace: w.Namespace, BlindAfter: blindAfter, Logger: o.log.Logger,
		OnChange: func(h heartbeat.Heartbeat) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.states[h.Lease.Name] = append(o.states[h.Lease.Name], h.State)
		},
		OnSight: func(sees bool) {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.sights = append(o.sights, sees)
		},
	}
	for _, apply := range options {
		apply(&config)
	}
	o.Monitor = expect.Must(heartbeat.NewMonitor(restConfig, config))(w.T)
	o.start(o.Run)
	o.awaitSight(true)
	return o
}

func (o *observer) reported(name string) []heartbeat.State {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.states[name])
}

func (o *observer) await(name string, state heartbeat.State) {
	o.t.Helper()
	labtest.Eventually(o.t, name+" is "+string(state), func() bool {
		states := o.reported(name)
		return len(states) > 0 && states[len(states)-1] == state
	})
}

func (o *observer) awaitSight(sees bool) {
	o.t.Helper()
	labtest.Eventually(o.t, "its sight changes", func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return len(o.sights) > 0 && o.sights[len(o.sights)-1] == sees
	})
}

func (o *observer) neverAccused(name string) {
	o.t.Helper()
	if states := o.reported(
		name,
	); slices.Contains(states, heartbeat.Silent) ||
		slices.Contains(states, heartbeat.Left) {
		o.t.Fatalf("%s was reported as %v", name, states)
	}
}

func TestAliveSilentAndLeft(t *testing.T) {
	w := newTestbed(t)
	// A monitor that went blind for a moment would open a second watch.
	o, second := w.monitor(func(c *heartbeat.MonitorConfig) { c.BlindAfter = time.Minute }), w.monitor()
	sender := w.sender("a")
	o.await("a", heartbeat.Alive)

	sender.network.Drop()
	o.await("a", heartbeat.Silent)
	second.await("a", heartbeat.Silent)
	h, _ := o.Get(w.Namespace, "a")
	expect.Equal(t, "the silence is the whole duration", h.Silence >= duration && time.Since(h.Heard) >= duration, true)
	expect.Equal(t, "heartbeats, without the probe", len(o.List()), 1)

	sender.network.Heal()
	o.await("a", heartbeat.Alive)
	expect.Check(t, sender.shutDown())
	o.await("a", heartbeat.Left)
	expect.Equal(t, "watches", o.network.LeaseRequests("watch"), 1)
}

func TestSilenceIsNoticedAtItsDeadlineAndNotAtTheNextProbe(t *testing.T) {
	w := newTestbed(t)
	// The time between routine probes outlasts the test.
	o := w.monitor(func(c *heartbeat.MonitorConfig) { c.BlindAfter = time.Hour })
	w.abandoned("a", 1, time.Now(), nil)
	o.await("a", heartbeat.Silent)
}

func TestTheTimesInALeaseCountForNothing(t *testing.T) {
	w := newTestbed(t)
	w.abandoned("ahead", 2, time.Now().Add(24*time.Hour), nil)
	w.abandoned("behind", 2, time.Now().Add(-24*time.Hour), nil)
	o := w.monitor(func(c *heartbeat.MonitorConfig) { c.SilentAfter = duration })
	labtest.Eventually(t, "the one that is only annotated is silent", func() bool {
		w.Edit(
			"behind",
			func(lease *coordinationv1.Lease) { lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(-time.Second) },
		)
		w.Edit(
			"ahead",
			func(lease *coordinationv1.Lease) { lease.Annotations = map[string]string{"at": time.Now().String()} },
		)
		time.Sleep(interval)
		return slices.Contains(o.reported("ahead"), heartbeat.Silent)
	})
	o.neverAccused("behind")
	expect.Equal(t, "it was called alive", slices.Contains(o.reported("ahead"), heartbeat.Alive), false)
}

func TestTheSelectorPicksTheHeartbeats(t *testing.T) {
	w := newTestbed(t)
	ours := map[string]string{"app": "x"}
	w.abandoned("ours", 60, time.Now(), ours)
	w.abandoned("theirs", 60, time.Now(), nil)
	o := w.monitor(func(c *heartbeat.MonitorConfig) { c.Selector = labels.SelectorFromSet(ours) })
	expect.Equal(t, "heartbeats", len(o.List()), 1)
	w.Edit("ours", func(lease *coordinationv1.Lease) { lease.Labels = nil })
	o.await("ours", heartbeat.Left)
}

// lagging holds back each piece of a watch.
type lagging struct {
	http.ResponseWriter
	lag func()
}

func (l lagging) Write(p []byte) (int, error) {
	l.lag()
	return l.ResponseWriter.Write(p)
}

func (l lagging) Unwrap() http.ResponseWriter { return l.ResponseWriter }

// onWatches sends every later watch to serve, and breaks the watch that is open.
func onWatches(network *relay.Relay, serve relay.Interceptor) {
	network.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if relay.LeaseVerb(r) == "watch" {
			serve(w, r, server)
		} else {
			server.ServeHTTP(w, r)
		}
	})
	network.FreezeOpen()
}

func TestAMonitorThatCannotSeeAccusesNobody(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		blind  func(*relay.Relay)
		outage time.Duration
	}{
		"cut off": {(*relay.Relay).Drop, time.Minute},
		"frozen":  {(*relay.Relay).Freeze, 2 * duration},
		"its writes work but its watch is frozen": {func(network *relay.Relay) {
			onWatches(network, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				server.ServeHTTP(lagging{w, func() { <-r.Context().Done() }}, r)
			})
		}, 2 * duration},
		"its watch lags": {func(network *relay.Relay) {
			onWatches(network, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				server.ServeHTTP(lagging{w, func() { time.Sleep(blindAfter * 3 / 4) }}, r)
			})
		}, 3 * duration},
		"it has to list again and again": {func(network *relay.Relay) {
			onWatches(network, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				relay.FailWatch(w, apierrors.NewResourceExpired("too old"))
			})
		}, 2 * duration},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTestbed(t)
			o := w.monitor()
			w.sender("living")
			dying, leaving := w.sender("dying"), w.sender("leaving")
			for _, name := range []string{"living", "dying", "leaving"} {
				o.await(name, heartbeat.Alive)
			}

			c.blind(o.network)
			o.awaitSight(false)
			o.await("living", heartbeat.Blind)
			dying.network.Close()
			expect.Check(t, leaving.shutDown())
			time.Sleep(c.outage)
			expect.Equal(t, "it sees", o.Sees(), false)
			o.neverAccused("dying")

			healed := time.Now()
			o.network.Intercept(nil)
			o.network.Heal()
			o.await("leaving", heartbeat.Left)
			o.await("dying", heartbeat.Silent)
			expect.Equal(t, "the clock started afresh", time.Since(healed) >= duration, true)
			o.await("living", heartbeat.Alive)
			o.neverAccused("living")
		})
	}
}

func TestNobodyIsAccusedWhenTheAPIServerStallsOrRestarts(t *testing.T) {
	w := testbed{labtest.Private(t, lab.Options{})}
	t.Parallel()
	o := w.monitor()
	w.sender("a")
	o.await("a", heartbeat.Alive)
	for _, outage := range []func(){
		func() {
			w.APIServer().Signal(syscall.SIGSTOP)
			time.Sleep(2 * duration)
			w.APIServer().Signal(syscall.SIGCONT)
		},
		func() { expect.Check(t, w.APIServer().Restart(t.Context())) },
	} {
		before := len(o.reported("a"))
		outage()
		labtest.Eventually(
			t, "it was blind", func() bool { return slices.Contains(o.reported("a")[before:], heartbeat.Blind) },
		)
		o.await("a", heartbeat.Alive)
	}
	o.neverAccused("a")
}

func TestAStuckCallbackDelaysNoVerdict(t *testing.T) {
	w := newTestbed(t)
	o := w.monitor(func(c *heartbeat.MonitorConfig) { c.OnChange = func(heartbeat.Heartbeat) { <-t.Context().Done() } })
	w.abandoned("a", 1, time.Now(), nil)
	labtest.Eventually(t, "it is silent", func() bool {
		h, _ := o.Get(w.Namespace, "a")
		return h.State == heartbeat.Silent
	})
}
