package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/device"
	"github.com/tenure/tenure/internal/fencing/device/agentjob"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
)

// requestTimeout limits one write, or one round of reads.
const requestTimeout = 20 * time.Second

// clients are how a term reaches the API server.
type clients struct {
	// writer is behind the write gate, and live reads from the API server and never from a cache.
	writer client.Client
	live   client.Reader
	events events.EventRecorder
}

// term is what the reconcilers share while this replica leads: their queues, and the outlets.
type term struct {
	clients
	view     *view
	metrics  *metrics
	outlets  *outlets
	tasks    tasks
	failures failureLog
	// The first two queues hold names of nodes, and the next two hold names of their own kind.
	nodes, fences, devices, policies, history, cells, orders *queue

	// began and valid are set before anything is queued.
	began clock.Instant
	valid func() bool
}

func newTerm(v *view, c clients, resolver *device.Resolver, jobs *agentjob.Runner, m *metrics) *term {
	t := &term{clients: c, view: v, metrics: m}
	t.outlets = newOutlets(t, resolver, jobs)
	t.nodes = newQueue("node", newNodeReconciler(t).reconcile)
	t.fences = newQueue("fence", newFenceReconciler(t).reconcile)
	t.devices = newQueue("device", deviceReconciler{t}.reconcile)
	t.policies = newQueue("policy", policyReconciler{t}.reconcile)
	t.history = newQueue("history", historyReconciler{t}.reconcile)
	t.cells = newQueue("cells", (&cellReconciler{term: t}).reconcile)
	t.orders = newQueue("orders", (&ordersReconciler{term: t}).reconcile)
	return t
}

func (t *term) queues() []*queue {
	return []*queue{t.nodes, t.fences, t.devices, t.policies, t.history, t.cells, t.orders}
}

func addTerm(mgr manager.Manager, v *view, recorder events.EventRecorder, resolver *device.Resolver, m *metrics) error {
	watcher, err := client.NewWithWatch(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
	})
	if err != nil {
		return err
	}
	c := clients{writer: mgr.GetClient(), live: mgr.GetAPIReader(), events: recorder}
	jobs := &agentjob.Runner{
		Writer: c.writer, Live: c.live, Watcher: watcher, Namespace: v.Election.Namespace, Image: v.Image,
		PriorityClass: v.JobPriorityClass, AnyUser: v.JobAnyUser,
	}
	t := newTerm(v, c, resolver, jobs, m)
	for _, q := range t.queues() {
		err = errors.Join(err, q.addController(mgr))
	}
	return errors.Join(err, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		t.run(ctx, election.TermFrom(ctx).Valid)
		return nil
	})))
}

// run feeds the queues until the term's context ends, and returns when its tasks have.
func (t *term) run(ctx context.Context, valid func() bool) {
	select {
	case <-t.view.listed:
	case <-ctx.Done():
		return
	}
	// The watch may not yet have brought the last writes of the previous leader.
	var records v1alpha1.NodeFenceList
	for {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		err := t.live.List(request, &records)
		cancel()
		if err == nil {
			break
		}
		if t.failures.log(ctx, "records", err); clock.Sleep(ctx, time.Second/2) != nil {
			return
		}
	}
	t.begin(ctx, valid, records.Items)
	<-ctx.Done()
	t.end()
}

func (t *term) begin(ctx context.Context, valid func() bool, records []v1alpha1.NodeFence) {
	v := t.view
	v.locked(func(now clock.Instant) {
		t.began, t.valid, t.tasks.ctx, v.term = now, valid, ctx, t
		for i := range records {
			v.tracker.SetRecord(&records[i], now)
		}
		for name := range v.devices {
			t.deviceChanged(name, true)
		}
		for name := range v.tracker.Nodes() {
			t.wakeNode(name)
		}
		t.wakeOpenRecords()
		t.wakePolicies()
		t.history.wake("")
		t.cells.wakeAfter("", regroupDelay)
		t.orders.wake("")
	})
}

func (t *term) end() {
	t.view.locked(func(clock.Instant) {
		t.view.term = nil
		t.outlets.stopTimers()
	})
	t.tasks.wait()
	t.metrics.stoppedLeading()
}

// The methods below wake the reconcilers. The view's lock must be held.

func (t *term) wakeFor(news tracker.News) {
	for node := range news.Nodes {
		t.wakeNode(node)
	}
	for policy := range news.Policies {
		t.policies.wakeSoon(policy)
	}
	if news.Brakes || news.Doubts {
		t.wakeOpenRecords()
	}
	if news.Brakes {
		t.wakePolicies() // A node is not protected while a brake would hold its fence.
	}
	if news.Roster || news.Doubts || news.Verified {
		t.outlets.rosterChanged(news.Roster)
	}
	if news.Records {
		t.history.wakeSoon("")
	}
	if news.Cells {
		t.cells.wakeAfter("", regroupDelay)
		t.orders.wakeAfter("", regroupDelay)
	}
}

func (t *term) wakeNode(node string) {
	if len(unfinishedAmong(t.view.tracker.RecordsOf(node))) > 0 {
		t.fences.wake(node)
	} else {
		t.nodes.wake(node)
	}
}

func (t *term) wakeOpenRecords() {
	for _, record := range unfinishedAmong(t.view.tracker.Records()) {
		t.fences.wake(record.Spec.NodeName)
	}
}

func (t *term) wakePolicies() {
	for name := range t.view.policies {
		t.policies.wakeSoon(name)
	}
}

func (t *term) deviceChanged(name string, specChanged bool) {
	if specChanged {
		t.outlets.markOutdated(name)
		t.devices.wake(name)
	} else {
		t.devices.wakeSoon(name)
	}
}

func (t *term) secretChanged(secret string) {
	for name, d := range t.view.devices {
		if usesSecret(&d.Spec, secret) {
			t.deviceChanged(name, true)
		}
	}
}

func usesSecret(spec *v1alpha1.FenceDeviceSpec, secret string) bool {
	for _, settings := range spec.Nodes {
		if settings.SecretName == secret {
			return true
		}
	}
	return spec.SecretName == secret
}

// unfinishedAmong returns the records that are open, or still have the controller's finalizer.
func unfinishedAmong(records []*v1alpha1.NodeFence) (unfinished []*v1alpha1.NodeFence) {
	for _, record := range records {
		if !fence.Closed(record) || hasFinalizer(record) {
			unfinished = append(unfinished, record)
		}
	}
	return unfinished
}

// tasks are a term's goroutines, which must all have ended before the Lease is released.
type tasks struct {
	ctx     context.Context
	mu      sync.Mutex
	running sync.WaitGroup
}

// start does nothing once the term's context has ended.
func (t *tasks) start(task func(ctx context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(func() { task(t.ctx) })
	}
}

// wait must be called only after the context has ended. Taking the mutex lets the last start finish.
func (t *tasks) wait() {
	t.mu.Lock()
	running := &t.running
	t.mu.Unlock()
	running.Wait()
}
