package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/serial"
)

var errNoProof = errors.New(
	"the monitor's own writes are not coming back through its watch in time; check the API server's load, and the network to it",
)

// Follow starts one stream after another, each on a new connection, until ctx ends.
func (m *Monitor) Follow(ctx context.Context, log logr.Logger) {
	var logs serial.Queue
	var failures leaseclient.FailureLog
	report := func(what string, err error) {
		if ctx.Err() == nil {
			logs.Go(func() { failures.Log(log, what, err) })
		}
	}
	for blindStreams := 0; ctx.Err() == nil; {
		s := stream{
			Monitor: m,
			mark:    m.config.ProbeTag + string(uuid.NewUUID()) + "/",
			report:  report,
			updated: make(chan struct{}, 1),
		}
		// Each stream that never saw gives the next more time, since listing many Leases can be slow.
		report("follow", s.run(ctx, m.config.BlindAfter<<min(blindStreams, 3)))
		m.client.Reconnect()
		if blindStreams++; s.saw {
			blindStreams = 0
		}
		// If ctx has ended, the loop's condition notices.
		_ = clock.Sleep(ctx, wait.Jitter(m.config.BlindAfter/16<<min(blindStreams, 4), 0.5))
	}
}

// stream is one list, the watch that follows it, and the probes that prove that watch to be live.
type stream struct {
	*Monitor
	// mark is the prefix of holderIdentity in this stream's probes.
	mark    string
	report  func(what string, err error)
	updated chan struct{}

	// The monitor's mutex guards these.
	listed, saw bool
}

// run returns when the watch fails, when the monitor goes blind, or when it has not begun to see within patience.
func (s *stream) run(ctx context.Context, patience time.Duration) error {
	var requests sync.WaitGroup
	ctx, end := context.WithCancelCause(ctx)
	defer func() {
		end(nil)
		s.update(nil, func(clock.Instant) { s.judge.GoBlind() })
		requests.Wait()
		s.update(nil, func(clock.Instant) { s.judge.GoBlind() }) // A last probe may have slipped in.
	}()
	requests.Go(func() { end(s.client.Follow(ctx, s.config.Namespace, metav1.ListOptions{}, s.onList, s.onChange)) })

	timer := time.NewTimer(0)
	defer timer.Stop()
	for giveUpAt := clock.Now().Add(patience); ; {
		probe, wake, giveUp := s.plan(giveUpAt)
		if giveUp {
			return errNoProof
		}
		if probe != 0 {
			requests.Go(func() {
				if err := s.writeProbe(ctx, probe); err != nil && ctx.Err() == nil {
					s.report("probe", err)
				}
			})
		}
		timer.Reset(clock.SleepFor(wake))
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
		case <-s.updated:
		}
	}
}

func (s *stream) plan(giveUpAt clock.Instant) (probe uint64, wake clock.Instant, giveUp bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock.Now()
	if !s.judge.Sees(now) && (s.saw || now >= giveUpAt) {
		return 0, 0, true
	}
	if !s.listed {
		return 0, giveUpAt, false
	}
	probe, wake = s.judge.Plan(now)
	if s.config.OnReconnect == nil {
		return probe, wake, false
	}
	stalled, repeat, stallsAt := s.judge.PlanReconnect(now)
	if stalled {
		s.config.OnReconnect(now)
		s.client.Reconnect() // The watch goes on from the same version.
		probe = repeat
	}
	return probe, min(wake, stallsAt), false
}

// update lets the judge take something in. The Lease is the one that has changed, or nil.
func (s *stream) update(lease *coordinationv1.Lease, change func(now clock.Instant)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock.Now()
	change(now)
	s.saw = s.judge.Sees(now) || s.saw
	s.config.OnUpdate(s.judge, lease, now)
	select {
	case s.updated <- struct{}{}:
	default:
	}
}

func (s *stream) selects(lease *coordinationv1.Lease) bool {
	return leasekind.Of(lease) != leasekind.Probe && s.config.Selector.Matches(labels.Set(lease.Labels))
}

func (s *stream) onList(leases []*coordinationv1.Lease) {
	leases = slices.DeleteFunc(leases, func(lease *coordinationv1.Lease) bool { return !s.selects(lease) })
	s.update(nil, func(now clock.Instant) {
		if s.config.OnList != nil {
			s.config.OnList(leases, now)
		}
		s.judge.Listed(leases, now)
		s.listed = true
	})
}

func (s *stream) onChange(lease *coordinationv1.Lease, deleted bool) {
	s.update(lease, func(now clock.Instant) {
		if s.config.OnChange != nil {
			s.config.OnChange(lease, deleted, now)
		}
		number, marked := strings.CutPrefix(leasekind.Holder(lease), s.mark)
		switch {
		case marked && !deleted:
			probe, _ := strconv.ParseUint(number, 10, 64) // No probe has the number zero.
			s.judge.Probed(probe, now)
		case !deleted && s.selects(lease):
			s.judge.Observe(lease, now)
		default:
			s.judge.Remove(lease, now)
		}
	})
}

// writeProbe uses a patch, which never conflicts. All monitors can therefore share one Lease, and none leaves a Lease
// of its own behind.
func (s *stream) writeProbe(ctx context.Context, probe uint64) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.BlindAfter)
	defer cancel()
	holder, now := s.mark+strconv.FormatUint(probe, 10), metav1.NowMicro()
	lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder, RenewTime: &now}}
	patch, _ := json.Marshal(map[string]coordinationv1.LeaseSpec{"spec": lease.Spec}) // An API type always encodes.

	verb := "patch"
	_, err := s.client.Patch(ctx, s.config.ProbeNamespace, leasekind.ProbeName, patch)
	if leaseclient.IsLeaseMissing(err) {
		verb, lease.Namespace, lease.Name = "create", s.config.ProbeNamespace, leasekind.ProbeName
		_, err = s.client.Create(ctx, lease)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return leaseclient.Explain(err, verb, s.config.ProbeNamespace, leasekind.ProbeName)
	}
	return nil
}
