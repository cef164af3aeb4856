package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/tenure/tenure/internal/lease/leaseclient"
)

const (
	// workers is so many that objects whose requests or agents hang still leave some for all others.
	workers = 64
	// statusDelay lets changes that come together cost one write of a status.
	statusDelay = 250 * time.Millisecond
	// shortestWait keeps a deadline from being polled while the proof that it has passed is on its way.
	shortestWait = 25 * time.Millisecond
	// After a failure, the wait doubles from firstRetry to longestRetry.
	firstRetry, longestRetry = 100 * time.Millisecond, 2 * time.Second
)

// reconcileFunc does what is due for the object of this name. It returns when to look again even if nothing changes,
// or zero for never.
type reconcileFunc func(ctx context.Context, name string) (time.Duration, error)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// queue is one reconciler with its work queue. The view's watches feed it, through the term.
type queue struct {
	name      string
	reconcile reconcileFunc
	requests  requestQueue
	backoff   workqueue.TypedRateLimiter[reconcile.Request]
	// retryAt has the time before which a request that failed is not tried again, however often it is woken.
	retryAt  sync.Map
	failures failureLog
}

func newQueue(name string, do reconcileFunc) *queue {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, longestRetry)
	return &queue{
		name: name, reconcile: do, backoff: backoff,
		requests: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.DefaultTypedItemBasedRateLimiter[reconcile.Request](),
			workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name},
		),
	}
}

func (q *queue) addController(mgr manager.Manager) error {
	_, err := ctrlcontroller.New(q.name, mgr, ctrlcontroller.Options{
		Reconciler: q, MaxConcurrentReconciles: workers, EnableWarmup: new(false), UsePriorityQueue: new(false),
		NewQueue: func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue { return q.requests },
	})
	return err
}

func requestFor(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Name: name}}
}

func (q *queue) wake(name string) { q.requests.Add(requestFor(name)) }

func (q *queue) wakeSoon(name string) { q.wakeAfter(name, statusDelay) }

func (q *queue) wakeAfter(name string, delay time.Duration) {
	q.requests.AddAfter(requestFor(name), delay)
}

// Reconcile never returns an error. controller-runtime would log every repeat of it, and back off for minutes.
func (q *queue) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if at, failed := q.retryAt.Load(request); failed {
		if left := time.Until(at.(time.Time)); left > 0 {
			return reconcile.Result{RequeueAfter: left}, nil
		}
	}
	wait, err := q.reconcile(ctx, request.Name)
	if err == nil {
		q.backoff.Forget(request)
		q.retryAt.Delete(request)
	} else {
		wait = q.backoff.When(request)
		q.retryAt.Store(request, time.Now().Add(wait))
		if !apierrors.IsConflict(err) {
			q.failures.log(ctx, q.name, err)
		}
	}
	if wait == 0 {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(wait, shortestWait)}, nil
}

// soonest returns the shortest of the waits, where zero stands for never.
func soonest(waits ...time.Duration) (first time.Duration) {
	for _, wait := range waits {
		if wait > 0 && (first == 0 || wait < first) {
			first = wait
		}
	}
	return first
}

// failureLog leaves out repeats, and whatever fails because the term is over. It is safe for concurrent use.
type failureLog struct {
	mu     sync.Mutex
	recent leaseclient.FailureLog
}

func (l *failureLog) log(ctx context.Context, what string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() == nil {
		l.recent.Log(ctrllog.FromContext(ctx), what, err)
	}
}
