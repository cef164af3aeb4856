package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/beat"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leaseconfig"
	"github.com/tenure/tenure/internal/lease/serial"
)

// ErrReplaced is what [Sender.Run] returns when another process has taken the Lease over.
var ErrReplaced = beat.ErrReplaced

var errRunning = errors.New("it is already running: call Run once at a time")

const longestBackoff = 7 * time.Second

// Sender keeps one heartbeat. It needs get, create and update on its Lease, and delete unless
// KeepOnExit is set.
type Sender struct {
	config  SenderConfig
	client  *leaseclient.Client
	running atomic.Bool
	// reports keeps a stuck logger or callback from holding up a beat.
	reports serial.Queue
}

// NewSender checks the configuration, and sends no request. The Sender opens its own connection,
// without the rate limiter or timeout of restConfig.
func NewSender(restConfig *rest.Config, config SenderConfig) (*Sender, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	client, err := leaseclient.New(restConfig)
	if err != nil {
		return nil, err
	}
	return &Sender{config: config, client: client}, nil
}

// Run renews the Lease, with one request a beat. It keeps trying through outages, missing rights and deletions. When
// ctx ends it deletes the Lease and returns nil, or the reason why the deletion failed. It returns [ErrReplaced] if
// another process takes over, and an error for an election's Lease.
func (s *Sender) Run(ctx context.Context) error {
	if !s.running.CompareAndSwap(false, true) {
		return s.withLeaseName(errRunning)
	}
	defer s.running.Store(false)
	defer s.client.Reconnect()

	log := leaseconfig.Logger(ctx, s.config.Logger).WithValues("lease", s.config.Namespace+"/"+s.config.Name)
	ctx = leaseclient.Quiet(ctx, log)
	w := beat.Writer{
		Client: s.client, Namespace: s.config.Namespace, Name: s.config.Name, Identity: s.config.Identity,
		Labels: s.config.Labels, Duration: s.config.Duration, Interval: s.config.Interval, Prepare: s.config.Prepare,
	}
	var failureLog leaseclient.FailureLog

	for failures, first := 0, true; ctx.Err() == nil; {
		err := w.Beat(ctx, failures)
		if beat.IsFinal(err) {
			return s.withLeaseName(err)
		}
		pause := wait.Jitter(s.config.Interval, 0.1)
		if err == nil {
			if first || failures > 0 {
				s.reports.Go(
					func() { log.Info("Beating", "identity", s.config.Identity, "interval", s.config.Interval.String()) },
				)
			}
			failures, first = 0, false
		} else if ctx.Err() == nil {
			failures++
			pause = s.backoff(failures, err)
			count := failures
			s.reports.Go(func() {
				failureLog.Log(log, "beat", err)
				if count >= beat.RepeatedFailures && s.config.OnFailure != nil {
					s.config.OnFailure(count, err)
				}
			})
		}
		_ = clock.Sleep(ctx, pause) // If ctx has ended, the loop's condition notices.
	}

	if s.config.KeepOnExit {
		return nil
	}
	return w.Leave(ctx)
}

// backoff returns the wait before the next attempt. It honours Retry-After for at most one interval, so that time is
// left for more attempts.
func (s *Sender) backoff(failures int, err error) time.Duration {
	longest := min(s.config.Interval, longestBackoff)
	doubled := min(longest/32<<min(failures, 5), longest)
	return wait.Jitter(max(doubled, min(leaseclient.RetryAfter(err), s.config.Interval)), 0.25)
}

func (s *Sender) withLeaseName(err error) error {
	return fmt.Errorf("heartbeat %s/%s: %w", s.config.Namespace, s.config.Name, err)
}
