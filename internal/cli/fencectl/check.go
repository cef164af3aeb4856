package fencectl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/kube"
)

// Checkup is the result of Check. It is also the output of -o json, so fields may be added but never changed.
type Checkup struct {
	Outlets  []CheckedOutlet `json:"outlets"`
	Policies []CheckedPolicy `json:"policies"`
	// DeadAndUncovered names the nodes that seem dead, and that no policy selects.
	DeadAndUncovered []string `json:"deadAndUncovered,omitempty"`
	// Warnings describe what would make a fence less certain or less gentle. They are not counted as problems.
	Warnings []string `json:"warnings,omitempty"`
	// Problems counts what is wrong.
	Problems int `json:"problems"`
}

// CheckedOutlet is one device's outlet for one node.
type CheckedOutlet struct {
	Device  string         `json:"device"`
	Node    string         `json:"node"`
	Power   v1alpha1.Power `json:"power,omitempty"`
	Storage bool           `json:"storage,omitempty"`
	Problem string         `json:"problem,omitempty"`
	// Address, Verified, SystemUUID and BelongsTo are as in the device's status.
	Address    string                `json:"address,omitempty"`
	Verified   v1alpha1.Verification `json:"verified,omitempty"`
	SystemUUID string                `json:"systemUUID,omitempty"`
	BelongsTo  string                `json:"belongsTo,omitempty"`
}

// CheckedPolicy is what a policy protects.
type CheckedPolicy struct {
	Name     string        `json:"name"`
	Mode     v1alpha1.Mode `json:"mode"`
	Selected int32         `json:"selected"`
	// Protected counts the nodes that would be fenced under Enforce. ProtectedNow is zero in a dry run.
	Protected      int32             `json:"protected"`
	ProtectedNow   int32             `json:"protectedNow"`
	WithoutWitness []string          `json:"withoutWitness,omitempty"`
	Problem        string            `json:"problem,omitempty"`
	Unprotected    map[string]string `json:"unprotected,omitempty"`
}

// Check asks the controller to read every outlet of the named policies' devices, or of all devices. The controller does
// the reading because a fence would use its network and its Secrets.
func Check(ctx context.Context, clients *kube.Clients, names []string) (Checkup, error) {
	policies, err := readPolicies(ctx, clients, names)
	if err != nil {
		return Checkup{}, err
	}
	var devices v1alpha1.FenceDeviceList
	if err := clients.Tenure.List(ctx, &devices); err != nil {
		return Checkup{}, explain(err, "list", "fencedevices")
	}
	asked := slices.DeleteFunc(devices.Items, func(d v1alpha1.FenceDevice) bool {
		return len(names) > 0 && !slices.ContainsFunc(policies, func(p v1alpha1.FencePolicy) bool {
			return slices.Contains(fence.Devices(p.Spec), d.Name)
		})
	})
	request := string(uuid.NewUUID())
	for _, d := range asked {
		before := d.DeepCopy()
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, fence.CheckAnnotation, request)
		if err := clients.Tenure.Patch(ctx, &d, client.MergeFrom(before)); err != nil {
			return Checkup{}, explain(err, "patch", "fencedevices")
		}
	}

	checkup := Checkup{Outlets: []CheckedOutlet{}, Policies: []CheckedPolicy{}}
	for i := range asked {
		if err := awaitReadings(ctx, clients, &asked[i]); err != nil {
			return Checkup{}, err
		}
		checkup.addDevice(&asked[i])
	}
	policies, stale, err := awaitPolicies(ctx, clients, names, asked)
	for _, name := range stale {
		checkup.Warnings = append(checkup.Warnings, "policy "+name+": the controller has not updated its status since "+
			"this check began, so what is shown may be out of date; look at the controller's log")
	}
	for _, policy := range policies {
		checkup.addPolicy(&policy)
	}
	if err == nil && len(names) == 0 {
		checkup.DeadAndUncovered, err = DeadAndUncovered(ctx, clients, policies)
		checkup.Problems += len(checkup.DeadAndUncovered)
	}
	return checkup, err
}

func readPolicies(ctx context.Context, clients *kube.Clients, names []string) ([]v1alpha1.FencePolicy, error) {
	var list v1alpha1.FencePolicyList
	if err := clients.Tenure.List(ctx, &list); err != nil {
		return nil, explain(err, "list", "fencepolicies")
	}
	for _, name := range names {
		if !slices.ContainsFunc(list.Items, func(p v1alpha1.FencePolicy) bool { return p.Name == name }) {
			return nil, fmt.Errorf("there is no FencePolicy %q; `kubectl get fencepolicies` lists them", name)
		}
	}
	return slices.DeleteFunc(
		list.Items, func(p v1alpha1.FencePolicy) bool { return len(names) > 0 && !slices.Contains(names, p.Name) },
	), nil
}

func notReady(conditions []metav1.Condition) string {
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return "the controller has not looked at it"
	}
	if ready.Status != metav1.ConditionTrue {
		return ready.Message
	}
	return ""
}

func (c *Checkup) addDevice(d *v1alpha1.FenceDevice) {
	if d.Status.Warning != "" {
		c.Warnings = append(c.Warnings, "device "+d.Name+": "+d.Status.Warning)
	}
	if len(d.Status.Nodes) == 0 {
		c.addOutlet(CheckedOutlet{Device: d.Name, Problem: notReady(d.Status.Conditions)})
	}
	for _, node := range slices.Sorted(maps.Keys(d.Status.Nodes)) {
		outlet := d.Status.Nodes[node]
		c.addOutlet(CheckedOutlet{
			Device: d.Name, Node: node, Power: outlet.Power, Storage: outlet.Storage, Problem: outlet.Problem,
			Address: outlet.Address, Verified: outlet.Verified, SystemUUID: outlet.SystemUUID,
			BelongsTo: outlet.BelongsTo,
		})
	}
}

func (c *Checkup) addOutlet(outlet CheckedOutlet) {
	if c.Outlets = append(c.Outlets, outlet); outlet.Problem != "" || outlet.Node == "" {
		c.Problems++
	}
}

func (c *Checkup) addPolicy(p *v1alpha1.FencePolicy) {
	for _, warning := range p.Status.Warnings {
		c.Warnings = append(c.Warnings, "policy "+p.Name+": "+warning)
	}
	checked := CheckedPolicy{
		Name: p.Name, Mode: p.Spec.Mode, Selected: p.Status.Selected, Protected: p.Status.Protected,
		Problem: notReady(p.Status.Conditions), Unprotected: p.Status.Unprotected,
		WithoutWitness: p.Status.WithoutWitness,
	}
	if p.Spec.Mode == v1alpha1.ModeEnforce {
		checked.ProtectedNow = checked.Protected
	}
	if note := NoWitness(p); note != "" {
		c.Warnings = append(c.Warnings, "policy "+p.Name+": "+note)
	}
	if c.Policies = append(c.Policies, checked); checked.Problem != "" {
		c.Problems++
	}
}
