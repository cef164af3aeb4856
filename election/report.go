package election

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/serial"
)

// flushTimeout is how long Run waits for its last logs, Events and callbacks before it returns.
const flushTimeout = 500 * time.Millisecond

// An Event is held back so that it does not compete with the writes of its own handover, or with those of the many others
// in an evacuation. When Run is about to return, it is held back only for the shorter time.
const (
	shortestEventDelay = 40 * time.Millisecond
	longestEventDelay  = 500 * time.Millisecond
)

// reporter announces what happens in the election, through logs, Events and the user's callbacks. None of its methods
// blocks, except close.
type reporter struct {
	*Elector
	log          logr.Logger
	quiet        bool
	logs, events serial.Queue
	failures     leaseclient.FailureLog
	// warnedOfNoProof says that noProof has been called.
	warnedOfNoProof bool

	// ctx lasts until the reporter is closed.
	ctx     context.Context
	cancel  context.CancelFunc
	closing chan struct{}
}

func newReporter(ctx context.Context, e *Elector) *reporter {
	log := leaseconfig.Logger(ctx, e.config.Logger)
	r := &reporter{Elector: e, log: log.WithValues("lease", e.leaseName(), "identity", e.Identity())}
	r.closing = make(chan struct{})
	if legacy, is := e.client.(*leaseclient.Legacy); is {
		// Holding the legacy lock is not leading, so only failures on that lock are worth reporting.
		r.log, r.quiet = r.log.WithValues("legacyLock", legacy.Resource), true
	}
	r.ctx, r.cancel = context.WithCancel(leaseclient.Quiet(context.WithoutCancel(ctx), r.log))
	return r
}

func (r *reporter) close(flush bool) {
	defer r.cancel()
	if close(r.closing); flush {
		ctx, cancel := context.WithTimeout(r.ctx, flushTimeout)
		defer cancel()
		r.events.Wait(ctx)
		r.callbacks.Wait(ctx)
		r.logs.Wait(ctx)
	}
}

func (r *reporter) info(message string, keysAndValues ...any) {
	log := r.log
	if r.quiet {
		log = log.V(2)
	}
	r.logs.Go(func() { log.Info(message, keysAndValues...) })
}

func (r *reporter) started() { r.info("Competing for the Lease") }

func (r *reporter) termStarted(token int64, lease types.UID) {
	r.info("Became leader", "token", token)
	r.event(lease, corev1.EventTypeNormal, "became leader")
	if started := r.config.Metrics.TermStarted; started != nil {
		r.callbacks.Go(func() { started(token) })
	}
}

func (r *reporter) draining(cause error) { r.info("Stepping down", "cause", cause.Error()) }

func (r *reporter) termEnded(cause error, lease types.UID) {
	r.info("Stopped leading", "cause", cause.Error())
	r.event(lease, corev1.EventTypeNormal, "stopped leading")
	if ended := r.config.Metrics.TermEnded; ended != nil {
		r.callbacks.Go(func() { ended(cause) })
	}
}

// ignored logs an error of the work that Run will not return, so that the error is not lost.
func (r *reporter) ignored(err, cause error) {
	if err != nil && !isCancellation(err, cause) {
		r.info("The work failed after it was told to stop", "error", err.Error())
	}
}

func (r *reporter) unfit(reason error, lease types.UID) {
	r.event(lease, corev1.EventTypeWarning, "does not compete: "+reason.Error())
}

func (r *reporter) noProof(err error) {
	if !r.warnedOfNoProof {
		r.warnedOfNoProof = true
		r.info("A crash of this process could not be proved, so the standbys would wait for the Lease to expire",
			"error", err.Error())
	}
}

func (r *reporter) holderChanged(holder Holder) {
	if holder.Identity != "" && holder.Identity != r.Identity() {
		r.info("Standing by", "holder", holder.Identity)
	}
	if changed := r.config.OnHolder; changed != nil {
		r.callbacks.Go(func() { changed(holder) })
	}
}

func (r *reporter) request(verb string, took time.Duration, err error) {
	if err != nil {
		err = r.client.Explain(err, verb, r.resolved.Namespace, r.resolved.Name)
		r.logs.Go(func() { r.failures.Log(r.log, verb, err) })
	}
	if observe := r.config.Metrics.Request; observe != nil {
		r.callbacks.Go(func() { observe(verb, took, err) })
	}
}

func (r *reporter) notice(notice candidate.Notice, lease types.UID) {
	switch notice {
	case candidate.Twin:
		r.info(
			"Warning: another process uses the same identity. Only one will lead; give each replica its own, or leave it unset",
		)
		r.event(lease, corev1.EventTypeWarning, "is the identity of more than one process")
	case candidate.Polling:
		r.info(
			`Polling, because the Lease may not be watched. For handovers in milliseconds, grant the verb "watch" on leases.coordination.k8s.io`,
		)
	case candidate.Deleted:
		r.info("The Lease was deleted. Its holder will recreate it, and no new term starts for a full lease duration")
	case candidate.KeptOut:
		r.info(
			"An evacuation bars this replica from leading. It stands by, and competes again when that ends or nobody else takes the Lease",
		)
	case candidate.NoDuration:
		r.info(
			"Warning: the Lease has a holder but no leaseDurationSeconds, so this replica cannot tell when that holder has stopped, " +
				"and will not take over. Set spec.leaseDurationSeconds to the holder's duration, or clear spec.holderIdentity once the holder has stopped",
		)
	case candidate.HolderDied:
		r.info("The holder's process has died, so its Lease is released without waiting for it to expire")
	case candidate.NotReleased:
		r.info("The release could not be written in time, so the standbys will wait out the lease duration")
	}
}

// event records an Event on the Lease. The message is worded as in client-go, because dashboards expect that.
func (r *reporter) event(lease types.UID, eventType, what string) {
	if r.quiet {
		return
	}
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: r.resolved.Namespace,
			Name:      fmt.Sprintf("%s.%x", eventPrefix(r.resolved.Name), now.UnixNano()),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease",
			Namespace: r.resolved.Namespace, Name: r.resolved.Name, UID: lease,
		},
		Reason: "LeaderElection", Type: eventType, Message: r.Identity() + " " + what,
		Source:         corev1.EventSource{Component: r.Identity()},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	r.events.Go(func() {
		time.Sleep(time.Until(now.Add(shortestEventDelay)))
		select {
		case <-time.After(time.Until(now.Add(longestEventDelay))):
		case <-r.closing:
		}
		ctx, cancel := context.WithTimeout(r.ctx, r.resolved.RenewDeadline)
		defer cancel()
		// Many roles grant no Events, and the election does not need them.
		if err := r.client.CreateEvent(ctx, event); err != nil && r.ctx.Err() == nil {
			r.logs.Go(func() { r.log.V(1).Info("Could not record an Event", "error", err.Error()) })
		}
	})
}

// eventPrefix shortens the Lease's name, so that an Event's name with its suffix stays within the length limit.
func eventPrefix(leaseName string) string {
	return strings.TrimRight(leaseName[:min(len(leaseName), 230)], ".-")
}
