package fencing

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/fence"
)

const deadlock = "KernelDeadlock"

type state int

const (
	off state = iota
	booting
	running
	// hung may wake at any time, so it counts as writing.
	hung
	dumping
)

// machine is the truth about one node, and what the API server has of it.
type machine struct {
	*world
	name       string
	state      state
	boots      int
	hasWitness bool
	deadlocked bool
	portOn     bool
	outlets    map[string]*outlet
	// Until each of these, it is cut off from the API server; its kubelet alone is.
	cutUntil, kubeletCutUntil time.Duration
	// runs is the pod that this boot has started and not stopped.
	runs *corev1.Pod

	stored
	// pod is its one stateful pod, or nil, and class that of the pod's volume.
	pod      *corev1.Pod
	class    string
	attached bool
	// noticed is when it last sent a kdump notice.
	noticed time.Duration
}

// stored is what a watch delivers. Nobody changes a Node that is in it.
type stored struct {
	node             *corev1.Node
	kubelet, witness time.Duration
	// changed is when its conditions or its boot ID last did.
	changed time.Duration
}

func (w *world) newMachine(name string) *machine {
	m := &machine{world: w, name: name, state: running, portOn: true, hasWitness: !w.Chance(3), outlets: map[string]*outlet{}}
	for _, device := range []string{bmc, pdu, san} {
		m.outlets[device] = &outlet{machine: m, device: device}
	}
	m.register()
	return m
}

func (m *machine) register() {
	m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, UID: types.UID(fmt.Sprint(m.name, "@", m.Now))}}
	m.kubelet = -kubeletDuration
	m.report()
}

func (m *machine) bootID() string { return fmt.Sprint("boot", m.boots) }

func (m *machine) online() bool    { return m.state == running && m.Now >= m.cutUntil && m.apiIsUp() }
func (m *machine) connected() bool { return m.online() && m.Now >= m.kubeletCutUntil }

func (m *machine) writes() bool {
	return m.runs != nil && (m.state == running || m.state == hung) && (m.portOn || m.runs.Labels["class"] != cutClass)
}

func (m *machine) setPower(on bool) {
	if !on {
		m.state, m.runs = off, nil
	} else if m.state == off {
		m.state, m.deadlocked = booting, false
		m.boots++
		boot := m.boots
		m.after(m.Between(time.Second, 8*time.Second), func() {
			if m.state == booting && m.boots == boot {
				m.state = running
			}
		})
	}
}

func (m *machine) report() {
	m.node, m.changed = m.node.DeepCopy(), m.Now
	m.node.Status.NodeInfo.BootID = m.bootID()
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	if m.deadlocked {
		m.node.Status.Conditions = append(m.node.Status.Conditions, corev1.NodeCondition{Type: deadlock, Status: corev1.ConditionTrue})
	}
}

// run is one tick of the machine, its kubelet, its witness and the scheduler.
func (m *machine) run() {
	if m.runs != nil && m.runs != m.pod && m.writes() {
		m.Fail(OneWriter, "%s still writes, though its pod was deleted", m.name)
	}
	if m.state == dumping && m.Now-m.noticed >= 2*time.Second {
		m.noticed = m.Now
	}
	if m.online() && m.hasWitness && m.Now-m.witness >= witnessInterval {
		m.witness = m.Now
	}
	if !m.connected() {
		return
	}
	if m.node == nil {
		m.register()
	}
	if m.Now-m.kubelet >= kubeletDuration/4 {
		m.kubelet = m.Now
	}
	if m.node.Status.NodeInfo.BootID != m.bootID() || m.deadlocked != (len(m.node.Status.Conditions) > 1) {
		m.report()
		return
	}
	if m.pod == nil && fence.MarksOf(m.node) == (fence.Marks{}) {
		m.schedule()
	}
	m.runs = m.pod
}

func (m *machine) schedule() {
	if m.class, m.attached = cutClass, true; m.Chance(3) {
		m.class = "nfs"
	}
	m.pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: "db", UID: "db", Labels: map[string]string{"class": m.class},
		OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}},
	}}
}

func (m *machine) workload() *fence.Workload {
	workload := &fence.Workload{Volumes: []fence.Volume{}}
	if m.pod != nil {
		workload.Pods, workload.Volumes = []*corev1.Pod{m.pod}, []fence.Volume{{Name: "data", Class: m.class, Pod: m.pod.UID}}
	}
	if m.attached {
		workload.Attachments = []string{"data"}
	}
	return workload
}
