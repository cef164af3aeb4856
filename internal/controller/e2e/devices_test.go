package e2e_test

import (
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

func TestANodeThatCannotBeSwitchedOffIsReleasedOnlyOnAPersonsWord(t *testing.T) {
	s := newScene(t, 2)
	s.Policy.Spec.Attempts.Timeout = duration(4 * time.Second)
	s.start()
	s.BMCs[0].Misbehave(func(q *bmc.Quirks) { q.Stuck = true })
	s.victim.CutOff(true)
	record := s.awaitBrake(s.victim, fence.BrakeNeedsAPerson)
	expect.Equal(t, "attempts", len(record.Status.Attempts), 2)
	expect.Equal(t, "alert", fence.Alert(&record.Status).Reason, "NotFenced")
	labtest.Eventually(t, "the alert is a metric", func() bool {
		time.Sleep(300 * time.Millisecond)
		return expect.Must(
			s.rig.Controllers()[0].Metric(t.Context(), `tenure_fence_needs_attention{reason="NotFenced"}`),
		)(t) > 0
	})
	s.nothingReleased()

	s.BMCs[0].Misbehave(func(q *bmc.Quirks) { q.Unreachable = true })
	s.victim.SetPower(false)
	s.tenure(1, "fence check "+s.Name, s.victim.Name, "see its outlet below", "found 2 problems")
	s.tenure(0, "fence history "+s.Name+"-misspelt", "No incident is on record under that name")
	s.nothingReleased()
	s.tenure(0, "fence confirm --yes "+s.victim.Name, "confirmed off by admin")
	s.awaitMove()
}

func TestDoubtAboutTheOutletLeavesItsNodeUnprotected(t *testing.T) {
	sideBySide(t)
	for name, c := range map[string]struct {
		confuse func(*scene)
		problem string
	}{
		"two nodes share it": {func(s *scene) {
			shared := s.BMCs[0].Parameters()
			s.Device.Spec.Nodes[s.Machines[1].Name] = v1alpha1.Settings{Parameters: map[string]v1alpha1.Parameter{"ipaddr": shared["ip"] + ":" + shared["ipport"]}}
		}, "resolve to one outlet"},
		"there are two Systems": {func(s *scene) { s.BMCs[0].Misbehave(func(q *bmc.Quirks) { q.TwoSystems = true }) }, "lists 2 Systems"},
		"the addresses are swapped": {func(s *scene) {
			nodes := s.Device.Spec.Nodes
			nodes[s.victim.Name], nodes[s.Machines[1].Name] = nodes[s.Machines[1].Name], nodes[s.victim.Name]
		}, "another machine's BMC"},
		"it is off": {func(s *scene) {
			fakenodes.Supply{Machine: s.victim}.SetPower(false)
			s.Device, s.BMCs = s.NewDevice(s.Name, func(m *fakenodes.Machine) (bmc.Switch, string) { return fakenodes.Supply{Machine: m}, "" })
		}, "reads off while the node is alive"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 2)
			c.confuse(s)
			expect.Check(t, s.Apply(t.Context()))
			s.awaitUnprotected(s.victim, c.problem)
		})
	}
}

const echoingAgent = `#!/bin/sh
input=$(cat)
case $input in
action=metadata) echo '<resource-agent><parameters><parameter name="plug"/><parameter name="username"/><parameter name="password"/></parameters>
  <actions><action name="on"/><action name="off"/><action name="status"/></actions></resource-agent>' ;;
action=status*) [ -e "$0.broken" ] || exit 0; echo "$input" >&2; exit 1 ;;
esac
`

func TestAnAgentThatEchoesItsInputLeaksNothing(t *testing.T) {
	s := newScene(t, 1)
	expect.Check(t, os.WriteFile(agentDir+"/fence_echo", []byte(echoingAgent), 0o700))
	s.Device.Spec.Agent, s.Device.Spec.CABundle = "fence_echo", ""
	s.Device.Spec.Nodes[s.victim.Name] = v1alpha1.Settings{Parameters: map[string]v1alpha1.Parameter{"plug": "7"}}
	s.start()
	expect.Check(t, os.WriteFile(agentDir+"/fence_echo.broken", nil, 0o600))
	s.victim.Hang()
	record := s.awaitBrake(s.victim, fence.BrakeNeedsAPerson)

	expect.Check(t, s.rig.Tenure.Get(t.Context(), client.ObjectKeyFromObject(s.Device), s.Device))
	for _, status := range []any{record.Status, s.Device.Status} {
		text := string(expect.Must(json.Marshal(status))(t))
		expect.Contains(t, text, "password=[redacted] plug=7")
		expect.Equal(t, "the password shows", strings.Contains(text, bmc.Password), false)
	}
	s.awaitEvent(record.Name, "AttemptUnreachable")
}

func TestOnlySoManyFencesSwitchAtOnce(t *testing.T) {
	s := newScene(t, 3)
	s.giveEachAPod()
	s.Policy.Spec.Attempts.Timeout = duration(time.Minute)
	expect.Check(t, s.Protect(labtest.Context(t)))
	var switching, most atomic.Int32
	for i, m := range s.Machines {
		s.BMCs[i].Misbehave(func(q *bmc.Quirks) {
			q.OnCommand = func(on bool) {
				if !on {
					most.Store(max(most.Load(), switching.Add(1)))
					time.Sleep(2 * time.Second)
					switching.Add(-1)
				}
			}
		})
		m.Hang()
	}
	for _, m := range s.Machines {
		s.await(
			m, "is recovered", func(r *v1alpha1.NodeFence) bool { return r.Status.Phase == v1alpha1.PhaseRecovered },
		)
	}
	expect.Equal(t, "at once", most.Load(), 1)
}

// slowCloud gives up on each off command, and reads off only the third time that it is asked afterwards.
const slowCloud = `#!/bin/sh
input=$(cat)
case $input in
action=metadata) echo '<resource-agent><parameters><parameter name="plug"/></parameters>
  <actions><action name="on"/><action name="off"/><action name="status"/></actions></resource-agent>' ;;
action=off*) touch /shared/state; echo 'Failed: Timed out waiting to power OFF' >&2; exit 1 ;;
action=status*) [ -e /shared/state ] || exit 0; echo read >>/shared/state; [ "$(wc -l </shared/state)" -lt 3 ] || exit 2 ;;
esac
`

func TestAMachineThatStopsAfterItsAgentGaveUpIsFencedInOneAttempt(t *testing.T) {
	s := newScene(t, 2)
	s.Device.Spec = v1alpha1.FenceDeviceSpec{
		Agent:    "fence_cloud",
		PlugFrom: &v1alpha1.PlugFrom{Field: v1alpha1.PlugFromName, Pattern: s.Name + `-\d`},
	}
	s.useJobs(map[string]string{"fence_cloud": slowCloud})
	s.Policy.Spec.Attempts.Timeout, s.Policy.Spec.AfterRelease = duration(10*time.Minute), v1alpha1.AfterReleaseStayOff
	s.start()
	s.victim.Hang()
	attempts := s.awaitStep("Fenced").Status.Attempts
	expect.Equal(t, "attempts", []any{len(attempts), attempts[0].Result}, []any{1, v1alpha1.AttemptConfirmed})
}
