package watchdog

import (
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// store is the API server's Leases.
type store struct {
	*world
	entries   map[string]watchdog.Entry
	revision  int64
	uids      int
	downUntil time.Duration
}

func newStore(w *world) store { return store{world: w, entries: map[string]watchdog.Entry{}} }

func (s *store) isUp() bool { return s.Now >= s.downUntil }

// put gives the Lease a new version, and a UID if it has none.
func (s *store) put(node string, e watchdog.Entry) watchdog.Entry {
	before := s.entries[node]
	if s.revision++; e.UID == "" {
		s.uids++
		e.UID = types.UID(fmt.Sprint("uid", s.uids))
	}
	e.Version = s.revision
	s.entries[node] = e
	s.controller.tell(node, e)
	if e.Mark != (watchdog.Mark{}) || e.Report == before.Report {
		s.byName[node].nudge()
	}
	return e
}

func (s *store) remove(node string) {
	delete(s.entries, node)
	s.controller.tell(node, watchdog.Entry{})
	s.byName[node].nudge()
}

// holds reports whether a compare-and-swap on this version would succeed.
func (s *store) holds(node string, e watchdog.Entry) bool {
	return s.entries[node].UID == e.UID && s.entries[node].Version == e.Version
}

// backUp returns a function that restores the store as it is now. Each way of doing that is one that administrators use.
func (s *store) backUp() (restore func()) {
	entries, revision := maps.Clone(s.entries), s.revision
	return func() {
		switch way := s.IntN(4); way {
		case 0, 1:
			s.Note("etcd restored")
			if s.entries = maps.Clone(entries); way == 0 {
				s.revision = revision
			}
			s.downUntil = max(s.downUntil, s.troubleFor(time.Second))
			s.controller.goBlind(time.Second)
		default:
			s.Note("Leases restored one by one")
			for _, m := range s.machines {
				if e, backedUp := entries[m.name]; backedUp && s.isUp() && !s.Chance(3) {
					if e.UID = s.entries[m.name].UID; way == 2 {
						s.remove(m.name)
						e.UID = ""
					}
					s.put(m.name, e)
				}
			}
			s.troubleFor(watchdog.RestInterval)
		}
	}
}
