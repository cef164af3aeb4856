package tracker_test

import (
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
	"github.com/tenure/tenure/internal/lease/silence"
)

// overdue is the silence at which a kubelet with the default Lease has missed a renewal.
const overdue = 11 * time.Second

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// cluster feeds a tracker as a monitor would whose proof of sight is always up to the moment.
type cluster struct {
	*tracker.Tracker
	now, seesSince clock.Instant
	nodes          map[string]*corev1.Node
	// renewed has each kubelet's last renewal. Those that are not dead renew whenever time passes.
	renewed map[string]clock.Instant
	dead    map[string]bool
	// witnessLeases have their renewTimes on the tracker's own clock.
	witnessLeases map[string]*coordinationv1.Lease
	// looks counts the tracker's questions to the monitor.
	looks, version int
}

func newCluster(maxUnhealthy string, nodes ...string) *cluster {
	c := &cluster{
		now: clock.Instant(time.Hour), seesSince: clock.Instant(time.Hour),
		nodes: map[string]*corev1.Node{}, renewed: map[string]clock.Instant{}, dead: map[string]bool{},
		witnessLeases: map[string]*coordinationv1.Lease{},
	}
	c.Tracker = tracker.New(intstr.Parse(maxUnhealthy), c.observe)
	c.advance()
	for _, node := range nodes {
		c.add(node)
	}
	c.TakeNews()
	return c
}

func (c *cluster) observe(node string) (seen tracker.Observation) {
	c.looks++
	if lease := c.witnessLeases[node]; lease != nil {
		heard := clock.Instant(lease.Spec.RenewTime.Sub(epoch))
		verdict := silence.Verdict{Lease: lease, State: silence.Alive, Silence: c.now.Sub(heard), Heard: heard}
		seen = tracker.Observe(silence.Verdict{}, verdict)
	}
	if renewed := c.renewed[node]; renewed != 0 {
		heard := c.seesSince != 0 && renewed >= c.seesSince
		seen.KubeletHeard, seen.Kubelet = renewed, fence.Beat{Renewed: epoch.Add(time.Duration(renewed)), Heard: heard}
		if c.seesSince != 0 {
			seen.Kubelet.Silence = c.now.Sub(max(renewed, c.seesSince))
		}
	}
	return seen
}

// add takes a node's name, followed by its labels as key=value.
func (c *cluster) add(description string) {
	words := strings.Fields(description)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], UID: types.UID(words[0]), Labels: map[string]string{}},
	}
	for _, label := range words[1:] {
		key, value, _ := strings.Cut(label, "=")
		node.Labels[key] = value
	}
	node.Status.NodeInfo.BootID = "first"
	c.nodes[node.Name], c.renewed[node.Name] = node, c.now
	c.SetNode(node, c.now)
}

func (c *cluster) edit(name string, change func(*corev1.Node)) {
	c.nodes[name] = c.nodes[name].DeepCopy()
	change(c.nodes[name])
	c.SetNode(c.nodes[name], c.now)
}

func (c *cluster) advance(changed ...string) {
	c.Advance(tracker.Sight{Since: c.seesSince, Proven: c.now}, changed, c.now)
}

// pass lets the time go by in steps of at most a second.
func (c *cluster) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		c.now = c.now.Add(min(d, time.Second))
		var renewing []string
		for name := range c.nodes {
			if !c.dead[name] {
				c.renewed[name], renewing = c.now, append(renewing, name)
			}
		}
		c.advance(renewing...)
	}
}

// kill returns when the nodes are overdue.
func (c *cluster) kill(nodes ...string) {
	for _, node := range nodes {
		c.dead[node] = true
	}
	c.pass(overdue)
}

func (c *cluster) revive(node string) {
	c.dead[node], c.renewed[node] = false, c.now
	c.advance(node)
}

// policy selects the nodes with the label pool=name.
func (c *cluster) policy(name, maxUnhealthy string, changes ...func(*v1alpha1.FencePolicySpec)) {
	spec := v1alpha1.FencePolicySpec{
		NodeSelector: metav1.LabelSelector{MatchLabels: map[string]string{"pool": name}},
		MaxUnhealthy: new(intstr.Parse(maxUnhealthy)),
	}
	for _, change := range changes {
		change(&spec)
	}
	c.SetPolicy(&v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, c.now)
}

// record stores a new version of the record with this UID. The node's name is what comes before its first dash.
func (c *cluster) record(uid string, status v1alpha1.NodeFenceStatus) *v1alpha1.NodeFence {
	c.version++
	node, _, _ := strings.Cut(uid, "-")
	record := &v1alpha1.NodeFence{
		ObjectMeta: metav1.ObjectMeta{Name: uid, UID: types.UID(uid), ResourceVersion: fmt.Sprint(c.version)},
		Spec:       v1alpha1.NodeFenceSpec{NodeName: node, NodeUID: types.UID(node), BootID: "first"}, Status: status,
	}
	c.SetRecord(record, c.now)
	return record
}

func offBy(method v1alpha1.FenceMethod) v1alpha1.NodeFenceStatus {
	return v1alpha1.NodeFenceStatus{Phase: v1alpha1.PhaseOff, Fence: &v1alpha1.Fence{Method: method}}
}

func (c *cluster) health(node string) fence.ClusterHealth { return c.ClusterHealth(node, c.now) }

func (c *cluster) facts(node string) fence.Facts { return c.Facts(c.nodes[node], nil, c.now) }
