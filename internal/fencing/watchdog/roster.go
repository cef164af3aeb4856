package watchdog

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
)

// LongestGap is how old a report may be for a controller to go on believing it after a break in its watch.
const LongestGap = 5 * time.Minute

// The problems that the controller finds.
const (
	// NoFeeder is the problem of a node without a Lease.
	NoFeeder = "no feeder holds its watchdog; set witness.watchdog.enabled in the chart, and check that the DaemonSet " +
		"tenure-watchdog has a pod on the node"
	otherBoot = "its feeder has not reported since the node booted; read the log of the node's tenure-watchdog pod"
	unheard   = "this controller has not yet seen its feeder write, so the report on its Lease could be from a backup"
)

// Roster is what a controller knows of the feeders. It is not safe for concurrent use.
type Roster struct {
	longestGap time.Duration
	feeders    map[string]*tracked
	// seenAt is when the watch last brought anything, and listedAt is when it began.
	seenAt, listedAt clock.Instant
}

type tracked struct {
	Entry
	// believed says that the report was seen to be the feeder's own write. writtenAt is when it was first seen.
	believed  bool
	writtenAt clock.Instant
	// lastGrants has, for each mark that the report acknowledges, the latest that the last grant can have been.
	lastGrants map[Identity]clock.Instant
	// endedAt is when the report's boot was first known to have ended, or zero.
	endedAt clock.Instant
}

// NewRoster returns a roster that knows no feeder. Only a simulator gives it another gap than [LongestGap].
func NewRoster(longestGap time.Duration) *Roster {
	return &Roster{longestGap: longestGap, feeders: map[string]*tracked{}}
}

// lapsed reports whether the store could have been backed up and restored unseen. Only a new list ends that, since the
// watch may still bring events from before the gap.
func (r *Roster) lapsed(now clock.Instant) bool { return now.Sub(r.seenAt) > r.longestGap }

// Watched says that the watch has brought something, about any Lease.
func (r *Roster) Watched(now clock.Instant) {
	if !r.lapsed(now) {
		r.seenAt = now
	}
}

// Listed takes in every feeder's Lease, by node, as the start of a new watch.
func (r *Roster) Listed(entries map[string]Entry, now clock.Instant) {
	maps.DeleteFunc(r.feeders, func(node string, _ *tracked) bool { return r.lapsed(now) || entries[node].UID == "" })
	r.seenAt, r.listedAt = now, now
	// An old report may be in an old backup, which even a short break could have brought back over a later report.
	for _, t := range r.feeders {
		t.believed = t.believed && now.Sub(t.writtenAt) <= r.longestGap
	}
	for node, entry := range entries {
		r.Observe(node, entry, now)
	}
}

// Observe takes in a change that the watch has brought. It reports whether a verdict or an order may have changed.
func (r *Roster) Observe(node string, e Entry, now clock.Instant) (news bool) {
	r.Watched(now)
	before := r.feeders[node]
	if e.UID == "" {
		delete(r.feeders, node)
		return true
	}
	next := &tracked{Entry: e, writtenAt: now}
	r.feeders[node] = next
	switch {
	case before == nil || before.UID != e.UID || e.Version < before.Version || e.Report == nil:
		return true
	case e.Report.isSameWriteAs(before.Report) && e.Report.saysTheSameAs(before.Report):
		*next = *before
		next.Entry = e
	case e.Report.Over >= before.Version:
		next.believe(before)
	}
	return next.believed != before.believed || e.Mark != before.Mark || !e.Orders.equal(before.Orders) ||
		!e.Report.saysTheSameAs(before.Report)
}

func (t *tracked) believe(before *tracked) {
	t.believed = true
	for _, refusal := range t.Report.Refusing {
		latest := t.writtenAt.Add(-lessDrift(refusal.SinceGrant))
		// The allowance for drift makes each new report a worse estimate than the first.
		if earlier, known := before.lastGrants[refusal.Identity]; known && before.Report.Key == t.Report.Key {
			latest = min(latest, earlier)
		}
		if t.lastGrants == nil {
			t.lastGrants = map[Identity]clock.Instant{}
		}
		t.lastGrants[refusal.Identity] = latest
	}
}

// Dependents returns the nodes that name this one as a grantor, in order. Their fences may need its Lease.
func (r *Roster) Dependents(grantor string) (nodes []string) {
	for node, t := range r.feeders {
		if t.Report != nil && slices.Contains(t.Report.Grantors, grantor) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// Verdict is what a feeder's Lease shows about one boot of its node.
type Verdict struct {
	// Standing is the feeder's own word, except that the Problem may also be why that cannot be believed.
	Standing
	// Version is the resourceVersion that was judged. Outdated says that a fresh read has found another.
	Version  int64
	Outdated bool
	// Marked says that the Lease has a mark that fences this boot, and MarkedBy is the record that made it.
	Marked   bool
	MarkedBy types.UID
	// Awaited are the grantors that have yet to acknowledge the mark. Once there are none, Remaining is how long the
	// machine may still run.
	Awaited   []string
	Remaining time.Duration
}

// HasReset reports whether the boot has surely ended.
func (v Verdict) HasReset() bool {
	return v.Marked && v.Armed && v.Problem == "" && !v.Outdated && len(v.Awaited) == 0 && v.Remaining <= 0
}

// Question is what Judge needs to know.
type Question struct {
	Node, Boot string
	// Fresh is the Lease as it has just been read from the API server, or nil.
	Fresh *Entry
	// Ended reports whether that boot of another node is confirmed to have ended, so that it can grant nothing.
	Ended func(node, boot string) bool
}

// Judge returns the verdict. It remembers when it was first told that a grantor has ended, and counts from then.
func (r *Roster) Judge(q Question, now clock.Instant) (v Verdict) {
	t := r.feeders[q.Node]
	switch {
	case t == nil || t.Report == nil:
		v.Problem = NoFeeder
		return v
	case t.Report.Boot != q.Boot:
		v.Problem = otherBoot
		return v
	}
	v = Verdict{Standing: t.Report.Standing, Version: t.Version, Marked: t.Mark.Fences(q.Boot)}
	v.Testing = v.Testing || t.Mark.tests(q.Boot)
	v.Outdated = q.Fresh != nil && (q.Fresh.UID != t.UID || q.Fresh.Version != t.Version ||
		q.Fresh.Mark != t.Mark || !q.Fresh.Report.isSameWriteAs(t.Report))
	if v.Problem == "" && (!t.believed || r.lapsed(now)) {
		v.Problem = unheard
	}
	if !v.Marked {
		return v
	}
	v.MarkedBy = t.Mark.Record
	lastPermit := t.writtenAt
	for _, grantor := range t.Report.Grantors {
		if at, known := r.feeders[grantor].lastGrant(grantor, Identity{q.Node, t.Report.Key}, q, now); known {
			lastPermit = max(lastPermit, at)
		} else {
			v.Awaited = append(v.Awaited, grantor)
		}
	}
	slices.Sort(v.Awaited)
	v.Remaining = lastPermit.Add(withDrift(v.StopsWithin)).Sub(now)
	return v
}

// lastGrant returns the latest that this feeder, of the named node, can have granted to the marked one.
func (t *tracked) lastGrant(node string, marked Identity, q Question, now clock.Instant) (_ clock.Instant, known bool) {
	if t == nil || !t.believed {
		return 0, false
	}
	if at, acknowledged := t.lastGrants[marked]; acknowledged {
		return at, true
	}
	if !q.Ended(node, t.Report.Boot) {
		t.endedAt = 0
	} else if t.endedAt == 0 {
		t.endedAt = now
	}
	return t.endedAt, t.endedAt != 0
}
