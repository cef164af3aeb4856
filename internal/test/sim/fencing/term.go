package fencing

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
)

// mostSteps is how many a node gets in a row, and mostRounds is how often in a tick the term looks for more work.
const mostSteps, mostRounds = 8, 3

var errNoTerm = errors.New("the write gate is closed")

// term is the shell of one term of a controller.
type term struct {
	*world
	*process
	replica *replica
	since   clock.Instant
	// readyAt and validUntil are in true time, and overran says that the term has had its last tick.
	readyAt, validUntil time.Duration
	overran             bool
	// interrupted is the rest of a step in which the process was frozen, after the write gate had let it pass.
	interrupted func()
	// decidedAt is the true time of its last step, which only the oracles read.
	decidedAt time.Duration

	nodes   [mostMachines]nodeMemory
	records map[types.UID]*recordMemory
	// attempts are those that have not finished, and reads are the reads that have not.
	attempts []*followed
	reads    []*outletRead
	// addressed is the version of the devices' specs that the outlets were resolved from.
	addressed int
	wasBlind  bool
	planner   cells.Planner
}

type nodeMemory struct {
	// due is when the node needs its next step.
	due     clock.Instant
	outlets []*knownOutlet
	// refused is for the writes of a node that has no record.
	refused refusals
}

// refusals has the writes that failed the last time.
type refusals struct{ mark, deletePods, deleteNode refusal }

type recordMemory struct {
	attempt *followed
	refused refusals
	// doubtful is the record's count of such attempts, which was first seen at settledAt.
	doubtful  int
	settledAt clock.Instant
	// workload is the last that was read, and can be used until it expires.
	workload *fence.Workload
	expires  clock.Instant
}

// trap is a fault that waits for a controller's next write.
type trap int

const (
	noTrap trap = iota
	crashAfterWrite
	freezeBeforeWrite
)

// sequel is what should follow a step at once.
type sequel int

const (
	stop sequel = iota
	goOn
	goOnFresh
)

func (r *replica) newTerm() *term {
	t := &term{world: r.world, process: r.process, replica: r, since: r.now(), records: map[types.UID]*recordMemory{}}
	t.readyAt = r.Now + oneOf(r.world, 0, 2*tick)
	t.resolveOutlets()
	return t
}

func (t *term) memoryOf(record *v1alpha1.NodeFence) *recordMemory {
	if t.records[record.UID] == nil {
		t.records[record.UID] = &recordMemory{}
	}
	return t.records[record.UID]
}

// refusalsOf returns those of the record, or of the node if the record is nil.
func (t *term) refusalsOf(node int, record *v1alpha1.NodeFence) *refusals {
	if record == nil {
		return &t.nodes[node].refused
	}
	return &t.memoryOf(record).refused
}

func (t *term) valid() bool { return t.Now < t.validUntil }

// runs is false once the process has crashed or has been frozen.
func (t *term) runs() bool { return t.replica.process == t.process && t.Now >= t.frozenUntil }

// gate says why no write can be made, if so.
func (t *term) gate() error {
	if !t.valid() {
		return errNoTerm
	}
	if !t.apiIsUp() {
		return errAPIDown
	}
	return nil
}

func (t *term) wake(node int) { t.nodes[node].due = 0 }

func (t *term) wakeAt(node int, at clock.Instant) { t.nodes[node].due = min(t.nodes[node].due, at) }

func (t *term) wakeAll() {
	for i := range t.machines {
		t.wake(i)
	}
}

// resume finishes a step in which the process was frozen, and reports whether the process still runs.
func (t *term) resume() bool {
	if rest := t.interrupted; rest != nil {
		t.interrupted = nil
		rest()
	}
	return t.runs()
}

// work steps the nodes that have news or a deadline, and no others.
func (t *term) work() {
	t.assignCells()
	for round, busy := 0, true; busy && round < mostRounds && t.runs(); round++ {
		t.takeNews()
		t.readOutlets()
		t.runAttempts()
		busy = false
		for i := range t.machines {
			if t.runs() && t.apiIsUp() && t.nodes[i].due <= t.now() {
				busy = true
				t.reconcile(i)
			}
		}
	}
}

func (t *term) takeNews() {
	t.replica.followObjects()
	news := t.tracker.TakeNews()
	if news.Roster || t.addressed != t.api.addressed {
		t.resolveOutlets()
	}
	for i, m := range t.machines {
		recordOpen := news.Brakes && slices.ContainsFunc(t.tracker.RecordsOf(m.name), unfinished)
		if recordOpen || news.Doubts || news.Verified || news.Nodes.Has(m.name) || t.wasBlind != t.tracker.Blind() {
			t.wake(i)
		}
	}
	t.wasBlind = t.tracker.Blind()
}

func unfinished(record *v1alpha1.NodeFence) bool {
	return !fence.Closed(record) || len(record.Finalizers) > 0
}

func (t *term) reconcile(node int) {
	t.nodes[node].due, t.machines[node].unsteppedFor = clock.Never, 0
	then := goOn
	for steps := 0; then != stop && t.runs(); steps++ {
		var err error
		if then, err = t.advance(node, then == goOnFresh); err != nil || steps == mostSteps {
			t.wakeAt(node, t.now().Add(tick/2))
			return
		}
	}
}

// advance steps each of the node's records once.
func (t *term) advance(node int, fresh bool) (then sequel, err error) {
	records := slices.DeleteFunc(slices.Clone(t.tracker.RecordsOf(nodeNames[node])), func(r *v1alpha1.NodeFence) bool {
		return !unfinished(r)
	})
	if len(records) == 0 {
		return t.detect(node, fresh)
	}
	for _, record := range records {
		more, err := t.step(node, record, fresh)
		if err != nil || !t.runs() {
			return stop, err
		}
		then = max(then, more)
	}
	return then, nil
}

func (t *term) detect(node int, fresh bool) (sequel, error) {
	facts := t.gather(node, nil, fresh)
	spec, actions := fence.Detect(facts)
	if spec == nil {
		return t.perform(node, nil, facts.Node, t.flaw.alteredActions(actions))
	}
	if err := t.gate(); err != nil {
		return stop, err
	}
	t.tracker.SetRecord(t.createRecord(fence.NewRecord(*spec)).record, t.now())
	return goOn, nil
}

// decide takes one step of the record, and says whether that changes its status.
func (t *term) decide(record *v1alpha1.NodeFence, facts fence.Facts) (*v1alpha1.NodeFence, []fence.Action, bool) {
	next := *t.flaw.falsifiedRecord(record, &facts)
	status, actions := fence.Step(&next, facts, t.wall())
	next = *record
	next.Status = status
	t.flaw.alterStatus(record, &next.Status)
	return &next, t.flaw.alteredActions(actions), !reflect.DeepEqual(&next.Status, &record.Status)
}

func (t *term) step(node int, record *v1alpha1.NodeFence, fresh bool) (sequel, error) {
	if followed := t.memoryOf(record).attempt; followed != nil && fence.Closed(record) {
		followed.abort(false)
	}
	if next := withFinalizer(record); next != nil {
		if err := t.gate(); err != nil {
			return stop, err
		}
		return goOn, t.store(next)
	}
	facts := t.gather(node, record, fresh)
	next, actions, changed := t.decide(record, facts)
	if !changed {
		t.judgeDecision(t, record, facts.Node, actions)
		return t.perform(node, record, facts.Node, actions)
	}
	if err := t.gate(); err != nil {
		return stop, err
	}
	if t.api.record(record.UID) == record {
		t.judgeDecision(t, next, facts.Node, actions)
	}
	commit := func() (sequel, error) {
		if err := t.store(next); err != nil || !t.runs() {
			return stop, err
		}
		if fence.JoinsNext(record.Status.Phase, next.Status.Phase, facts, actions) {
			// No time passes, so if the next step asks for a new read, that gives the same as the shared one. The controller
			// stores both steps in one write. Here they have one each, so that the rules see each and either can fail.
			return goOn, nil
		}
		then, err := t.perform(node, next, facts.Node, actions)
		return max(then, goOn), err
	}
	// A deletion has no version to compare, so one that a frozen process sends late is a stated limit.
	if t.trap == freezeBeforeWrite && !slices.ContainsFunc(actions, isDeletion) {
		t.freezeBefore(node, commit)
		return stop, nil
	}
	return commit()
}

func isDeletion(action fence.Action) bool {
	_, ofPods := action.(fence.DeletePods)
	return ofPods || action == fence.DeleteNode{}
}

func (t *term) freezeBefore(node int, commit func() (sequel, error)) {
	t.Note("controller frozen before a write")
	t.trap, t.frozenUntil = noTrap, t.Now+oneOf(t.world, leaderLeaseDuration+tick, t.Between(tick, 20*time.Second))
	t.interrupted = func() {
		t.wake(node)
		if !t.apiIsUp() {
			return
		}
		_, err := commit()
		switch overlaps := t.leader() != nil && !t.valid(); {
		case overlaps && errors.Is(err, errConflict):
			t.Note("old leader's write loses its compare-and-swap")
		case overlaps:
			t.Note("old leader's write lands in the next term")
		}
	}
}

// withFinalizer guards an open record and marks it as an original, and lets go of a closed one. It returns nil if the
// record needs no change.
func withFinalizer(record *v1alpha1.NodeFence) *v1alpha1.NodeFence {
	next := *record
	switch {
	case fence.Closed(record):
		next.Finalizers = nil
	case len(record.Finalizers) == 0:
		if next.Finalizers = []string{fence.Finalizer}; next.Annotations == nil {
			next.Annotations = map[string]string{fence.AdoptedAnnotation: string(record.UID)}
		}
	default:
		return nil
	}
	return &next
}

// store writes the record by compare-and-swap. The caller has passed the write gate.
func (t *term) store(record *v1alpha1.NodeFence) error {
	err := t.api.updateRecord(record)
	if err == nil {
		t.noteStored(t, record)
	}
	switch {
	case errors.Is(err, errConflict):
	case err == nil && t.trap == crashAfterWrite:
		t.Note("controller dies after a write")
		t.replica.crash()
	case err == nil && t.Now < t.api.lossyUntil && t.Chance(3):
		t.Note("reply lost")
		return errAPIDown
	case t.api.record(record.UID) == nil:
		t.tracker.RemoveRecord(record, t.now())
	default:
		t.tracker.SetRecord(record, t.now())
	}
	return err
}
