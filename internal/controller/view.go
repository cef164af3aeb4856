package controller

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/kdump"
	"github.com/tenure/tenure/internal/fencing/outlet"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/monitor"
	"github.com/tenure/tenure/internal/lease/serial"
	"github.com/tenure/tenure/internal/lease/silence"
)

// view is all that a replica knows of the cluster, whether or not it leads.
type view struct {
	Options
	unreadable *kube.Skipper
	// withJudge holds the heartbeat monitor's lock, which guards the rest of the view and the term's outlets too.
	// So every decision sees the heartbeats, the counts and the readings as of one moment.
	withJudge func(func(*silence.Judge, clock.Instant))
	follow    func(context.Context)
	// wallClock is for the times in records and pauses.
	wallClock func() time.Time
	// listed is closed once every watch has delivered its first list.
	listed chan struct{}
	logs   serial.Queue
	// fencesFirst has a lock of its own. It is here because Events outlast a term.
	fencesFirst precedence

	// judge and now are those of whoever holds the lock.
	judge *silence.Judge
	now   clock.Instant

	tracker  *tracker.Tracker
	feeders  *watchdog.Roster
	policies map[string]*v1alpha1.FencePolicy
	devices  map[string]*v1alpha1.FenceDevice
	secrets  map[string]*corev1.Secret
	pause    *corev1.ConfigMap
	// blindFor is the total time without sight, up to the moment in advanced.
	blindFor time.Duration
	// stalls counts the times that the monitor's watch has moved to a new connection.
	stalls   int
	advanced clock.Instant
	// olderReplicaAt is when a replica that knows nothing of peers last wrote a probe, or zero.
	olderReplicaAt clock.Instant
	// term is nil while this replica does not lead.
	term *term
}

func newView(options Options, unreadable *kube.Skipper) *view {
	v := &view{
		Options:    options,
		unreadable: unreadable,
		wallClock:  time.Now,
		listed:     make(chan struct{}),
		policies:   map[string]*v1alpha1.FencePolicy{},
		devices:    map[string]*v1alpha1.FenceDevice{},
		secrets:    map[string]*corev1.Secret{},
		pause:      &corev1.ConfigMap{},
		feeders:    watchdog.NewRoster(watchdog.LongestGap),
	}
	v.tracker = tracker.New(options.MaxUnhealthy, func(node string) tracker.Observation {
		return tracker.Observe(v.verdict(corev1.NamespaceNodeLease, node), v.verdict(v.WitnessNamespace, node))
	})
	return v
}

func (v *view) verdict(namespace, node string) silence.Verdict {
	verdict, _ := v.judge.Verdict(types.NamespacedName{Namespace: namespace, Name: node}, v.now)
	return verdict
}

// locked calls use with the lock held and the view up to date, and then wakes whatever its changes concern.
// use must not block.
func (v *view) locked(use func(now clock.Instant)) {
	v.withJudge(func(judge *silence.Judge, now clock.Instant) {
		v.advance(judge, nil, now)
		use(now)
		v.spreadNews()
	})
}

// onMonitorUpdate is called with the lock held.
func (v *view) onMonitorUpdate(judge *silence.Judge, lease *coordinationv1.Lease, now clock.Instant) {
	var heard []string
	if lease != nil && (lease.Namespace == corev1.NamespaceNodeLease || lease.Namespace == v.WitnessNamespace) {
		heard = []string{lease.Name}
	}
	if lease != nil && lease.Namespace == v.Election.Namespace && leasekind.Of(lease) == leasekind.Probe &&
		!strings.HasPrefix(leasekind.Holder(lease), probeTag) {
		v.olderReplicaAt = now
	}
	v.advance(judge, heard, now)
	if v.term != nil && heard != nil {
		v.term.outlets.heard(lease.Name)
	}
	v.spreadNews()
}

// onReconnect is called with the lock held.
func (v *view) onReconnect(now clock.Instant) {
	v.tracker.Reconnected(now)
	v.stalls++
	v.spreadNews()
	v.logs.Go(func() {
		klog.Background().Info("The watch on the heartbeats has stalled, so it goes on over a new connection")
	})
}

func (v *view) advance(judge *silence.Judge, heard []string, now clock.Instant) {
	wasBlind := v.tracker.Blind()
	if wasBlind && v.advanced != 0 {
		v.blindFor += now.Sub(v.advanced)
	}
	v.judge, v.now, v.advanced = judge, now, now
	v.tracker.Advance(judge.Sight(now), heard, now)
	judge.WantProof(v.tracker.ProofWanted())
	if blind := v.tracker.Blind(); blind && !wasBlind {
		v.logs.Go(func() { klog.Background().Info(monitor.LostSight) })
	} else if !blind && wasBlind {
		v.logs.Go(func() { klog.Background().Info(monitor.GainedSight) })
	}
}

// nodesWithUUID takes the lock, and is for the drivers of outlets.
func (v *view) nodesWithUUID(reported string) (nodes []string, _ error) {
	v.locked(func(clock.Instant) { nodes = v.tracker.NodesWithUUID(reported) })
	return nodes, nil
}

func (v *view) spreadNews() {
	if news := v.tracker.TakeNews(); v.term != nil {
		v.term.wakeFor(news)
	}
}

func (v *view) connectMonitor(restConfig *rest.Config) error {
	m, err := monitor.New(restConfig, monitor.Config{
		ProbeNamespace: v.Election.Namespace, Selector: labels.Everything(), BlindAfter: outlet.HeartbeatLag,
		OnVerdict: func(silence.Verdict) {}, OnUpdate: v.onMonitorUpdate, ProbeTag: probeTag,
		OnList: v.onLeasesListed, OnChange: v.onLeaseChanged, OnReconnect: v.onReconnect,
	})
	if err != nil {
		return err
	}
	v.withJudge = m.With
	v.follow = func(ctx context.Context) { m.Follow(leaseclient.Quiet(ctx, klog.Background()), klog.Background()) }
	return nil
}

func (v *view) listensForKdump() bool { return v.KdumpAddress != "0" && v.KdumpAddress != "" }

// listenForKdump runs on every replica, so that whichever one leads has heard every notice.
func (v *view) listenForKdump(ctx context.Context) error {
	if !v.listensForKdump() {
		return nil
	}
	err := kdump.Listen(ctx, v.KdumpAddress, func(from netip.Addr) {
		v.locked(func(now clock.Instant) { v.tracker.KdumpNotice(from, now) })
	})
	if err != nil {
		return fmt.Errorf(
			"cannot listen for kdump notices: %w; give --kdump-bind-address a free address, such as :7410", err,
		)
	}
	v.locked(v.tracker.ListenForKdump)
	return nil
}
