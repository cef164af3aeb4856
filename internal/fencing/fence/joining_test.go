package fence_test

import (
	"testing"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestOnlyAStepThatChangedNothingJoinsTheNext(t *testing.T) {
	type step struct {
		before, after v1alpha1.Phase
		facts         fence.Facts
		actions       []fence.Action
	}
	for name, c := range map[string]struct {
		change func(*step)
		joins  bool
	}{
		"a confirmation":           {func(*step) {}, true},
		"an admission":             {func(s *step) { s.before, s.after = "", v1alpha1.PhasePending }, true},
		"a refused admission":      {func(s *step) { s.before, s.after = "", v1alpha1.PhaseCancelled }, false},
		"a wait in Pending":        {func(s *step) { s.before, s.after = v1alpha1.PhasePending, v1alpha1.PhasePending }, false},
		"a wait in Fencing":        {func(s *step) { s.after = v1alpha1.PhaseFencing }, false},
		"a wait in Fenced":         {func(s *step) { s.before = v1alpha1.PhaseFenced }, false},
		"cached facts":             {func(s *step) { s.facts.Fresh = false }, false},
		"pods that were not read":  {func(s *step) { s.facts.Workload = nil }, false},
		"a step that marks a node": {func(s *step) { s.actions = append(s.actions, fence.Mark{}) }, false},
	} {
		s := step{
			before: v1alpha1.PhaseFencing, after: v1alpha1.PhaseFenced,
			facts:   fence.Facts{Fresh: true, Workload: &fence.Workload{}},
			actions: []fence.Action{fence.Read{}, fence.WakeAfter{}},
		}
		c.change(&s)
		expect.Equal(t, name, fence.JoinsNext(s.before, s.after, s.facts, s.actions), c.joins)
	}
}

func TestARecordThatWillBeHeldIsNotReadAhead(t *testing.T) {
	var blind, paused, stormy fence.Facts
	blind.Blind, paused.Pause, stormy.Storm = true, "someone has paused fencing", "half of the nodes are suspect"
	expect.Equal(t, "without a brake", fence.NeedsWorkload("", fence.Facts{}), true)
	for name, facts := range map[string]fence.Facts{"blind": blind, "paused": paused, "in a storm": stormy} {
		expect.Equal(t, name, fence.NeedsWorkload("", facts), false)
		expect.Equal(t, name+", once admitted", fence.NeedsWorkload(v1alpha1.PhasePending, facts), true)
	}
}
