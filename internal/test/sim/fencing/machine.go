package fencing

import (
	"net/netip"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
)

type state int

const (
	off state = iota
	booting
	running
	// hung may wake at any time, so it counts as writing.
	hung
	dumping
)

// machine is the truth about one node.
type machine struct {
	*world
	index  int
	name   string
	state  state
	bootID string
	// hostOn is what its BMC switches, supplies what its two PDUs do, and portOn what its storage switch does.
	hostOn, portOn bool
	supplies       [2]bool
	sockets        map[string]*socket
	// switchedOff says that it has no power because of a command.
	switchedOff bool

	hasWitness, deadlocked bool
	// leaseDuration is what its kubelet's Lease says, and interval is how often that is really renewed.
	leaseDuration, interval time.Duration
	skew                    time.Duration
	// Until each of these, it is cut off from the API server; its kubelet alone is; its witness is frozen.
	cutUntil, kubeletCutUntil, frozenUntil time.Duration
	// relapses is how many more times it hangs as soon as it is back in service.
	relapses int

	// These are when it last renewed each Lease, when a renewal last reached a controller, when it first reported the
	// unhealthy condition, and when it last sent a kdump notice.
	kubeletAt, witnessAt, deliveredAt, deadlockedAt, noticeAt time.Duration
	// reportedAt is when its kubelet last wrote its Node, and longestGap is the longest time between two renewals.
	reportedAt, longestGap time.Duration
	// firstReadOn is when each outlet that was taken for its own first read on.
	firstReadOn map[v1alpha1.Outlet]time.Duration
	// beats counts its renewals.
	beats int
	// seemedOffAt is when a device or a person last said that it was off.
	seemedOffAt time.Duration

	pods
	waits
	peering
}

func (w *world) newMachine(index int) *machine {
	m := &machine{
		world: w, index: index, name: nodeNames[index], state: running, bootID: string(w.newUID("boot")),
		hostOn: true, portOn: true, supplies: [2]bool{true, true}, sockets: map[string]*socket{},
		hasWitness: !w.Chance(3) && (!w.miswired || w.Chance(2)), skew: oneOf(w, 0, 0, time.Hour, -time.Hour),
		leaseDuration: oneOf(w, 4*time.Second, 8*time.Second, 8*time.Second, 16*time.Second),
		firstReadOn:   map[v1alpha1.Outlet]time.Duration{},
		seemedOffAt:   -time.Hour, kubeletAt: -time.Hour, witnessAt: -time.Hour,
	}
	if w.miswired && w.calm {
		// The machine that is switched off by mistake is missed before the fenced node is next heard.
		if m.hasWitness, m.leaseDuration = index > 0, 4*time.Second; index == 0 {
			m.leaseDuration = 8 * time.Second
		}
	}
	m.register()
	if m.leaseDuration == 8*time.Second && (w.Chance(2) || w.miswired) {
		w.Note("kubelet renews more slowly than its Lease says", m.name)
		m.interval *= 3
	}
	if index > 0 && m.leaseDuration != w.machines[0].leaseDuration {
		w.Note("mixed Lease durations")
	}
	return m
}

func (m *machine) node() *corev1.Node { return m.api.nodes[m.index] }

func (m *machine) address() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(m.index)}) } //nolint:gosec // It is small.

func (m *machine) inRack() bool { return m.index < 2 }

func (m *machine) inEtcd() bool { return m.etcd && m.index < 3 }

// register makes a new Node. Its kubelet keeps to its Lease, since a first long interval is a stated limit.
func (m *machine) register() {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: m.name, UID: m.newUID("uid"), Labels: map[string]string{hostnameLabel: m.name},
	}}
	node.Status.Addresses = []corev1.NodeAddress{{Address: m.address().String()}}
	if m.inRack() {
		node.Labels[rackLabel] = "a"
	}
	if m.inEtcd() {
		node.Labels[etcdLabel] = "true"
	}
	m.interval, m.kubeletAt = m.leaseDuration/4, min(m.kubeletAt, m.Now-m.leaseDuration)
	m.api.setNode(m.index, node)
	m.report()
}

// unregister deletes the Node, after which Kubernetes collects its pods and Leases.
func (m *machine) unregister() {
	m.api.setNode(m.index, nil)
	m.api.leases[m.index], m.pods = leases{}, pods{}
}

// editNode does nothing if there is no Node.
func (m *machine) editNode(edit func(*corev1.Node)) {
	if node := m.node().DeepCopy(); node != nil {
		edit(node)
		m.api.setNode(m.index, node)
	}
}

func (m *machine) report() {
	m.editNode(func(node *corev1.Node) {
		node.Status.NodeInfo.BootID = m.bootID
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		if m.deadlocked {
			node.Status.Conditions = append(node.Status.Conditions,
				corev1.NodeCondition{Type: deadlock, Status: corev1.ConditionTrue})
		}
	})
	if m.reportedAt = m.Now; m.deadlocked && m.deadlockedAt == 0 {
		m.deadlockedAt = m.Now
	}
}

func (m *machine) online() bool    { return m.state == running && m.Now >= m.cutUntil && m.apiIsUp() }
func (m *machine) connected() bool { return m.online() && m.Now >= m.kubeletCutUntil }

func (m *machine) supplied() bool { return m.supplies[0] || m.supplies[1] }

// followPower stops or starts the machine, after one of its switches has changed.
func (m *machine) followPower() {
	if !m.hostOn || !m.supplied() {
		m.wiringHidden = m.wiringHidden || m.miswired && m.awaitsVerdictOnItsBMC()
		m.state = off
		m.stopPods()
	} else if m.state == off {
		if record := m.openRecord(); record != nil && record.Status.ReadsOff && record.Status.Release == nil {
			m.Note("off reading outlasts the power cut", m.name)
		}
		m.state, m.switchedOff, m.deadlocked, m.bootID = booting, false, false, string(m.newUID("boot"))
		m.changeState(booting, m.Now+m.Between(time.Second, 8*time.Second), func() { m.state = running })
	}
}

// changeState has the change happen at the time, if this boot is then still in the state.
func (m *machine) changeState(from state, when time.Duration, change func()) {
	boot := m.bootID
	m.at(when, func() {
		if m.state == from && m.bootID == boot {
			change()
		}
	})
}

func (m *machine) setHost(on bool) {
	m.hostOn = on
	m.followPower()
}

// restart is done by a person, who also sees to the PDUs.
func (m *machine) restart() {
	m.wiringHidden = true
	m.setHost(false)
	m.supplies = [2]bool{true, true}
	m.setHost(true)
}

func (m *machine) renew(namespace string, lasts time.Duration) *coordinationv1.Lease {
	m.beats++
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: m.name},
		Spec: coordinationv1.LeaseSpec{
			RenewTime:            &metav1.MicroTime{Time: epoch.Add(m.Now + m.skew)},
			LeaseDurationSeconds: new(int32(lasts.Seconds())),
		},
	}
}

// run is one tick of the machine, its witness and its kubelet.
func (m *machine) run() {
	m.judgeWriter()
	if m.state == dumping && m.Now-m.noticeAt >= 2*time.Second {
		m.noticeAt = m.Now
	}
	if m.online() && m.hasWitness && m.peer == nil && m.Now >= m.frozenUntil && m.Now-m.witnessAt >= witnessInterval {
		m.witnessAt, m.api.leases[m.index].witness = m.Now, m.renew(witnessNamespace, 5*witnessInterval)
	}
	if !m.connected() {
		return
	}
	if m.node() == nil {
		m.register()
	}
	if m.Now-m.kubeletAt >= m.interval {
		m.longestGap = max(m.longestGap, m.Now-max(m.kubeletAt, 0))
		m.kubeletAt, m.api.leases[m.index].kubelet = m.Now, m.renew(corev1.NamespaceNodeLease, m.leaseDuration)
	}
	if status := &m.node().Status; status.NodeInfo.BootID != m.bootID || m.deadlocked != (len(status.Conditions) > 1) {
		m.report()
		return
	}
	m.runPods()
	if m.relapses > 0 && m.runs != nil && !tainted(m.node()) && m.Now >= faultsBegin && m.openRecord() == nil {
		m.Note("relapse", m.name)
		m.relapses, m.state = m.relapses-1, hung
	}
}
