package warm_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/process/warm"
	"github.com/tenure/tenure/internal/test/expect"
)

const epoch = clock.Instant(time.Hour)

// TestScenarios plays the files in testdata. Each block is a list of events, followed by each event with the actions
// that it caused. After a change of behaviour, run it with -rewrite and read the diff. A promotion times out after 60 s
// and a Follow after 30 s, and a failed promotion costs 5 s.
//
//	start [checked]                 starts the machine, with or without a health check
//	won, step-down, stop
//	holder [IDENTITY]
//	healthy, unhealthy
//	succeeded, failed               the running command ends
//	exited, killed                  the program ends by itself, or by Tenure's hand
//	wait D
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s script
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.output.Reset()
			first := d.Cmd
			for _, arg := range d.CmdArgs {
				first += " " + arg.Key
			}
			for line := range strings.Lines(first + "\n" + d.Input) {
				s.run(t, strings.TrimSpace(line))
			}
			return s.output.String()
		})
	})
}

type script struct {
	state  warm.State
	now    clock.Instant
	output strings.Builder
}

var events = map[string]warm.Event{
	"won": warm.Won{}, "step-down": warm.StepDown{}, "stop": warm.Stop{},
	"healthy": warm.Health{}, "unhealthy": warm.Health{Failure: "sick"},
	"succeeded": warm.CommandEnded{}, "failed": warm.CommandEnded{Failure: "it exited with 1"},
	"exited": warm.ProgramEnded{}, "killed": warm.ProgramEnded{Forced: true},
}

func (s *script) run(t *testing.T, line string) {
	switch name, argument, _ := strings.Cut(line, " "); name {
	case "start":
		s.now, s.state = epoch, warm.New(warm.Config{
			ChecksHealth:   argument == "checked",
			PromoteTimeout: time.Minute, FollowTimeout: 30 * time.Second, StandBack: 5 * time.Second,
		})
		s.step(line, warm.Tick{})
	case "holder":
		s.step(line, warm.HolderChanged{Identity: argument})
	case "wait":
		end := s.now.Add(expect.Must(time.ParseDuration(argument))(t))
		for s.state.Wake() <= end {
			s.now = s.state.Wake()
			s.step("time passes", warm.Tick{})
		}
		s.now = end
	default:
		if events[name] == nil {
			t.Fatalf("there is no event %q", name)
		}
		s.step(line, events[name])
	}
}

func (s *script) step(cause string, event warm.Event) {
	var actions []warm.Action
	s.state, actions = warm.Step(s.state, event, s.now)
	line := fmt.Sprintf("%-7v %-14s", s.now.Sub(epoch), cause)
	for _, action := range actions {
		line += " " + strings.TrimSuffix(strings.TrimPrefix(fmt.Sprintf("%T%v", action, action), "warm."), "{}")
	}
	fmt.Fprintln(&s.output, strings.TrimSpace(strings.ReplaceAll(line, " }", "}")))
}
