package election

import (
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

type lease = coordinationv1.Lease

// store has one Lease, and every version that it has had. Nobody changes a version.
type store struct {
	lease *lease
	log   []*version
}

// version is the Lease after one write.
type version struct {
	number  int
	lease   *lease
	spec    *spec
	deleted bool
	// copied says that this version is a saved copy that was written back.
	copied bool
}

// spec says who wrote a Lease's spec. Edits of the metadata and saved copies share it with the version that they
// repeat.
type spec struct {
	// writer is nil, and term is empty, unless Tenure wrote it.
	writer *process
	term   string
	// replaced is Tenure's last claim, if other programs have overwritten it. Its stamp is still on the Lease.
	replaced *spec
}

func (s *store) find(resourceVersion string) *version {
	number, _ := strconv.Atoi(resourceVersion) // The store wrote it.
	return s.log[number-1]
}

func (s *store) latest() *version { return s.log[len(s.log)-1] }

func sameSpec(a, b *lease) bool {
	return leasekind.Holder(a) == leasekind.Holder(b) && a.Spec.RenewTime.Equal(b.Spec.RenewTime)
}

// serve answers a request as the API server does. The writer is nil for the rival.
func (w *world) serve(writer *process, verb candidate.Verb, sent *lease) (*lease, candidate.Result) {
	stored := w.store.lease
	switch {
	case verb == candidate.Get && stored == nil:
		return nil, candidate.NotFound
	case verb == candidate.Get:
		return stored, candidate.OK
	case verb == candidate.Create && stored == nil,
		verb == candidate.Update && stored != nil && sent.ResourceVersion == stored.ResourceVersion:
		return w.write(writer, sent), candidate.OK
	}
	return nil, candidate.Conflict
}

// write stores a Lease. The writer is nil for anyone but Tenure.
func (w *world) write(writer *process, sent *lease) *lease {
	stored, written := w.store.lease, &spec{writer: writer}
	switch {
	case stored != nil && sameSpec(stored, sent):
		written = w.store.latest().spec
	case writer != nil:
		written.term = writer.checkWrite(stored, sent)
		if leasekind.Holder(sent) == "" {
			w.Note("release", writer.name)
		}
	case stored != nil && leasekind.Holder(stored) != "" && w.store.latest().spec.writer != nil:
		written.replaced = w.store.latest().spec
	case stored != nil:
		written.replaced = w.store.latest().spec.replaced
	}
	return w.commit(version{lease: sent, spec: written})
}

func (w *world) commit(v version) *lease {
	stored := *v.lease
	v.number, v.lease = len(w.store.log)+1, &stored
	stored.ResourceVersion = strconv.Itoa(v.number)
	if stored.UID = types.UID(stored.ResourceVersion); w.store.lease != nil {
		stored.UID = w.store.lease.UID
	}
	if w.store.lease = &stored; v.deleted {
		w.store.lease = nil
	}
	w.store.log = append(w.store.log, &v)
	for _, p := range w.processes {
		p.watch.feed()
	}
	return &stored
}

// watch delivers the log in order, however late.
type watch struct {
	*process
	id uint64
	// next is the first version that it has yet to deliver.
	next int
	// previous is the resourceVersion that it delivered last.
	previous        string
	sending, frozen bool
}

func (p *process) openWatch(id uint64) {
	opened := &watch{process: p, id: id, frozen: true}
	p.watch = opened
	p.carry(func() {
		if p.watch != opened || !opened.frozen {
			return
		}
		if p.mayNotWatch {
			p.step(candidate.WatchEnded{ID: id, Result: candidate.Refused})
			return
		}
		// It starts from the server's cache, which may be behind.
		opened.frozen, opened.next = false, max(0, len(p.store.log)-1)
		if p.Now < faultsEnd && p.Chance(3) {
			opened.next = max(0, opened.next-p.IntN(8))
		}
		p.step(candidate.WatchOpened{ID: id})
		opened.feed()
	})
}

func (w *watch) feed() {
	if w == nil || w.sending || w.frozen || w.next >= len(w.store.log) {
		return
	}
	w.sending = true
	w.After(w.delay(), func() {
		// A connection that has lost anything is dead, and does not say so.
		if w.sending, w.frozen = false, w.frozen || w.Now < w.cutUntil; w.frozen || w.watch != w {
			return
		}
		v := w.store.log[w.next]
		event := candidate.Watched{Lease: v.lease, Deleted: v.deleted, Follows: w.previous}
		w.previous = v.lease.ResourceVersion
		w.next++
		w.step(event)
		w.feed()
	})
}
