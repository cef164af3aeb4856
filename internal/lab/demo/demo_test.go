package demo_test

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/lab"
	"github.com/tenure/tenure/internal/lab/assets"
	"github.com/tenure/tenure/internal/lab/demo"
	"github.com/tenure/tenure/internal/lab/fleet"
	"github.com/tenure/tenure/internal/lab/labtest"
	"github.com/tenure/tenure/internal/lab/rig"
)

type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func TestTheDemos(t *testing.T) {
	l := labtest.Private(t, lab.Options{ControllerManager: true, Scheduler: true})
	programs := labtest.Must(fleet.Build(t.Context(), l.Assets, assets.Static))(t)
	r := labtest.Must(rig.Start(t.Context(), l.Cluster, programs.Tenure))(t)

	t.Run("election", func(t *testing.T) {
		t.Parallel()
		var out screen
		labtest.Check(t, demo.Election(labtest.Context(t), l.Cluster, programs, fleet.Short(), &out))
		for _, fault := range fleet.Faults() {
			if !regexp.MustCompile(`(?m)^` + fault.Name + ` +Tenure +[\d.]+ m?s +[\d.]+ m?s +none$`).MatchString(out.text.String()) {
				t.Errorf("no clean failover for a leader that is %s:\n%s", fault.Name, &out.text)
			}
		}
	})
	t.Run("evacuation", func(t *testing.T) {
		var out screen
		labtest.Check(t, demo.Evacuation(t.Context(), l.Cluster, programs, fleet.Short(), &out))
		labtest.Contains(t, out.text.String(), "2 will move", "is in force until", "2/2", "has ended")
		labtest.Equal(t, "clean moves", strings.Count(out.text.String(), "two worked for: none"), 2)
	})
	t.Run("fencing", func(t *testing.T) {
		t.Parallel()
		var out screen
		labtest.Check(t, demo.Fencing(t.Context(), r, &out))
		labtest.Contains(t, out.text.String(), "confirmed off", "THE DATABASE RUNS ON", "points to the network",
			"Power cuts behind the switch: 0. Time with two writers on the disk: none.")
	})
}
