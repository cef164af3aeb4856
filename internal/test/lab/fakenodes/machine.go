package fakenodes

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-helpers/apimachinery/lease"
	utilclock "k8s.io/utils/clock"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/witness"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// Options describe a machine.
type Options struct {
	Name   string
	Labels map[string]string
	// LeaseDuration is the duration of the kubelet's Lease. The kubelet renews four times in that time.
	LeaseDuration time.Duration
	// WitnessInterval is zero for a machine without a witness.
	WitnessInterval time.Duration
	// Peers puts the machine on the datacenter's network, where its witness can have peers.
	Peers bool
	// HasWatchdog runs a feeder on the machine. The cluster needs what the chart installs for that.
	HasWatchdog bool
	BootTime    time.Duration
}

// Machine has a power switch and two supplies. It is safe for concurrent use.
type Machine struct {
	Options
	UUID string
	Port Port
	// Host is nil for a machine without Peers.
	Host *lan.Host
	// Watchdog is nil for a machine without one.
	Watchdog *Watchdog

	datacenter *Datacenter
	nodeUID    types.UID
	witness    *rest.Config
	news       chan struct{}
	// cutOff stops the machine's requests to the API server, kubeletCutOff only the kubelet's, and unplugged all traffic.
	cutOff, kubeletCutOff, unplugged atomic.Bool
	deadlocked                       atomic.Bool

	mu                   sync.Mutex
	switchedOff, powered bool
	// While a machine is frozen or stalled, its kernel does not answer. Only a power cut ends the first.
	frozen, stalled bool
	deadSupplies    [2]bool
	powerCuts       int
	// halt ends the present boot, and returns when nothing of it runs.
	halt func()
}

// Add registers a Node and boots its machine.
func (dc *Datacenter) Add(ctx context.Context, options Options) (*Machine, error) {
	m := &Machine{
		Options:    options,
		UUID:       string(uuid.NewUUID()),
		datacenter: dc,
		news:       make(chan struct{}, 1),
		halt:       func() {},
	}
	labels := map[string]string{corev1.LabelHostname: m.Name, corev1.LabelOSStable: "linux"}
	maps.Copy(labels, options.Labels)
	node, err := dc.cluster.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        m.Name,
		Labels:      labels,
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	if m.Peers {
		network, err := dc.lan()
		if err != nil {
			return nil, err
		}
		if m.Host, err = network.Add(ctx); err != nil {
			return nil, err
		}
	}
	if m.nodeUID = node.UID; m.WitnessInterval > 0 {
		if m.witness, err = m.LoginAsWitness(ctx); err != nil {
			return nil, err
		}
	}
	if m.HasWatchdog {
		if m.Watchdog, err = m.newWatchdog(ctx); err != nil {
			return nil, err
		}
	}
	dc.machines.Store(m.Name, m)
	dc.cluster.OnStop(m.Hang)
	m.change(func() {}, 0)
	return m, lab.Until(ctx, m.Name+" takes pods", func(context.Context) (bool, error) {
		node, err := dc.nodes.Get(m.Name)
		return err == nil && node.Status.NodeInfo.BootID != "" && len(node.Spec.Taints) == 0, nil
	})
}

// LoginAsWitness returns a token that names the node, as a pod's does, so the real admission policy judges every heartbeat.
func (m *Machine) LoginAsWitness(ctx context.Context) (*rest.Config, error) {
	return m.login(ctx, fence.WitnessNamespace, "tenure-witness")
}

func (m *Machine) login(ctx context.Context, namespace, account string) (*rest.Config, error) {
	return m.datacenter.cluster.Login(ctx, namespace, account,
		&authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: m.Name, UID: m.nodeUID})
}

// Hang stops everything on the machine but its kernel, and leaves its power on.
func (m *Machine) Hang() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.halt()
}

// CutOff disconnects the machine from the API server, or connects it again. Its pods go on writing.
func (m *Machine) CutOff(cut bool) { m.cutOff.Store(cut) }

// CutOffKubelet is CutOff for the kubelet alone.
func (m *Machine) CutOffKubelet(cut bool) { m.kubeletCutOff.Store(cut) }

// Deadlock is the condition that ReportDeadlock sets.
const Deadlock = "KernelDeadlock"

// ReportDeadlock sets or clears the condition, as node-problem-detector would. A reboot clears it too.
func (m *Machine) ReportDeadlock(deadlocked bool) { m.deadlocked.Store(deadlocked) }

// Power is what the machine's BMC reads.
func (m *Machine) Power() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powered
}

// SetPower switches the machine, as its BMC or its button would.
func (m *Machine) SetPower(on bool) { m.change(func() { m.switchedOff = !on }, m.BootTime) }

// PowerCuts counts the times that the machine has lost power.
func (m *Machine) PowerCuts() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.powerCuts
}

// Supply is one of a machine's two power supplies.
type Supply struct {
	Machine *Machine
	Index   int
}

// Power is what the supply's PDU reads.
func (s Supply) Power() bool {
	s.Machine.mu.Lock()
	defer s.Machine.mu.Unlock()
	return !s.Machine.deadSupplies[s.Index]
}

// SetPower switches the supply, as its PDU would.
func (s Supply) SetPower(on bool) {
	s.Machine.change(func() { s.Machine.deadSupplies[s.Index] = !on }, s.Machine.BootTime)
}

func (m *Machine) change(apply func(), bootTime time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	apply()
	switch powered := !m.switchedOff && m.deadSupplies != [2]bool{true, true}; {
	case powered && !m.powered:
		m.powered, m.frozen = true, false
		m.replug()
		m.boot(bootTime)
	case !powered && m.powered:
		m.powered = false
		m.powerCuts++
		m.haltWhole()
	}
}

func (m *Machine) boot(bootTime time.Duration) {
	m.deadlocked.Store(false)
	ctx, stop := context.WithCancel(m.datacenter.ctx)
	var running sync.WaitGroup
	m.halt = func() {
		stop()
		running.Wait()
	}
	client := kubernetes.NewForConfigOrDie(m.wired(ctx, m.datacenter.cluster.Admin, &m.kubeletCutOff))
	running.Go(func() {
		if clock.Sleep(ctx, bootTime) != nil {
			return
		}
		// This is the real kubelet's Lease controller. Its back-off ignores the context, so nothing waits for it to
		// return. Its requests fail once the boot is over.
		go lease.NewController(
			utilclock.RealClock{}, client, m.Name, int32(m.LeaseDuration.Seconds()), nil, m.LeaseDuration/4, m.Name,
			corev1.NamespaceNodeLease, nil,
		).Run(ctx)
		if m.witness != nil {
			running.Go(func() { m.runWitness(ctx) })
		}
		bootID := string(uuid.NewUUID())
		if m.Watchdog != nil {
			running.Go(func() { m.Watchdog.runFeeders(ctx, bootID) })
		}
		(&kubelet{Machine: m, client: client, bootID: bootID, running: map[string]func(){}}).run(ctx)
	})
}

func (m *Machine) runWitness(ctx context.Context) {
	options := witness.Options{
		Node:           m.Name,
		Namespace:      fence.WitnessNamespace,
		Interval:       m.WitnessInterval,
		MetricsAddress: "0",
		ProbeAddress:   "0",
	}
	if m.Host != nil {
		options.PeerAddress, options.Network = m.Host.Witness, m.Host
	}
	// A test may replace it with the real program. It cannot delete its Lease, because the boot is over by then.
	_ = witness.Run(ctx, m.wired(ctx, m.witness, &m.cutOff), options)
}

func (m *Machine) reachesAPI() bool { return !m.cutOff.Load() && !m.unplugged.Load() }

var errNoRoute = errors.New("the machine is cut off")

type wire func(*http.Request) (*http.Response, error)

func (w wire) RoundTrip(request *http.Request) (*http.Response, error) { return w(request) }

// wired gives a config whose requests fail once the boot is over, and while the machine or this part of it is cut off.
func (m *Machine) wired(boot context.Context, config *rest.Config, cut *atomic.Bool) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return wire(func(request *http.Request) (*http.Response, error) {
			if m.Host != nil {
				m.Host.AwaitResume()
			}
			if boot.Err() != nil || !m.reachesAPI() || cut.Load() {
				return nil, errNoRoute
			}
			return next.RoundTrip(request)
		})
	})
	return config
}
