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

func TestTheElectionDemo(t *testing.T) {
	l := labtest.Private(t, lab.Options{ControllerManager: true, Scheduler: true})
	programs := labtest.Must(fleet.Build(t.Context(), l.Assets, assets.Static))(t)
	var out screen
	labtest.Check(t, demo.Election(labtest.Context(t), l.Cluster, programs, fleet.Short(), &out))

	for _, fault := range fleet.Faults() {
		if !regexp.MustCompile(`(?m)^` + fault.Name + ` +Tenure +[\d.]+ m?s +[\d.]+ m?s +none$`).MatchString(out.text.String()) {
			t.Errorf("no clean failover for a leader that is %s:\n%s", fault.Name, &out.text)
		}
	}
}
