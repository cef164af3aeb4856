package fence_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/test/sim/mesh"
)

const (
	shortestTick = 500 * time.Millisecond
	bootTime     = 20 * time.Second
	detachTime   = 2 * time.Second
	// notReadyAfter is how long Kubernetes waits for a kubelet before it sets Ready to Unknown.
	notReadyAfter = 50 * time.Second
)

var (
	epoch   = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	longAgo = epoch.Add(-time.Hour)
)

// world is the cluster of one scenario: its machines, what Kubernetes does with them, and a controller.
type world struct {
	t      *testing.T
	output transcript
	// stirred is the time of the last event or output.
	now, stirred time.Time

	nodes []*node
	// policy is the spec of every policy, and policyNames are the labels by which they select.
	policy      v1alpha1.FencePolicySpec
	policyNames []string
	records     []*v1alpha1.NodeFence
	pause       string
	// mesh is nil unless the witnesses have peers.
	mesh    *mesh.Mesh
	planner cells.Planner
	controller
}

// node is a machine, with its Node and its workload.
type node struct {
	*corev1.Node
	// involved is false until something happens to the node. Only involved nodes are stepped, which saves time.
	involved bool
	// gone says that the Node object is deleted.
	gone             bool
	unreadableRecord bool
	// tracked are the renewals that the tracker was last told of.
	tracked [2]time.Time
	// peer is its witness, if that has peers. The tracker was last told of trackedLease.
	peer                       *mesh.Witness
	witnessLease, trackedLease *coordinationv1.Lease
	// unreachable says that its kernel and its peers cannot exchange packets.
	unreachable bool
	feeder      feeder

	powered, running, cutOff, neverBoots bool
	bootsAt                              time.Time
	bootTime                             time.Duration
	boots                                int
	kubelet, witness                     heart
	outlets                              map[string]*outlet

	pods []*corev1.Pod
	// volumes are attached. Each is named after its pod.
	volumes                        []fence.Volume
	neverDetaches, volumesUnknown  bool
	outOfServiceSince              time.Time
	refusesMarks, refusesPods      bool
	refusesDeletion, sharesOutlets bool
}

// heart renews one Lease.
type heart struct {
	every, duration time.Duration
	// renewed is zero if there is no Lease.
	renewed time.Time
	stopped bool
}

func newWorld() *world {
	w := &world{now: epoch, stirred: epoch, controller: newController()}
	w.policyNames = []string{"workers"}
	w.policy = v1alpha1.FencePolicySpec{Mode: v1alpha1.ModeEnforce, Power: []v1alpha1.Level{{Devices: []string{"bmc"}}}}
	for i, name := range []string{"a", "b", "c", "d", "e", "f"} {
		n := &node{
			Node:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}},
			outlets: map[string]*outlet{},
			powered: true, running: true, bootTime: bootTime,
			kubelet: heart{every: 10 * time.Second, duration: 40 * time.Second, renewed: epoch},
			witness: heart{every: 2 * time.Second, duration: 10 * time.Second, renewed: epoch},
		}
		n.Labels, n.Status.NodeInfo.BootID = map[string]string{"workers": ""}, "boot-0"
		n.Status.Addresses = []corev1.NodeAddress{{Address: fmt.Sprint("192.0.2.", i+1)}}
		n.setCondition(corev1.NodeReady, corev1.ConditionTrue)
		w.addPod(n, "db", []string{"stateful", "on=fibre"}, longAgo)
		w.nodes = append(w.nodes, n)
	}
	w.startTracker()
	return w
}

// node finds a node by its name, and involves it.
func (w *world) node(name string) *node {
	i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.Name == name })
	if i < 0 {
		w.t.Fatalf("there is no node %s", name)
	}
	w.nodes[i].involved = true
	return w.nodes[i]
}

func (w *world) run(d time.Duration) {
	w.stirred = w.now
	w.trackObjects()
	w.reconcile()
	for end := w.now.Add(d); w.now.Before(end); {
		lines := len(w.output)
		if w.now = w.now.Add(w.tick()).Truncate(w.tick()); w.now.After(end) {
			w.now = end
		}
		for _, n := range w.nodes {
			w.runFeeder(n)
			w.runMachine(n)
			w.runKubernetes(n)
		}
		w.runDevices()
		w.runPeers()
		if w.reconcile(); len(w.output) > lines {
			w.stirred = w.now
		}
	}
}

// tick grows while nothing happens, so that an hour passes quickly.
func (w *world) tick() time.Duration {
	switch quiet := w.now.Sub(w.stirred); {
	case quiet < time.Second || w.mesh != nil:
		return shortestTick
	case quiet < 70*time.Second:
		return time.Second
	default:
		return 10 * time.Second
	}
}

func (w *world) runMachine(n *node) {
	if !n.bootsAt.IsZero() && !w.now.Before(n.bootsAt) {
		w.say(n, "[boots]")
		w.boot(n)
	}
	for _, h := range n.hearts() {
		if n.running && !n.cutOff && !h.stopped {
			h.renewed = h.renewed.Add(w.now.Sub(h.renewed).Truncate(h.every))
		}
	}
}

// hearts leaves out a witness with peers, which decides for itself when to renew.
func (n *node) hearts() []*heart {
	if n.peer != nil {
		return []*heart{&n.kubelet}
	}
	return []*heart{&n.kubelet, &n.witness}
}

func (w *world) boot(n *node) {
	n.boots++
	n.feeder.forgetBoot()
	n.unreachable = false
	n.running, n.cutOff, n.bootsAt, n.kubelet.stopped = true, false, time.Time{}, false
	n.Status.NodeInfo.BootID = fmt.Sprint("boot-", n.boots)
	n.Status.Conditions = nil
	n.setCondition(corev1.NodeReady, corev1.ConditionTrue)
	w.renew(n)
	w.trackNode(n)
}

func (w *world) renew(n *node) {
	for _, h := range n.hearts() {
		if !h.stopped {
			h.renewed = w.now
		}
	}
}

func (w *world) runKubernetes(n *node) {
	silent, ready := w.now.Sub(n.kubelet.renewed) >= notReadyAfter, n.Status.Conditions[0].Status
	if silent && ready != corev1.ConditionUnknown {
		n.setCondition(corev1.NodeReady, corev1.ConditionUnknown)
		w.trackNode(n)
	} else if !silent && ready == corev1.ConditionUnknown {
		n.setCondition(corev1.NodeReady, corev1.ConditionTrue)
		w.trackNode(n)
	}
	if fence.MarksOf(n.Node).OutOfService != corev1.TaintEffectNoExecute {
		n.outOfServiceSince = w.now
	} else if w.now.Sub(n.outOfServiceSince) >= detachTime && !n.neverDetaches {
		n.volumes = slices.DeleteFunc(n.volumes, func(v fence.Volume) bool { return n.pod(v.Name) == nil })
	}
}

func (n *node) setCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus) {
	next := corev1.NodeCondition{Type: kind, Status: status}
	if i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i < 0 {
		n.Status.Conditions = append(n.Status.Conditions, next)
	} else {
		n.Status.Conditions[i] = next
	}
}

func (n *node) pod(name string) *corev1.Pod {
	if i := slices.IndexFunc(n.pods, func(pod *corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return n.pods[i]
	}
	return nil
}

func (n *node) removePod(name string) {
	n.pods = slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool { return pod.Name == name })
}

// openRecord is the node's open record, or nil.
func (w *world) openRecord(n *node) *v1alpha1.NodeFence { return fence.Open(w.records, n.Name) }

func (w *world) latestRecord(n *node) *v1alpha1.NodeFence {
	for _, record := range slices.Backward(w.records) {
		if record.Spec.NodeName == n.Name {
			return record
		}
	}
	return nil
}

func (w *world) createRecord(spec v1alpha1.NodeFenceSpec) *v1alpha1.NodeFence {
	record := fence.NewRecord(spec)
	w.created++
	record.Name = fmt.Sprint(record.GenerateName, w.created)
	record.UID, record.Generation, record.CreationTimestamp = types.UID(record.Name), 1, metav1.NewTime(w.clock())
	record.Annotations = map[string]string{fence.AdoptedAnnotation: string(record.UID)}
	w.records = append(w.records, record)
	w.tracker.SetRecord(record.DeepCopy(), instant(w.now))
	return record
}

func (w *world) removeRecord(record *v1alpha1.NodeFence) {
	w.records = slices.DeleteFunc(slices.Clone(w.records), func(r *v1alpha1.NodeFence) bool { return r == record })
	w.tracker.RemoveRecord(record, instant(w.now))
}
