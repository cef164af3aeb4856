package fence_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/tracker"
)

const (
	// mostSteps is more than any node needs at one instant.
	mostSteps = 40
	// workloadLifetime is how long a workload that was read is given with cached facts.
	workloadLifetime = 2 * time.Second
)

// controller is the shell around the machine. It gathers the facts from the world, and performs the actions on it.
type controller struct {
	// started is when the process did, leads when its term did, and sees when it last stopped being blind.
	started, leads, sees        time.Time
	blind, deaf, freshReadsFail bool
	tracker                     *tracker.Tracker
	// skew is how far the controller's clock is ahead.
	skew    time.Duration
	created int
	memory  map[*node]memory
}

// memory is what the leader remembers of a node.
type memory struct {
	record                       *v1alpha1.NodeFence
	attempt                      *attempt
	doubtful                     int
	doubtfulAt                   time.Time
	workloadRead                 time.Time
	marks, lease, pods, deletion refusal
}

// refusal counts the tries of a write that have failed in a row.
type refusal struct {
	count int
	last  time.Time
}

func (r refusal) fact(now time.Time) *fence.Refusal {
	if r.count == 0 {
		return nil
	}
	return &fence.Refusal{Cause: "a webhook denied the request", Count: r.count, Age: now.Sub(r.last)}
}

func newController() controller {
	return controller{started: longAgo, leads: longAgo, sees: longAgo, memory: map[*node]memory{}}
}

func (w *world) clock() time.Time { return w.now.Add(w.skew) }

// changeLeader forgets all but the records. A command that was sent still lands, and Jobs run on.
func (w *world) changeLeader() {
	w.leads = w.now
	for n, m := range w.memory {
		if delete(w.memory, n); m.attempt != nil && int(m.attempt.Jobs) == len(m.attempt.Outlets) {
			m.attempt.orphaned = true
			w.memory[n] = memory{record: m.record, attempt: m.attempt}
		}
		for _, o := range n.outlets {
			o.reading, o.readAt = "", longAgo
		}
	}
}

func (w *world) facts(n *node, record *v1alpha1.NodeFence, fresh bool) fence.Facts {
	m := w.memory[n]
	var facts fence.Facts
	if !n.gone {
		facts = w.tracker.Facts(n.Node, nil, instant(w.now))
		facts.Wiring, facts.Watchdog = w.wiring(n, facts.Policies), w.judgeWatchdog(n)
	}
	facts.Fresh, facts.Pause, facts.Leading = fresh, w.pause, w.now.Sub(w.leads)
	facts.UnreadableRecord = n.unreadableRecord
	facts.Refused = fence.Refusals{
		Mark: m.marks.fact(w.now), MarkLease: m.lease.fact(w.now),
		DeletePods: m.pods.fact(w.now), DeleteNode: m.deletion.fact(w.now),
	}
	if record != nil {
		facts.Others = w.tracker.Others(record)
		if m.record == record && m.attempt != nil && !m.attempt.orphaned {
			facts.Progress = new(m.attempt.Progress)
		}
		if count := fence.CountDoubtful(&record.Status); count != m.doubtful {
			m.doubtful, m.doubtfulAt = count, w.now
		}
		facts.Settled = min(w.now.Sub(m.doubtfulAt), facts.Leading)
		if fence.NeedsWorkload(record.Status.Phase, facts) {
			if fresh {
				m.workloadRead = w.now
			}
			if w.now.Sub(m.workloadRead) <= workloadLifetime {
				facts.Workload = n.workload()
			}
		}
		w.memory[n] = m
	}
	return facts
}

func (n *node) workload() *fence.Workload {
	workload := &fence.Workload{Pods: n.pods}
	if !n.volumesUnknown {
		workload.Volumes = []fence.Volume{}
	}
	for _, volume := range n.volumes {
		workload.Attachments = append(workload.Attachments, volume.Name)
		if n.pod(volume.Name) == nil {
			volume.Pod = ""
		}
		if !n.volumesUnknown {
			workload.Volumes = append(workload.Volumes, volume)
		}
	}
	return workload
}

// reconcile steps every involved node until nothing more happens at this instant.
func (w *world) reconcile() {
	w.trackHeartbeats()
	for _, n := range w.nodes {
		for steps := 0; n.involved && w.advance(n); steps++ {
			if steps == mostSteps {
				w.t.Fatalf("the steps of %s do not come to rest:\n%s", n.Name, w.output)
			}
		}
	}
}

// advance steps each of the node's open records once, and reports whether another step should follow at once.
func (w *world) advance(n *node) (again bool) {
	open := false
	for _, record := range w.records {
		if record.Spec.NodeName == n.Name && !fence.Closed(record) {
			open, again = true, w.step(n, record) || again
		}
	}
	if open {
		return again
	}
	facts := w.facts(n, nil, false)
	spec, actions := fence.Detect(facts)
	if spec != nil {
		w.t.Fatalf("a record for %s rests on cached facts", n.Name)
	}
	if w.refreshes(actions) {
		facts = w.facts(n, nil, true)
		spec, actions = fence.Detect(facts)
	}
	if spec != nil {
		w.say(n, "record for %s", w.createRecord(*spec).Spec.Trigger)
	}
	if again = w.perform(n, nil, actions) || spec != nil; !again {
		w.checkWake(nil, facts, actions)
	}
	return again
}

func (w *world) refreshes(actions []fence.Action) bool {
	return slices.Contains(actions, fence.Action(fence.Refresh{})) && !w.freshReadsFail
}

// step always tries cached facts first, and so checks in every scenario that nothing drastic rests on them.
func (w *world) step(n *node, record *v1alpha1.NodeFence) (again bool) {
	facts := w.facts(n, record, false)
	status, actions := fence.Step(record, facts, w.clock())
	w.checkCached(n, &record.Status, &status, actions)
	if w.refreshes(actions) {
		facts = w.facts(n, record, true)
		status, actions = fence.Step(record, facts, w.clock())
	}
	before := record.Status.Phase
	if again = !reflect.DeepEqual(status, record.Status); again {
		w.sayChanges(n, &record.Status, &status)
		record.Status = status
		w.tracker.SetRecord(record.DeepCopy(), instant(w.now))
	}
	if fence.JoinsNext(before, status.Phase, facts, actions) {
		w.step(n, record) // No time has passed, so a new read gives the same as the shared one.
		return true
	}
	if again = w.perform(n, record, actions) || again; !again {
		w.checkWake(record, facts, actions)
	}
	if fence.Closed(record) && record.DeletionTimestamp != nil {
		w.removeRecord(record)
	}
	return again
}

// perform reports whether the actions have changed any fact.
func (w *world) perform(n *node, record *v1alpha1.NodeFence, actions []fence.Action) (changed bool) {
	m := w.memory[n]
	for _, action := range actions {
		switch action := action.(type) {
		case fence.Read:
			changed = w.readIfOld(n, action) || changed
		case fence.Switch:
			m.record, m.attempt = record, w.startAttempt(n, record, action.Attempt)
		case fence.Adopt:
			if m.attempt != nil && m.attempt.orphaned {
				w.say(n, "adopt the Job")
				m.attempt.orphaned, changed = false, true
			}
		case fence.Abort:
			if m.record == record && m.attempt.abort(action) {
				w.say(n, "abort")
				changed = true
			}
		case fence.Mark:
			if w.write(n, &m.marks, n.refusesMarks, "mark "+describeMarks(action.Marks)) {
				action.Apply(n.Node, metav1.NewTime(w.now))
			}
			changed = true
		case fence.MarkLease:
			if w.write(n, &m.lease, n.feeder.refusesMark, "mark the Lease") {
				n.feeder.mark, n.feeder.markedAt = action.Mark, w.now
			}
			changed = true
		case fence.DeletePods:
			w.deletePods(n, &m.pods, action)
			changed = true
		case fence.DeleteNode:
			if w.write(n, &m.deletion, n.refusesDeletion, "delete the Node") {
				w.deleteNode(n)
			}
			changed = true
		}
	}
	w.memory[n] = m
	return changed
}

// write reports whether a write succeeds. Of the refusals in a row, only the first is shown.
func (w *world) write(n *node, r *refusal, refused bool, what string) bool {
	switch {
	case !refused:
		w.say(n, "%s", what)
		*r = refusal{}
	case r.count == 0:
		w.say(n, "%s [refused]", what)
		fallthrough
	default:
		r.count, r.last = r.count+1, w.now
	}
	return !refused
}

func (w *world) startAttempt(n *node, record *v1alpha1.NodeFence, index int) *attempt {
	a := &attempt{Attempt: record.Status.Attempts[index], Progress: fence.Progress{Attempt: index}, began: w.now}
	var devices []string
	for _, o := range a.Outlets {
		devices = append(devices, o.Device)
	}
	proviso := ""
	if a.Silence != nil {
		proviso = " if still silent"
	}
	w.say(n, "switch %s %s%s", strings.Join(devices, "+"), strings.ToLower(string(a.Action)), proviso)
	return a
}

func (w *world) deletePods(n *node, r *refusal, action fence.DeletePods) {
	var names []string
	for _, pod := range action.Pods {
		names = append(names, pod.Name)
	}
	what := "delete " + strings.Join(names, "+")
	if len(names) > 10 {
		what = fmt.Sprintf("delete %d pods", len(names))
	}
	if n.running {
		what += " [while the machine runs]"
	}
	if action.LastAlive.Before(n.kubelet.renewed.Add(w.skew)) || action.LastAlive.After(w.clock()) {
		w.t.Fatalf("%s is said to have been last alive at %v", n.Name, action.LastAlive)
	}
	if !w.write(n, r, n.refusesPods, what) {
		return
	}
	for _, pod := range action.Pods {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = new(metav1.NewTime(w.now)), new(int64(0))
		if len(pod.Finalizers) == 0 {
			n.removePod(pod.Name)
		}
	}
}

func (w *world) deleteNode(n *node) {
	n.DeletionTimestamp, n.gone = new(metav1.NewTime(w.now)), len(n.Finalizers) == 0
	w.trackNode(n)
}
