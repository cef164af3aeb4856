package election

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/stamp"
	"github.com/tenure/tenure/internal/test/sim"
)

// tampering makes a sound machine behave as a broken one would, by changing what crosses its boundary. Any of the
// functions may be nil. An event or an action that is changed to nil is dropped.
type tampering struct {
	config func(*candidate.Config)
	event  func(*process, candidate.Event) candidate.Event
	action func(*process, candidate.Action) candidate.Action
}

// Flaws lists the flaws that this world can inject.
func Flaws() []sim.Flaw {
	var list []sim.Flaw
	for _, f := range flaws() {
		list = append(list, sim.Flaw{Name: f.name, Rule: f.rule, Hint: f.hint})
	}
	return list
}

func tamperingFor(name string) tampering {
	if name != "" {
		for _, f := range flaws() {
			if f.name == name {
				return f.tampering
			}
		}
	}
	return tampering{}
}

type deadlines = candidate.Deadlines

type flaw struct {
	name, rule string
	// hint is a seed that catches a flaw which few histories do.
	hint uint64
	tampering
}

func flaws() []flaw {
	return []flaw{
		{"a term is timed from the reply", EndsInTime, 0, onDeadlines(func(p *process, d *deadlines) {
			d.ValidUntil = p.now().Add(p.renewDeadline)
		})},
		{"a term does not run out", EndsInTime, 0, dropping(candidate.End{Cause: candidate.Expired})},
		{"another holder does not end a term", EndsWhenDeposed, 0, dropping(candidate.End{Cause: candidate.Deposed})},
		{"a late renewal revives a term", StaysEnded, 0, onEvent(func(p *process, r candidate.Reply) candidate.Event {
			if p.working && p.ended && r.Result == candidate.OK && r.Request.Verb == candidate.Update {
				p.perform(candidate.Deadlines{ValidUntil: p.lastStored.Add(p.renewDeadline), StopBy: p.StopBy})
			}
			return r
		})},
		{"there is no margin for drift", OneLeader, 13, stoppingBy(func(p *process, d deadlines) clock.Instant {
			return d.StopBy.Add(p.margin())
		})},
		{"work may overrun", OneLeader, 0, stoppingBy(func(p *process, d deadlines) clock.Instant {
			return d.StopBy.Add(p.leaseDuration)
		})},

		{"the release does not wait for the work", ReleaseIsLast, 0, onAction(reportReturnAtOnce)},
		{"a drain stops the renewals", KeepsRenewing, 0, droppingRequests(func(p *process) bool {
			return p.working && p.cancelled
		})},
		{"a drain has no timeout", DrainIsBounded, 0, onConfig(func(c *candidate.Config) { c.DrainTimeout *= 10 })},
		{"losing a term is fatal", KeepsCompeting, 0, onAction(func(_ *process, end candidate.End) candidate.Action {
			if end.Cause == candidate.Expired {
				return candidate.Finish(end)
			}
			return end
		})},

		{"fitness is ignored", UnfitStandsBy, 0, onEvent(ignore[candidate.Fitness])},
		{"a renewal is dated by its reply", RenewalIsProof, 0, onDeadlines(func(p *process, d *deadlines) {
			d.Renewed = p.now()
		})},

		{"a standby polls beside its watch", StandbysWatch, 0, onEvent(ignore[candidate.WatchOpened])},
		{"a standby has no timer", Progress, 0, onEvent(func(p *process, tick candidate.Tick) candidate.Event {
			if !p.working && p.unansweredSince == 0 {
				return nil
			}
			return tick
		})},
		{"a standby goes by its own duration", WaitsOut, 0, onStamp(func(p *process, l *lease, s stamp.Stamp) {
			if s.Matches(l) {
				s.Seconds = int32(p.leaseDuration.Seconds())
				s.Write(l)
			}
		})},
		{"the head start is too short", HeadStart, 78, onConfig(func(c *candidate.Config) { c.RetryPeriod /= 2 })},
		{"a write is no compare-and-swap", CompareAndSwap, 0, onWrite(func(_ *process, l *lease) {
			l.ResourceVersion = ""
		})},

		{"a name proves a term", WaitsOut, 0, onStamp(func(p *process, l *lease, s stamp.Stamp) {
			if s.Holder == p.identity && s.Matches(l) && p.store.find(l.ResourceVersion).spec.writer != p {
				s.Term = p.name + "-0"
				s.Write(l)
			}
		})},
		{"a twin goes unreported", TwinsWarn, 0, dropping(candidate.Twin)},

		{"an update has no UID", CompareAndSwap, 0, onWrite(func(_ *process, l *lease) { l.UID = "" })},
		{"a deletion frees the Lease", DeletionWait, 2269, onEvent(forgetOnDeletion)},
		{"a deletion ends the term", EndsWhenDeposed, 0, onAction(endTermOnDeletion)},
		{"a saved copy is believed", OneLeader, 190, onStamp(func(p *process, l *lease, s stamp.Stamp) {
			if v := p.store.find(l.ResourceVersion); v.copied && v.spec.writer == p {
				s.Released = true
				disguiseAsLatest(p, l, s)
			}
		})},
		{"an older record frees the Lease", OneLeader, 468, onStamp(func(p *process, l *lease, s stamp.Stamp) {
			if p.store.find(l.ResourceVersion).copied && s.Released {
				disguiseAsLatest(p, l, s)
			}
		})},
		{"a version that nobody watched is an edit", OneLeader, 301, onEvent(presentAsAdjacent)},

		{"the token counts transitions", TokenIsOwnWrite, 0, onToken(func(p *process, token int64) int64 {
			return int64(*p.store.log[token-1].lease.Spec.LeaseTransitions) + 1
		})},
		{"a process keeps its first token", TokensRise, 0, onToken(func(p *process, token int64) int64 {
			return cmp.Or(p.token, token)
		})},

		{"the former holder's labels stay", Labels, 0, onWrite(func(p *process, l *lease) {
			if l.Labels != nil && p.seen > 0 {
				maps.Copy(l.Labels, p.lastSeen().lease.Labels)
			}
		})},
		{"other people's labels go", Labels, 0, onWrite(func(_ *process, l *lease) {
			delete(l.Labels, thirdPartyKey)
		})},
		{"a release is not stamped", Stamped, 0, onWrite(func(p *process, l *lease) {
			if leasekind.Holder(l) == "" {
				l.Annotations = p.lastSeen().lease.Annotations
			}
		})},
		{"a stamp is believed without its spec", WaitsOut, 0, onStamp(func(_ *process, l *lease, s stamp.Stamp) {
			s.Write(l)
		})},

		{"a lost request is waited for", KeepsRenewing, 0, droppingRequests(func(p *process) bool {
			return p.lastReconnect > p.lastNews
		})},
		{"a dead connection is used again", Reconnects, 0, dropping(candidate.Reconnect{})},

		{"a blanked term is over", WaitsOut, 0, onStamp(func(_ *process, l *lease, s stamp.Stamp) {
			if leasekind.Holder(l) == "" && !s.Matches(l) {
				s.Released = true
				l.Annotations = stamped(l, s).Annotations
			}
		})},
		{"client-go stops at its lease duration", WaitsOut, 0, onConfig(func(c *candidate.Config) {
			c.ForeignSilenceWait = 0
		})},
		{"client-go's release waits for its work", WaitsOut, 0, onConfig(func(c *candidate.Config) {
			c.ForeignReleaseWait = 0
		})},
		{"client-go sees every renewal", OneLeader, 3835, stoppingBy(func(p *process, d deadlines) clock.Instant {
			return d.ValidUntil.Add(p.leaseDuration - p.renewDeadline - p.margin())
		})},
		{"a strategy is ignored", Coordinated, 0, onStamp(func(_ *process, l *lease, _ stamp.Stamp) {
			l.Spec.Strategy = nil
		})},

		{"a proof frees any version of the term", ProvedDead, 0, onEvent(stretchProof)},
		{"a silent holder counts as dead", ProvedDead, 0, onEvent(takeSilenceForDeath)},
		{"a proof is ignored", DeadIsFreed, 0, onEvent(ignore[candidate.Died])},
		{"a record outlasts its work", RecordsOwnWrite, 0, dropping(candidate.DropRecord{})},
		{"a named successor is ignored", SuccessorFirst, 0, onStamp(func(_ *process, l *lease, s stamp.Stamp) {
			if s.Released {
				delete(l.Annotations, stamp.SuccessorAnnotation)
			}
		})},
	}
}

func onConfig(change func(*candidate.Config)) tampering { return tampering{config: change} }

// onEvent changes the events of one type.
func onEvent[E candidate.Event](change func(*process, E) candidate.Event) tampering {
	return tampering{event: func(p *process, event candidate.Event) candidate.Event {
		if e, is := event.(E); is {
			return change(p, e)
		}
		return event
	}}
}

func ignore[E candidate.Event](*process, E) candidate.Event { return nil }

// onStamp changes a copy of each stamped Lease that the machine is shown.
func onStamp(change func(*process, *lease, stamp.Stamp)) tampering {
	return onEvent(func(p *process, event candidate.Event) candidate.Event {
		falsify := func(l *lease) *lease {
			if l = l.DeepCopy(); l != nil {
				if s, found := stamp.Read(l); found {
					change(p, l, s)
				}
			}
			return l
		}
		switch e := event.(type) {
		case candidate.Reply:
			e.Lease = falsify(e.Lease)
			return e
		case candidate.Watched:
			e.Lease = falsify(e.Lease)
			return e
		}
		return event
	})
}

// onAction changes the actions of one type.
func onAction[A candidate.Action](change func(*process, A) candidate.Action) tampering {
	return tampering{action: func(p *process, action candidate.Action) candidate.Action {
		if a, is := action.(A); is {
			return change(p, a)
		}
		return action
	}}
}

// dropping takes an action of a comparable type.
func dropping(dropped candidate.Action) tampering {
	return onAction(func(_ *process, action candidate.Action) candidate.Action {
		if action == dropped {
			return nil
		}
		return action
	})
}

func droppingRequests(when func(*process) bool) tampering {
	return onAction(func(p *process, request candidate.Request) candidate.Action {
		if when(p) {
			return nil
		}
		return request
	})
}

// onWrite changes a copy of each Lease that the machine sends.
func onWrite(change func(*process, *lease)) tampering {
	return onAction(func(p *process, request candidate.Request) candidate.Action {
		if request.Lease = request.Lease.DeepCopy(); request.Lease != nil {
			change(p, request.Lease)
		}
		return request
	})
}

func onToken(change func(*process, int64) int64) tampering {
	return onAction(func(p *process, begin candidate.Begin) candidate.Action {
		begin.Token = change(p, begin.Token)
		return begin
	})
}

func onDeadlines(change func(*process, *deadlines)) tampering {
	return onAction(func(p *process, action candidate.Action) candidate.Action {
		switch a := action.(type) {
		case candidate.Begin:
			change(p, &a.Deadlines)
			return a
		case candidate.Deadlines:
			change(p, &a)
			return a
		}
		return action
	})
}

// stoppingBy gives the work another time to stop by, and holds an overrun back until then.
func stoppingBy(stopBy func(*process, deadlines) clock.Instant) tampering {
	move := onDeadlines(func(p *process, d *deadlines) { d.StopBy = stopBy(p, *d) })
	return onAction(func(p *process, action candidate.Action) candidate.Action {
		if finish, is := action.(candidate.Finish); is && finish.Cause == candidate.Overran {
			p.After(p.until(p.StopBy), func() { p.perform(finish) })
			return nil
		}
		return move.action(p, action)
	})
}

func reportReturnAtOnce(p *process, drain candidate.Drain) candidate.Action {
	p.After(time.Microsecond, func() { p.step(candidate.WorkReturned{}) })
	return drain
}

func forgetOnDeletion(p *process, e candidate.Watched) candidate.Event {
	if e.Deleted && !p.working {
		p.state = candidate.New(p.config)
		return candidate.Start{}
	}
	return e
}

func endTermOnDeletion(p *process, n candidate.Notice) candidate.Action {
	if n == candidate.Deleted && p.working {
		return candidate.End{Cause: candidate.Deposed}
	}
	return n
}

// presentAsAdjacent tells the machine that no version came between the last one that it saw and the one that it reads.
func presentAsAdjacent(p *process, reply candidate.Reply) candidate.Event {
	if reply.Request.Verb == candidate.Get && reply.Result == candidate.OK {
		p.stepMachine(candidate.Watched{Lease: reply.Lease, Follows: strconv.Itoa(p.seen)})
	}
	return reply
}

func stretchProof(p *process, died candidate.Died) candidate.Event {
	died.Version = int64(p.seen)
	return died
}

func takeSilenceForDeath(p *process, tick candidate.Tick) candidate.Event {
	if file := p.host[p.awaited]; file != nil {
		return candidate.Died{TermVersion: file.last}
	}
	return tick
}

// disguiseAsLatest gives an old record the term and the count of the last one that the process saw.
func disguiseAsLatest(p *process, l *lease, s stamp.Stamp) {
	if last := p.lastSeen(); last != nil && last.spec.term != "" {
		s.Term, l.Spec.LeaseTransitions = last.spec.term, last.lease.Spec.LeaseTransitions
		s.Write(l)
	}
}

func stamped(l *lease, s stamp.Stamp) *lease {
	l = l.DeepCopy()
	s.Write(l)
	return l
}
