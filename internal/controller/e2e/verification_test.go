package e2e_test

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/labtest"
)

func (s *scene) awaitVerified(m *fakenodes.Machine, want v1alpha1.Verification) {
	s.t.Helper()
	labtest.Eventually(s.t, "the outlet of "+m.Name+" is verified by "+string(want), func() bool {
		time.Sleep(300 * time.Millisecond)
		var device v1alpha1.FenceDevice
		expect.Check(s.t, s.rig.Seen.Get(s.t.Context(), client.ObjectKeyFromObject(s.Device), &device))
		return device.Status.ObservedGeneration == device.Generation && device.Status.Nodes[m.Name].Verified == want
	})
}

// `tenure fence test` waits while any other node is being fenced, so these scenarios take turns in their own cluster.
func TestVerifyingOutlets(t *testing.T) {
	r := private(t)
	expect.Must(r.StartController(t.Context(), nil, steadily("--max-unhealthy=100%")...))(t)
	// A test is called off if a heartbeat is overdue, which load alone could cause at the quick timings.
	steadyScene := func(t *testing.T, size int) *scene {
		t.Helper()
		s := sceneIn(t, r, size, realMachine())
		s.Policy.Spec.SilentFor, s.Policy.Spec.WitnessSilentFor = nil, nil
		s.Policy.Spec.Attempts.Timeout = duration(time.Minute)
		return s
	}

	t.Run("a shifted list of IPMI addresses switches nothing", func(t *testing.T) {
		labtest.NeedsPrograms(t, "ipmi_sim")
		s := steadyScene(t, 4)
		expect.Check(t, s.UseIPMI("ipmi"))
		s.shiftedListSwitchesNothing()
	})
	t.Run("a shifted list of Redfish addresses switches nothing", func(t *testing.T) {
		steadyScene(t, 4).shiftedListSwitchesNothing()
	})
	t.Run("a power cycle verifies a drained node's outlet in a dry run", func(t *testing.T) {
		steadyScene(t, 2).powerCycleVerifiesInADryRun()
	})
}

// shiftedListSwitchesNothing is for four machines whose BMCs report their UUIDs.
func (s *scene) shiftedListSwitchesNothing() {
	// The first three nodes each have the next one's address. The fourth has its own.
	t, nodes, m := s.t, s.Device.Spec.Nodes, s.Machines
	nodes[m[0].Name], nodes[m[1].Name], nodes[m[2].Name] = nodes[m[1].Name], nodes[m[2].Name], nodes[m[0].Name]
	s.addDatabase()
	expect.Check(t, s.Apply(t.Context()))

	output := s.tenure(1, "fence check "+s.Name, "1 of 4", "Nothing was switched")
	for i, want := range []string{
		"belongs to " + m[1].Name, "belongs to " + m[2].Name, "belongs to " + m[0].Name, "by its UUID",
	} {
		own := nodes[m[i].Name].Parameters
		row := m[i].Name + " .* " + string(own["ip"]+":"+own["ipport"]) + " .*" + want
		expect.Equal(t, row+" is in\n"+output, regexp.MustCompile(row).MatchString(output), true)
	}
	s.tenure(1, "fence node --force --yes "+s.victim.Name, "another machine's BMC")
	s.tenure(1, "fence test --yes "+m[1].Name, "the test was called off", "another machine's BMC")
	expect.Equal(t, "power cuts", s.powerCuts(), []int{0, 0, 0, 0})
	s.nothingReleased()
}

func (s *scene) powerCycleVerifiesInADryRun() {
	s.Device, s.BMCs = s.NewDevice(s.Name, func(m *fakenodes.Machine) (bmc.Switch, string) { return m, "" })
	s.Policy.Spec.Mode = v1alpha1.ModeDryRun
	s.start()
	t, drained := s.t, s.Machines[1]
	s.tenure(0, "fence check "+s.Name, "0 of 2", "Enforce would protect 2 of 2", "Not verified: 2 power outlets")
	s.tenure(1, "fence test --yes "+s.victim.Name, "is not drained", fakenodes.DatabasePod)

	s.tenure(0, "fence test --yes "+drained.Name)
	s.awaitVerified(drained, v1alpha1.VerifiedByPowerCycle)
	s.tenure(0, "fence check "+s.Name, "by a power cycle", "Not verified: 1 power outlet.")
	record := s.await(drained, "exists", func(*v1alpha1.NodeFence) bool { return true })
	s.inOrder(record, "SwitchingOff", "FellSilent", "SwitchingOn", "Verified")
	expect.Equal(t, "the test released something", slices.Contains(steps(record), "Releasing"), false)
	expect.Equal(t, "commands for the other node", s.BMCs[0].Commands(), nil)

	// The proof is for one address.
	s.patch(s.Device, `{"spec":{"nodes":{"`+drained.Name+`":{"parameters":{"ip":"127.0.0.2"}}}}}`)
	s.awaitVerified(drained, "")
}
