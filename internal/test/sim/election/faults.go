package election

import (
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/stamp"
)

// thirdPartyKey names the label and the annotation that belong to no elector.
const thirdPartyKey = "team"

// fault strikes a process, a link or the Lease. The link is the process's or the rival's. A fault that lasts does so
// until the given time.
type fault struct {
	name   string
	strike func(p *process, l *link, until time.Duration)
}

var commonFaults = []fault{
	{"partition", func(_ *process, l *link, until time.Duration) { l.cutUntil = until }},
	{"lost, late and repeated messages", func(_ *process, l *link, until time.Duration) { l.flakyUntil = until }},
	{"slow network", func(_ *process, l *link, until time.Duration) { l.slowUntil = until }},
	{"pause", func(p *process, _ *link, until time.Duration) {
		p.pausedUntil, p.wasPaused = max(p.pausedUntil, until), true
	}},
	{"crash", func(p *process, _ *link, _ time.Duration) { p.exit() }},
	{"stop", func(p *process, l *link, _ time.Duration) {
		switch {
		case l != &p.link:
			p.rival.stop()
		case p.working && !p.cancelled && p.Chance(4):
			p.askedToFinish, p.cancelled, p.cancelledAt = true, true, p.Now
			p.returnFromWork()
		default:
			p.askedToFinish = true
			p.step(candidate.Stop{})
		}
	}},
	{"wall clock step", func(p *process, _ *link, _ time.Duration) {
		p.wallSkew += p.Between(-p.leaseDuration, p.leaseDuration)
	}},
	{"evacuation", func(p *process, _ *link, until time.Duration) {
		p.evacuated = true
		p.After(until-p.Now, func() { p.evacuated = false })
	}},
	{"watch frozen or ended", func(p *process, _ *link, _ time.Duration) {
		if watch := p.watch; watch != nil && p.Chance(2) {
			watch.frozen = true
		} else if watch != nil {
			p.watch = nil
			p.step(candidate.WatchEnded{ID: watch.id})
		}
	}},
	{"handoff", meddle(func(w *world, l *lease) {
		held, _ := stamp.Read(l)
		metav1.SetMetaDataAnnotation(&l.ObjectMeta, stamp.HandoffAnnotation, held.Term)
		w.write(nil, l)
	})},
	{"edit", meddle(func(w *world, l *lease) {
		if w.Chance(8) {
			w.setStrategy(l)
			return
		}
		metav1.SetMetaDataLabel(&l.ObjectMeta, thirdPartyKey, l.ResourceVersion)
		metav1.SetMetaDataAnnotation(&l.ObjectMeta, thirdPartyKey, l.ResourceVersion)
		w.write(nil, l)
	})},
	{"deletion", meddle(func(w *world, l *lease) {
		if w.mayDelete() {
			w.deletedAt = w.Now
			w.commit(version{lease: l, spec: w.store.latest().spec, deleted: true})
		}
	})},
	{"saved copy written back", meddle(func(w *world, _ *lease) { w.writeCopyBack() })},
	{"late release by client-go", meddle(func(w *world, l *lease) {
		if w.mayBlank() {
			w.signAsRival(l, "", 1)
			w.write(nil, l)
		}
	})},
}

// requests are what `tenure handoff --to` and `tenure evacuate` leave on a held Lease.
var requests = []fault{
	{"handoff to a successor", meddle(func(w *world, l *lease) {
		if held, byTenure := stamp.Current(l); byTenure && !held.Released {
			metav1.SetMetaDataAnnotation(&l.ObjectMeta, stamp.HandoffAnnotation, held.Term)
			stamp.SetSuccessor(l, held.Term, w.processes[w.IntN(len(w.processes))].identity)
			w.write(nil, l)
		}
	})},
	{"request to renew", meddle(func(w *world, l *lease) {
		held, _ := stamp.Read(l)
		metav1.SetMetaDataAnnotation(&l.ObjectMeta, stamp.RenewAnnotation, held.Term)
		w.write(nil, l)
	})},
}

// serverFaults are what a health check and a Service do to an election.
var serverFaults = []fault{
	{"unfit", func(p *process, _ *link, until time.Duration) { p.fallIll((until - p.Now) >> (4 * p.IntN(4))) }},
	{"unfit as it claims", func(p *process, _ *link, until time.Duration) { p.ficklenessEnds = until }},
	{"renewal at once", func(p *process, _ *link, _ time.Duration) { p.step(candidate.RenewNow{}) }},
}

func (p *process) fallIll(d time.Duration) {
	p.illUntil = max(p.illUntil, p.Now+d)
	p.step(candidate.Fitness{})
	p.After(d, func() { p.step(candidate.Fitness{}) })
}

// meddle makes a fault that needs a Lease, and is given a copy of it.
func meddle(change func(*world, *lease)) func(*process, *link, time.Duration) {
	return func(p *process, _ *link, _ time.Duration) {
		if p.store.lease != nil {
			change(p.world, p.store.lease.DeepCopy())
		}
	}
}

// setStrategy hands the Lease to the control plane for a second.
func (w *world) setStrategy(l *lease) {
	w.Note("strategy")
	w.hadStrategy, w.healed = true, max(w.healed, w.Now+time.Second)
	l.Spec.Strategy = new(coordinationv1.OldestEmulationVersion)
	w.write(nil, l)
	w.After(time.Second, func() {
		if l := w.store.lease.DeepCopy(); l != nil && l.Spec.Strategy != nil {
			l.Spec.Strategy = nil
			w.write(nil, l)
		}
	})
}

// writeCopyBack overwrites the Lease with one of its earlier versions.
func (w *world) writeCopyBack() {
	saved := w.store.log[w.IntN(len(w.store.log))]
	// Most versions are alike. The most misleading is the one that a process saw last before it was cut off.
	if seen := w.processes[w.IntN(len(w.processes))].lastSeen(); seen != nil && w.Chance(2) {
		saved = seen
	}
	if saved.lease.Spec.Strategy != nil || !w.mayWriteBack(saved.lease) {
		return
	}
	w.Note("copy", "of version", saved.number)
	if w.copiedAt = w.Now; leasekind.Holder(saved.lease) == "" {
		w.vacantCopy = saved.lease.Annotations[stamp.Annotation]
	}
	w.commit(version{lease: saved.lease, spec: saved.spec, copied: true})
}

// inflict strikes once, and arranges the next fault.
func (w *world) inflict() {
	if w.Now >= faultsEnd {
		return
	}
	w.After(w.Between(0, 4*time.Second)>>w.IntN(4), w.inflict)
	live := slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return p.gone })
	if len(live) == 0 {
		return
	}
	p := live[w.IntN(len(live))]
	if i := slices.IndexFunc(live, func(p *process) bool { return p.working }); i >= 0 && w.Chance(2) {
		p = live[i]
	}
	l, whose := &p.link, p.name
	if w.rival != nil && w.Chance(3) {
		l, whose = &w.rival.link, "(or client-go) "+p.name
	}
	f, until := w.faults[w.IntN(len(w.faults))], w.Now+w.Between(0, longestFault)
	w.healed = max(w.healed, until)
	w.Note(f.name, whose, until)
	f.strike(p, l, until)
}
