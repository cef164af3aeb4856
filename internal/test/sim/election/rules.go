package election

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/stamp"
)

// The rules. They are judged from what the store holds and from what goes into and out of each machine, and never from
// a machine's own state.
const (
	OneLeader       = "no two terms overlap"
	EndsInTime      = "a term ends D after its last stored write was sent"
	EndsWhenDeposed = "a term ends when the Lease shows another writer, and is deposed by nothing else"
	StaysEnded      = "a term that has ended is never valid again"
	KeepsRenewing   = "a holder keeps trying to renew, also while it drains"
	DrainIsBounded  = "a drain ends at its timeout"
	ReleaseIsLast   = "only a holder whose work has returned releases its own term"
	ProvedDead      = "another's term is released only after its process has ended, on the last version that it recorded"
	RecordsOwnWrite = "a holder records only its term's versions, from just before its work starts"
	DeadIsFreed     = "a standby with proof of death acts on it at once"
	SuccessorFirst  = "a released Lease is left for a while to the successor that a handoff named"
	KeepsCompeting  = "losing a term does not finish a run"
	StandbysWatch   = "a standby with a live watch does not poll, and one without says so once"
	WaitsOut        = "a standby waits out the record that it takes over"
	HeadStart       = "a standby that was cut off lets the holder go first"
	CompareAndSwap  = "every update carries a version and a UID"
	TwinsWarn       = "a process warns of a live holder with its identity"
	DeletionWait    = "no work starts for a duration after a deletion"
	TokensRise      = "tokens rise"
	TokenIsOwnWrite = "a token is a version that its process wrote" //nolint:gosec // It is no credential.
	Labels          = "the Lease has its holder's labels, and keeps other people's"
	Stamped         = "every write is stamped"
	Reconnects      = "a slow request is abandoned for a new connection"
	Coordinated     = "nobody writes to a Lease with a strategy"
	UnfitStandsBy   = "an unfit replica begins no term, and steps down at once"
	RenewalIsProof  = "no later term had begun when an acknowledged renewal was sent"
	Progress        = "someone leads once the faults have healed"
)

// conduct is what the rules remember of one process. An Instant is on its own clock, and a Duration is true time.
type conduct struct {
	// seen is the newest version that has reached it, and firstSeen when each spec first did.
	seen      int
	firstSeen map[*spec]clock.Instant
	// lastNews is when it last saw a new version, and lastTrouble when a request failed or a term ended.
	lastNews, lastTrouble, lastReconnect clock.Instant
	// deletedUID is that of the last Lease which it has learned to be gone, and deletionLearned when it did.
	deletedUID      types.UID
	deletionLearned clock.Instant

	// lastStored is when it sent the newest of its claims that the store accepted.
	lastStored clock.Instant
	// unansweredSince is when it sent a request of which it has heard nothing, or zero.
	lastRequest, unansweredSince, cancelledAt time.Duration

	watchID                                                  uint64
	watchIsOpen, warnedOfPolling, warnedOfTwin, sawTwinRenew bool
	// sawOtherWriter says that the newest spec that it has seen is not one of its present term.
	sawOtherWriter bool
	token          int64
	// mustActOnProof says that it has been given a proof for the version in its view, and has sent nothing since.
	mustActOnProof bool
	lastRecorded   int
	unfit          bool
}

// observeEvent notes what the process has been told.
func (p *process) observeEvent(event candidate.Event) {
	switch event := event.(type) {
	case candidate.Reply:
		p.unansweredSince = 0
		if event.Result == candidate.OK {
			p.observeVersion(event.Lease)
			return
		}
		p.lastTrouble = p.now()
		if event.Result == candidate.NotFound {
			p.observeDeletion()
		}
	case candidate.Watched:
		p.unansweredSince = 0
		p.observeVersion(event.Lease)
		if event.Deleted {
			p.observeDeletion()
		}
	case candidate.WatchOpened:
		if event.ID == p.watchID {
			p.watchIsOpen, p.warnedOfPolling = true, false
		}
	case candidate.WatchEnded:
		p.watchIsOpen = p.watchIsOpen && event.ID != p.watchID
	case candidate.WorkReturned:
		p.lastTrouble = p.now()
	case candidate.Died:
		p.observeDeath(event.TermVersion)
	case candidate.Fitness:
		p.unfit = !event.Fit
	}
}

func (p *process) observeVersion(l *lease) {
	next := p.store.find(l.ResourceVersion)
	for _, s := range []*spec{next.spec, next.spec.replaced} {
		if _, known := p.firstSeen[s]; !known {
			p.firstSeen[s] = p.now()
		}
	}
	if next.number <= p.seen {
		return
	}
	if last := p.lastSeen(); last != nil {
		if last.lease.UID != l.UID {
			p.observeDeletion()
		}
		sameTerm := next.spec.term != "" && next.spec.term == last.spec.term
		// A saved copy that repeats the last version's renewTime is no renewal, whoever wrote the original.
		renewal := sameTerm && next.spec != last.spec && !sameSpec(l, last.lease)
		byTwin := next.spec.writer != p && leasekind.Holder(l) == p.identity && leasekind.Holder(last.lease) != ""
		p.sawTwinRenew = p.sawTwinRenew || renewal && byTwin && p.deletedUID == ""
	}
	p.seen, p.lastNews = next.number, p.now()
	if p.working {
		p.sawOtherWriter = next.spec.term != p.store.log[p.token-1].spec.term
	}
}

// observeDeletion ignores news that is stale, or that the process has had already.
func (p *process) observeDeletion() {
	last := p.lastSeen()
	if last != nil && last.lease.UID != p.deletedUID && (p.store.lease == nil || p.store.lease.UID != last.lease.UID) {
		p.deletedUID, p.deletionLearned = last.lease.UID, p.now()
	}
}

func (p *process) lastSeen() *version {
	if p.seen == 0 {
		return nil
	}
	return p.store.log[p.seen-1]
}

// viewIsDeleted reports whether the process knows that the Lease which it saw last is gone. A version of that Lease may
// have reached it late, and then tells it nothing about the present.
func (p *process) viewIsDeleted() bool { return p.lastSeen().lease.UID == p.deletedUID }

// checkAction comes before the action is performed.
func (p *process) checkAction(action candidate.Action) {
	switch action := action.(type) {
	case candidate.Request:
		p.checkRequest(action)
	case candidate.Watch:
		p.watchID, p.watchIsOpen = action.ID, false
	case candidate.Reconnect:
		p.watchID, p.watchIsOpen, p.unansweredSince = 0, false, 0
		p.lastReconnect, p.lastTrouble = p.now(), p.now()
	case candidate.Begin:
		p.checkBegin(action)
	case candidate.Deadlines:
		if p.ended || p.now() >= p.ValidUntil {
			p.Fail(StaysEnded, "%s has new deadlines after the end of its term", p.name)
		}
		p.checkValidity(action)
	case candidate.Record:
		p.checkRecord(action.TermVersion)
	case candidate.End:
		if action.Cause == candidate.Deposed && !p.sawOtherWriter {
			p.Fail(EndsWhenDeposed, "%s was deposed, but has seen no other writer", p.name)
		}
	case candidate.Notice:
		if action == candidate.Polling && p.warnedOfPolling {
			p.Fail(StandbysWatch, "%s warned of polling twice", p.name)
		}
		p.warnedOfPolling = p.warnedOfPolling || action == candidate.Polling
		p.warnedOfTwin = p.warnedOfTwin || action == candidate.Twin
	case candidate.Finish:
		overran := action.Cause == candidate.Overran && p.now() >= p.StopBy
		if !overran && !p.askedToFinish && (action.Cause != candidate.Coordinated || !p.hadStrategy) {
			p.Fail(KeepsCompeting, "%s finished unasked", p.name)
		}
	}
}

func (p *process) checkBegin(begin candidate.Begin) {
	p.checkOverlap(p.name)
	if p.unfit {
		p.Fail(UnfitStandsBy, "%s began", p.name)
	}
	if begin.Token <= p.highestToken {
		p.Fail(TokensRise, "%s has %d after %d", p.name, begin.Token, p.highestToken)
	}
	if begin.Token < 1 || int(begin.Token) > len(p.store.log) || p.store.log[begin.Token-1].spec.writer != p {
		p.Fail(TokenIsOwnWrite, "%s has %d", p.name, begin.Token)
		return
	}
	waited := p.now().Sub(p.deletionLearned)
	if waited < p.leaseDuration && p.store.log[begin.Token-1].lease.UID != p.deletedUID {
		p.Fail(DeletionWait, "%s began %v after it learned of a deletion", p.name, waited)
	}
	p.checkValidity(begin.Deadlines)
	p.highestToken, p.token, p.sawOtherWriter = begin.Token, begin.Token, false
}

// checkOverlap is called whenever anyone's work begins.
func (w *world) checkOverlap(name string) {
	w.Note("term", name)
	for _, p := range w.processes {
		// Work may run until its StopBy whatever it was told. Past that, only a pause excuses it.
		if p.working && (p.now() < p.StopBy || !p.wasPaused) {
			w.Fail(OneLeader, "%s began while %s could still work", name, p.name)
		}
	}
	if w.rival != nil && w.Now < w.rival.worksUntil && name != rivalName {
		w.Fail(OneLeader, "%s began while client-go could work for another %v", name, w.rival.worksUntil-w.Now)
	}
}

func (p *process) checkValidity(deadlines candidate.Deadlines) {
	if excess := deadlines.ValidUntil.Sub(p.lastStored) - p.renewDeadline; excess > 0 {
		p.Fail(EndsInTime, "the term of %s is valid for %v too long", p.name, excess)
	}
	if deadlines.Renewed > p.lastStored {
		p.Fail(RenewalIsProof, "%s counts on a renewal that was sent after its last stored one", p.name)
	}
}

func (p *process) checkRequest(request candidate.Request) {
	p.mustActOnProof = false
	if p.lastRequest = p.Now; p.unansweredSince == 0 {
		p.unansweredSince = p.Now
	}
	sent := request.Lease
	switch {
	case request.Verb == candidate.Get:
		untroubled := p.lastTrouble < p.lastNews && !p.viewIsDeleted()
		if !p.working && p.watchIsOpen && untroubled && p.now().Sub(p.lastNews) <= p.retryPeriod {
			p.Fail(StandbysWatch, "%s read the Lease %v after its last news", p.name, p.now().Sub(p.lastNews))
		}
	case request.Verb == candidate.Create:
	case sent.UID == "" || sent.ResourceVersion == "":
		p.Fail(CompareAndSwap, "%s sent the UID %q and the version %q", p.name, sent.UID, sent.ResourceVersion)
	case p.store.find(sent.ResourceVersion).lease.Spec.Strategy != nil:
		p.Fail(Coordinated, "%s tried to", p.name)
	case leasekind.Holder(sent) == "" && p.store.find(sent.ResourceVersion).spec.isHeldByAnother(p):
		p.checkReleaseOfTheDead(p.store.find(sent.ResourceVersion))
	case leasekind.Holder(sent) == "":
		if p.working || p.store.find(sent.ResourceVersion).spec.writer != p {
			p.Fail(ReleaseIsLast, "%s released version %s; working: %v", p.name, sent.ResourceVersion, p.working)
		}
	default:
		if over := p.store.find(sent.ResourceVersion); over.spec.writer != p && !sameSpec(over.lease, sent) {
			p.checkTakeover(over)
		}
	}
}

func (p *process) checkTakeover(over *version) {
	waitFor := func(s *spec, wait time.Duration) {
		if waited := p.now().Sub(p.firstSeen[s]); waited < wait {
			p.Fail(WaitsOut, "%s tried for version %d after %v, and not %v", p.name, over.number, waited, wait)
		}
	}
	held := leasekind.Holder(over.lease) != ""
	switch {
	case over.spec.writer != nil && held:
		waitFor(over.spec, over.spec.writer.leaseDuration)
	case held:
		waitFor(over.spec, rivalWorksFor)
	case over.spec.writer == nil:
		waitFor(over.spec, usual.retryPeriod)
	}
	successor := stamp.SuccessorOf(over.lease, over.spec.term)
	if waited := p.now().Sub(p.firstSeen[over.spec]); !held && successor != "" && successor != p.identity &&
		waited < 2*p.retryPeriod {
		p.Fail(SuccessorFirst, "%s tried after %v for a Lease that was left to %s", p.name, waited, successor)
	}
	// A term that was blanked or overwritten counts as silent.
	if replaced := over.spec.replaced; replaced != nil && replaced.writer != p {
		waitFor(replaced, replaced.writer.leaseDuration)
	}
	if since := p.now().Sub(p.lastReconnect); held && since < p.retryPeriod {
		p.Fail(HeadStart, "%s tried for a held Lease %v after it lost contact", p.name, since)
	}
}

// storedStamp is the annotation as it is documented. The rules read it with no help from package stamp.
type storedStamp struct {
	Term      string
	RenewTime time.Time
	Labels    []string
}

// checkWrite judges a claim or a release that the store is about to accept, and returns the term that it names.
func (p *process) checkWrite(stored, sent *lease) (term string) {
	want, held := p.labels, leasekind.Holder(sent) != ""
	if !held {
		want = nil
	}
	got := maps.Clone(sent.Labels)
	delete(got, thirdPartyKey)
	lostOthers := stored != nil && (sent.Labels[thirdPartyKey] != stored.Labels[thirdPartyKey] ||
		sent.Annotations[thirdPartyKey] != stored.Annotations[thirdPartyKey])
	if !maps.Equal(got, want) || lostOthers {
		p.Fail(Labels, "%s, whose labels are %v, wrote %v", p.name, want, sent.Labels)
	}

	var s storedStamp
	err := json.Unmarshal([]byte(sent.Annotations["tenure.dev/term"]), &s)
	if err != nil || s.Term == "" || !s.RenewTime.Equal(sent.Spec.RenewTime.Time) ||
		!slices.Equal(s.Labels, slices.Sorted(maps.Keys(want))) || held && leasekind.Duration(sent) != p.leaseDuration {
		p.Fail(Stamped, "%s wrote %v with the annotations %v", p.name, &sent.Spec, sent.Annotations)
	}
	return s.Term
}

// checkOmissions looks for what the process should have done by now. It is called between any two happenings.
func (p *process) checkOmissions() {
	if p.gone || p.Now <= p.pausedUntil+time.Millisecond {
		return
	}
	// The process is given time from the end of its last pause, and a twentieth more for its clock's drift.
	overdue := func(since, limit time.Duration) bool { return p.Now-max(since, p.pausedUntil) > limit+limit/20 }
	valid := p.working && !p.ended
	switch {
	case valid && p.now().Sub(p.ValidUntil) > time.Millisecond:
		p.Fail(EndsInTime, "the term of %s has run out, and it has not ended it", p.name)
	case valid && p.sawOtherWriter && !p.viewIsDeleted():
		p.Fail(EndsWhenDeposed, "%s has seen another writer, and goes on", p.name)
	case valid && overdue(p.lastRequest, p.renewDeadline/2+p.retryPeriod):
		p.Fail(KeepsRenewing, "%s has sent nothing for %v", p.name, p.Now-p.lastRequest)
	case p.working && p.cancelled && overdue(p.cancelledAt, p.drainTimeout()):
		p.Fail(DrainIsBounded, "%s has been draining for %v", p.name, p.Now-p.cancelledAt)
	case p.unansweredSince != 0 && overdue(p.unansweredSince, p.renewDeadline/2):
		p.Fail(Reconnects, "%s has waited on one connection for %v", p.name, p.Now-p.unansweredSince)
	case p.unfit && p.working && !p.cancelled:
		p.Fail(UnfitStandsBy, "%s works on", p.name)
	case p.mustActOnProof:
		p.Fail(DeadIsFreed, "%s has proof, and has sent nothing", p.name)
	case p.recordedIdly():
		p.Fail(RecordsOwnWrite, "%s has a record, and no work", p.name)
	case p.sawTwinRenew && !p.warnedOfTwin:
		p.Fail(TwinsWarn, "%s has seen a renewal under its identity", p.name)
	}
}
