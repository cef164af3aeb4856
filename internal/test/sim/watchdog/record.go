package watchdog

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// kubeletLease is short, so that a kubelet is overdue after a few of the controller's steps.
const kubeletLease = 4 * time.Second

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// record is what the API server has about a node, beside its feeder's Lease.
type record struct {
	node    *corev1.Node
	policy  *v1alpha1.FencePolicy
	pods    []*corev1.Pod
	fences  []*v1alpha1.NodeFence
	renewed time.Duration
	// reportedBoots is the number of the boot whose ID the Node has.
	reportedBoots int
	// The brakes that a person sets hold until these times.
	fencingPausedUntil, optedOutUntil, dryRunUntil time.Duration
}

func newRecord(m *machine) record {
	r := record{node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.name, UID: types.UID(m.name)}}}
	r.policy = &v1alpha1.FencePolicy{Spec: fence.WithDefaults(v1alpha1.FencePolicySpec{
		Watchdog: &v1alpha1.Watchdog{}, StableFor: &metav1.Duration{},
	})}
	r.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	r.node.Status.NodeInfo.BootID = m.bootID()
	return r
}

func (m *machine) renewKubelet() {
	if m.reachesAPI() {
		if m.renewed = m.Now; m.reportedBoots != m.boots {
			m.node.Status.NodeInfo.BootID, m.reportedBoots = m.bootID(), m.boots
		}
	}
}

func (m *machine) member() fence.Member {
	if m.policy.Spec.Mode, m.node.Labels = v1alpha1.ModeEnforce, nil; m.Now < m.dryRunUntil {
		m.policy.Spec.Mode = v1alpha1.ModeDryRun
	}
	if m.Now < m.optedOutUntil {
		m.node.Labels = map[string]string{fence.OptOutLabel: "false"}
	}
	return fence.Member{Node: m.node, Policies: []*v1alpha1.FencePolicy{m.policy}}
}

func (m *machine) openFence() *v1alpha1.NodeFence { return fence.Open(m.fences, m.name) }

// requestFence makes a record by hand, which needs no evidence, and so can come at the worst moment.
func (m *machine) requestFence(trigger v1alpha1.Trigger) {
	if m.openFence() != nil {
		return
	}
	m.Note("record for "+string(trigger), m.name)
	uid := fmt.Sprint(m.name, "-", len(m.fences))
	m.fences = append(m.fences, &v1alpha1.NodeFence{
		ObjectMeta: metav1.ObjectMeta{
			Name: uid, UID: types.UID(uid), Annotations: map[string]string{fence.AdoptedAnnotation: uid},
		},
		Spec: v1alpha1.NodeFenceSpec{
			NodeName: m.name, NodeUID: m.node.UID, BootID: m.node.Status.NodeInfo.BootID, Trigger: trigger,
		},
	})
	if m.pods = nil; trigger != v1alpha1.TriggerTest {
		m.pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "db-0"}}}
	}
}

func (m *machine) facts() fence.Facts {
	c, fresh := &m.controller, m.store.entries[m.name]
	seeing := m.Now - c.seeingSince
	facts := fence.Facts{
		Fresh: true, Node: m.node, Policies: m.member().Policies, Seeing: seeing, Leading: seeing,
		Workload:   &fence.Workload{Pods: m.pods},
		Conditions: map[corev1.NodeConditionType]time.Duration{corev1.NodeReady: seeing},
	}
	facts.Kubelet = fence.Beat{
		Renewed: epoch.Add(m.renewed), Duration: kubeletLease, Silence: min(m.Now-m.renewed, seeing),
		Heard: m.renewed >= c.seeingSince,
	}
	if m.Now < m.fencingPausedUntil {
		facts.Pause = "fencing is paused"
	}
	facts.Watchdog = c.roster.Judge(watchdog.Question{
		Node: m.name, Boot: m.node.Status.NodeInfo.BootID, Fresh: &fresh,
		Ended: func(peer, boot string) bool {
			ended := fence.BootEnded(m.byName[peer].fences, boot)
			if ended {
				m.Note("a fenced grantor is excused")
			}
			return ended
		},
	}, c.now())
	return m.tamperWithFacts(facts)
}

// stepFence takes steps for as long as each leads straight to another, as the controller does.
func (m *machine) stepFence() {
	for again, record := true, m.openFence(); again && record != nil && !fence.Closed(record); {
		before := record.Status.Phase
		status, actions := fence.Step(record, m.facts(), epoch.Add(m.Now))
		if record.Status, again = status, status.Phase != before; again {
			m.Note("phase "+string(status.Phase), m.name, status.Message)
		}
		m.checkStatus(record)
		for _, action := range actions {
			switch action := action.(type) {
			case fence.Mark:
				action.Apply(m.node, metav1.NewTime(epoch))
				again = true
			case fence.MarkLease:
				m.checkMark(record)
				m.markLease(action)
			case fence.DeletePods:
				m.checkRelease(record)
				m.pods, again = nil, true
			}
		}
	}
}

func (m *machine) markLease(action fence.MarkLease) {
	m.After(m.latency()+m.controller.lag, func() {
		if e := m.store.entries[m.name]; m.store.isUp() && e.UID != "" && e.Version == action.Version {
			m.Note("marked", m.name, action.Mark)
			e.Mark = action.Mark
			m.store.put(m.name, e)
			m.noteMark(action.Mark)
		}
	})
}
