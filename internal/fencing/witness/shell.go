package witness

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/lease/beat"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/serial"
)

// shell performs the observer's actions. Each event steps the observer on the goroutine that brought it, because handing
// packets on to another goroutine would double what a witness costs at rest.
type shell struct {
	Options
	log logr.Logger
	// logs keeps a stuck logger from holding up a heartbeat.
	logs serial.Queue
	// socket is nil for a witness without peers.
	socket Socket
	// writes has room for the one write that the observer has under way.
	writes chan peers.Write
	tasks  sync.WaitGroup

	mu       sync.Mutex
	life     context.Context
	observer *peers.Observer
	timer    *time.Timer
	// tickAt is when the timer is set for.
	tickAt clock.Instant
}

func newShell(ctx context.Context, options Options) *shell {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // It never returns an error.
	if options.Network == nil {
		options.Network = hostNetwork{}
	}
	return &shell{
		Options: options, log: klog.FromContext(ctx).WithValues("lease", options.Namespace+"/"+options.Node),
		writes: make(chan peers.Write, 1), observer: peers.NewObserver(options.Node, options.Interval, seed),
	}
}

func (s *shell) run(ctx context.Context, client *leaseclient.Client, repeatedFailures prometheus.Counter) error {
	ctx = leaseclient.Quiet(ctx, s.log)
	writer := &beat.Writer{
		Client: client, Namespace: s.Namespace, Name: s.Node, Identity: s.Node,
		Interval: s.Interval, Duration: leaseDuration(s.Interval),
	}
	stop := s.start(ctx)
	err := s.keepWriting(ctx, writer, repeatedFailures)
	stop()
	if err != nil {
		return fmt.Errorf("heartbeat %s/%s: %w", s.Namespace, s.Node, err)
	}
	return writer.Leave(ctx)
}

// start has the timer and the socket step the observer, until stop is called.
func (s *shell) start(ctx context.Context) (stop func()) {
	life, end := context.WithCancel(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.life, s.timer = life, time.AfterFunc(0, func() { s.step(peers.Tick{}) })
	if s.socket != nil {
		s.tasks.Go(s.receive)
	}
	return func() {
		if end(); s.socket != nil {
			_ = s.socket.Close() // No packet is waiting to be sent.
		}
		s.mu.Lock()
		s.timer.Stop()
		s.mu.Unlock()
		s.tasks.Wait()
	}
}

func (s *shell) step(event peers.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return
	}
	for _, action := range s.observer.Step(event, clock.Now()) {
		switch action := action.(type) {
		case peers.Send:
			_, _ = s.socket.WriteToUDPAddrPort(action.Packet.Bytes(), action.To) // A packet may be lost in any case.
		case peers.Probe:
			if action.Address.IsValid() {
				s.tasks.Go(func() { s.probe(s.life, action.Address) })
			}
		case peers.Write:
			s.writes <- action
		}
	}
	if wake := s.observer.Wake(); wake != s.tickAt || event == (peers.Tick{}) {
		s.tickAt = wake
		s.timer.Reset(clock.SleepFor(wake))
	}
}

// keepWriting returns nil when ctx ends, and otherwise why the Lease is not this witness's.
func (s *shell) keepWriting(ctx context.Context, writer *beat.Writer, repeatedFailures prometheus.Counter) error {
	var failureLog leaseclient.FailureLog
	var cell string
	for failures, first := 0, true; ; {
		select {
		case <-ctx.Done():
			return nil
		case write := <-s.writes:
			writer.Amend = func(lease *coordinationv1.Lease) { s.amend(lease, write) }
		}
		err := writer.Beat(ctx, failures)
		switch {
		case beat.IsFinal(err):
			return err
		case ctx.Err() != nil:
			continue // The select returns, since no write is due before this one is answered.
		case err != nil:
			if failures++; failures >= beat.RepeatedFailures {
				repeatedFailures.Inc()
			}
			s.logs.Go(func() { failureLog.Log(s.log, "beat", err) })
			_ = clock.Sleep(ctx, min(leaseclient.RetryAfter(err), s.Interval)) // If ctx has ended, the loop notices.
		case first || failures > 0:
			s.logs.Go(func() { s.log.Info("Beating", "identity", s.Node, "interval", s.Interval.String()) })
			failures, first = 0, false
		}
		s.step(peers.Written{OK: err == nil})
		if stored := writer.Stored(); err == nil && s.socket != nil &&
			stored.Annotations[peers.CellAnnotation] != cell {
			cell = stored.Annotations[peers.CellAnnotation]
			s.join(peers.ReadCell(stored))
		}
	}
}

// amend leaves the report out for a witness without peers, so that it is put in no cell.
func (s *shell) amend(lease *coordinationv1.Lease, write peers.Write) {
	seconds := leaseDuration(write.Interval) / time.Second
	*lease.Spec.LeaseDurationSeconds = int32(seconds) //nolint:gosec // It is minutes.
	// One empty entry tells the API server to stop tracking the Lease's field managers, which makes each write cheaper.
	lease.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	if delete(lease.Annotations, peers.Annotation); s.socket != nil {
		write.Report.Address = s.PeerAddress
		write.Report.Write(lease)
	}
}

func (s *shell) join(cell peers.Cell) {
	s.step(peers.Assigned{Cell: cell})
	var members []string
	for _, member := range cell.Members {
		members = append(members, member.Node)
	}
	s.logs.Go(func() { s.log.Info("The controller has changed this witness's cell", "members", members) })
}

// leaseDuration rounds up, because a Lease stores whole seconds.
func leaseDuration(interval time.Duration) time.Duration {
	return (fence.WitnessBeats*interval + time.Second - 1).Truncate(time.Second)
}
