package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/cli/fencectl"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/printable"
)

// A healthy kubelet can be silent for 55 s. A healthy witness can be silent for two intervals plus an outage that is too
// short for the controller to notice.
const safeSilentFor, safeWitnessSilentFor = 60 * time.Second, 8 * time.Second

func (x *examination) fencePolicies(ctx context.Context) {
	var policies v1alpha1.FencePolicyList
	err := kube.Explain(x.clients.Tenure.List(ctx, &policies), "list", "fencepolicies.tenure.dev")
	if x.noteUnseen("the fence policies", err) {
		return
	}
	uncovered := maps.Clone(x.places.Zones)
	for _, policy := range policies.Items {
		x.fencePolicy(&policy)
		for _, node := range slices.AppendSeq(policy.Status.ProtectedNodes, maps.Keys(policy.Status.Unprotected)) {
			delete(uncovered, node)
		}
	}
	if nodes := slices.Collect(maps.Keys(uncovered)); len(nodes) > 0 {
		x.addFinding(Warning, "UnfenceableNode", printable.Count(len(nodes), "node"),
			"no policy protects "+fence.Some(nodes)+", so its stateful work would not move if it died",
			"Add each to a FenceDevice and a FencePolicy")
	}
	dead, err := fencectl.DeadAndUncovered(ctx, x.clients, policies.Items)
	x.noteUnseen("the nodes' heartbeats", err)
	for _, node := range dead {
		x.addFinding(Error, "UncoveredDeadNode", "Node "+node,
			"it seems dead, and no policy selects it, so its stateful work will not move",
			strings.Replace(fencectl.UncoveredRemedy, "NODE", node, 1))
	}
}

func (x *examination) fencePolicy(policy *v1alpha1.FencePolicy) {
	name, spec := "FencePolicy "+policy.Name, fence.WithDefaults(policy.Spec)
	correct := "Correct that, and run `tenure fence check " + policy.Name + "`"
	if spec.Mode != v1alpha1.ModeEnforce {
		x.addFinding(Warning, "PolicyNotInForce", name, "it is a dry run, so its nodes are not fenced",
			"When `tenure fence check` passes, set spec.mode to Enforce")
	}
	if spec.SilentFor.Duration < safeSilentFor || spec.WitnessSilentFor.Duration < safeWitnessSilentFor {
		x.addFinding(Warning, "UnsafeTiming", name,
			"a healthy node can be silent for longer than its silentFor or witnessSilentFor, and would be switched off",
			"Use at least the defaults of 65s and 10s")
	}
	for _, warning := range policy.Status.Warnings {
		x.addFinding(Warning, "PolicyNotInForce", name, warning, correct)
	}
	if note := fencectl.NoWitness(policy); note != "" {
		x.addFinding(Note, "NoWitness", name, note, "Check that the DaemonSet tenure-witness runs on every node")
	}
	x.peers(name, policy)
	for _, group := range fence.ByReason(policy.Status.Unprotected) {
		// One brake can hold hundreds of nodes.
		if strings.HasPrefix(group.Reason, fence.WouldBeHeld) {
			x.addFinding(Warning, "UnfenceableNode", name, fence.Some(group.Nodes)+": "+group.Reason, correct)
			continue
		}
		for _, node := range group.Nodes {
			x.addFinding(Warning, "UnfenceableNode", "Node "+node, group.Reason, correct)
		}
	}
}

// peerRemedies says what to do about each obstacle.
var peerRemedies = map[peers.Obstacle]string{
	peers.NoPart:  "Upgrade the witness, leave witness.peers.enabled on in the chart, and read the witness's log",
	peers.NoCell:  "Run witnesses of this release on at least two nodes, and read the leading controller's log",
	peers.NewCell: "Wait a few seconds",
	peers.WitnessBlocked: "Allow UDP between the witnesses' pods, on port 7411 unless you have changed it. " +
		"The chart has a NetworkPolicy, witness.networkPolicy",
	peers.KubeletBlocked: "Allow TCP from the witnesses' pods to each node's kubelet port, which is usually 10250",
}

// peers gives a warning where the policy counts on the peers, and otherwise a note.
func (x *examination) peers(name string, policy *v1alpha1.FencePolicy) {
	severity, consequence := Note, ", so a power loss there is noticed in up to 12s, and not in 2s"
	if policy.Spec.LostFor != nil || policy.Spec.OnCutOff == v1alpha1.OnCutOffSpare {
		severity, consequence = Warning, consequence+", and the policy's lostFor and onCutOff may have no effect"
	}
	for _, group := range fence.ByReason(policy.Status.WithoutPeers) {
		remedy := cmp.Or(peerRemedies[peers.Obstacle(group.Reason)], "Read the witnesses' logs")
		x.addFinding(severity, "NoPeers", name, fence.Some(group.Nodes)+": "+group.Reason+consequence, remedy)
	}
}

func (x *examination) unverifiedOutlets(ctx context.Context) {
	var devices v1alpha1.FenceDeviceList
	if err := x.clients.Tenure.List(ctx, &devices); !apierrors.IsForbidden(err) {
		x.noteUnseen("the fence devices", kube.Explain(err, "list", "fencedevices.tenure.dev"))
	}
	for _, device := range devices.Items {
		var nodes []string
		for node, outlet := range device.Status.Nodes {
			if outlet.Verified == "" && outlet.Trusted && !outlet.Storage {
				nodes = append(nodes, node)
			}
		}
		if len(nodes) > 0 {
			x.addFinding(Note, "UnverifiedOutlet", "FenceDevice "+device.Name,
				"nothing has proved that its outlet is the node's own, for "+fence.Some(nodes),
				"Drain each node in turn, and run `tenure fence test NODE`")
		}
	}
}
