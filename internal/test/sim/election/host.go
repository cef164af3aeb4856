package election

import (
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
)

// host is a folder that some processes share. It has a file for each term that has a record.
type host map[string]*proofFile

// proofFile is locked for as long as its owner runs.
type proofFile struct {
	owner *process
	last  candidate.TermVersion
}

var hostFaults = []fault{
	{"files lost", func(p *process, _ *link, _ time.Duration) { clear(p.host) }},
	// Deaths must be common for a copy or a deletion to meet one.
	{"crash", func(p *process, _ *link, _ time.Duration) { p.exit() }},
	{"crash", func(p *process, _ *link, _ time.Duration) { p.exit() }},
}

func (p *process) record(last candidate.TermVersion) {
	if file := p.host[last.Term]; file != nil {
		file.last = last
	} else if p.host != nil && !p.working {
		p.host[last.Term] = &proofFile{owner: p, last: last}
	}
}

func (p *process) dropRecord() {
	maps.DeleteFunc(p.host, func(_ string, file *proofFile) bool { return file.owner == p })
}

// lookForProof tells the process of the awaited term's death, usually soon and sometimes very late.
func (p *process) lookForProof() {
	if file := p.host[p.awaited]; file != nil && file.owner.gone && !p.gone {
		p.After(p.Between(0, longestFault)>>p.IntN(12), func() { p.step(candidate.Died{TermVersion: file.last}) })
	}
}

func (s *spec) isHeldByAnother(p *process) bool { return s.writer != nil && s.writer != p }

func (p *process) checkRecord(last candidate.TermVersion) {
	v := p.store.log[last.Version-1]
	if v.spec.writer != p || v.spec.term != last.Term || v.lease.UID != last.UID || leasekind.Holder(v.lease) == "" {
		p.Fail(RecordsOwnWrite, "%s recorded %+v", p.name, last)
	}
	p.lastRecorded = v.number
}

// recordedIdly reports whether the process has a file although its work has not begun, or has returned.
func (p *process) recordedIdly() bool {
	owned := func(file *proofFile) bool { return file.owner == p }
	return !p.working && len(p.host) > 0 && slices.ContainsFunc(slices.Collect(maps.Values(p.host)), owned)
}

// observeDeath expects a request at once from a standby that has nothing else to wait for.
func (p *process) observeDeath(last candidate.TermVersion) {
	if int64(p.seen) > last.Version {
		return
	}
	p.mustActOnProof = int64(p.seen) == last.Version && !p.viewIsDeleted() && !p.working && !p.askedToFinish &&
		p.lastTrouble < p.lastNews && p.Now-p.lastRequest > p.renewDeadline
	// The process may read the Lease now, to catch up with the holder's last write.
	p.lastTrouble = p.now()
}

func (p *process) checkReleaseOfTheDead(over *version) {
	p.Note("release of a dead term", p.name)
	holder := over.spec.writer
	if !holder.gone || holder.lastRecorded != over.number {
		p.Fail(ProvedDead, "%s released version %d of %s; gone: %v", p.name, over.number, holder.name, holder.gone)
	}
}
