package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/cli/fencectl"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/pause"
	"github.com/tenure/tenure/internal/kube"
	"github.com/tenure/tenure/internal/printable"
	"github.com/tenure/tenure/internal/table"
)

// Fencing is the state of fencing in the whole cluster, whichever namespace the report is about.
type Fencing struct {
	// Selected counts the nodes that a policy selects. Protected counts those that would be fenced if they died now.
	Selected  int32         `json:"selected"`
	Protected int32         `json:"protected"`
	Pauses    []pause.Pause `json:"pauses,omitempty"`
	// NoLeader says that no replica of the controller leads.
	NoLeader bool `json:"noLeader,omitempty"`
	// Unprotected says why a node of an enforced policy is not protected.
	Unprotected map[string]string `json:"unprotected,omitempty"`
	// WithoutWitness names the selected nodes that have no witness.
	WithoutWitness []string `json:"withoutWitness,omitempty"`
	// Lost names the selected nodes that neither their peers nor the API server hear. CutOff names those that their peers
	// still hear.
	Lost   []string `json:"lost,omitempty"`
	CutOff []string `json:"cutOff,omitempty"`
	// DeadAndUncovered names the nodes that seem dead, and that no policy selects.
	DeadAndUncovered []string `json:"deadAndUncovered,omitempty"`
	// Fences are the open records.
	Fences []Fence `json:"fences"`

	// inDryRun counts the selected nodes whose policy is not enforced.
	inDryRun int32
}

// Fence is one open record.
type Fence struct {
	Name           string           `json:"name"`
	Node           string           `json:"node"`
	Phase          v1alpha1.Phase   `json:"phase"`
	Began          metav1.MicroTime `json:"began"`
	Message        string           `json:"message"`
	Brake          string           `json:"brake,omitempty"`
	NeedsAttention bool             `json:"needsAttention"`
}

const uncoveredLifetime = 10 * time.Second

func (g *Gatherer) fencing(ctx context.Context) (*Fencing, error) {
	clients := g.clients
	records, err := fencectl.Records(ctx, clients)
	if err != nil {
		return nil, err
	}
	f := &Fencing{Fences: []Fence{}, Unprotected: map[string]string{}}
	for _, record := range slices.DeleteFunc(records, fence.Closed) {
		open := Fence{
			Name:           record.Name,
			Node:           record.Spec.NodeName,
			Phase:          record.Status.Phase,
			Began:          metav1.NewMicroTime(fence.Began(record)),
			Message:        record.Status.Message,
			NeedsAttention: fence.Alert(&record.Status) != nil,
		}
		if brake := fence.Brake(&record.Status); brake != nil {
			open.Brake = brake.Reason
		}
		f.Fences = append(f.Fences, open)
	}

	var policies v1alpha1.FencePolicyList
	if err := clients.Tenure.List(ctx, &policies); err != nil {
		return f, kube.Explain(err, "list", "fencepolicies.tenure.dev")
	}
	// A pause that holds a fence also shows in that fence's record, so a user who may not read pauses misses little.
	controller, err := fencectl.FindController(ctx, clients, "")
	if f.NoLeader = errors.Is(err, fencectl.ErrNoController) || err == nil && !controller.Leading(); err == nil {
		if f.Pauses, err = controller.Pauses(ctx); err != nil && !apierrors.IsForbidden(err) {
			return f, err
		}
	}
	for _, policy := range policies.Items {
		f.addPolicy(&policy)
	}
	if time.Since(g.uncoveredAt) > uncoveredLifetime {
		if g.uncovered, err = fencectl.DeadAndUncovered(ctx, clients, policies.Items); err != nil {
			return f, err
		}
		g.uncoveredAt = time.Now()
	}
	f.DeadAndUncovered = g.uncovered
	return f, nil
}

// addPolicy does not go by the policy's status alone, which only a leading controller keeps up to date.
func (f *Fencing) addPolicy(policy *v1alpha1.FencePolicy) {
	f.Selected += policy.Status.Selected
	f.WithoutWitness = append(f.WithoutWitness, policy.Status.WithoutWitness...)
	if !f.NoLeader {
		f.Lost, f.CutOff = append(f.Lost, policy.Status.Lost...), append(f.CutOff, policy.Status.CutOff...)
	}
	if policy.Spec.Mode != v1alpha1.ModeEnforce {
		f.inDryRun += policy.Status.Selected
		return
	}
	if f.NoLeader {
		return
	}
	maps.Copy(f.Unprotected, policy.Status.Unprotected)
	for _, node := range policy.Status.ProtectedNodes {
		if pause.Among(f.Pauses, node) == "" {
			f.Protected++
		}
	}
}

func (f *Fencing) renderSummary(page *table.Page) {
	if f == nil {
		return
	}
	protected := fmt.Sprint(f.Protected, " protected")
	if f.inDryRun > 0 {
		protected += fmt.Sprintf(", %d only in a dry run", f.inDryRun)
	}
	page.Line(table.Plain, fmt.Sprintf("Fencing: %s selected by a policy, %s, %s",
		printable.Count(int(f.Selected), "node"), protected, printable.Count(len(f.Fences), "open fence")))
	if f.NoLeader {
		page.Line(table.Bad, "No controller is leading, so no node would be fenced. Run `tenure doctor`.")
	}
	if len(f.Lost) > 0 {
		page.Line(table.Bad, "Lost, and heard by neither their peers nor the API server: "+fence.Some(f.Lost))
	}
	if len(f.CutOff) > 0 {
		page.Line(table.Warning, "Cut off from the API server, but heard by their peers: "+fence.Some(f.CutOff))
	}
	for _, p := range f.Pauses {
		page.Line(table.Warning, "Paused: "+p.String())
	}
	const mostReasons = 3
	groups := fence.ByReason(f.Unprotected)
	for _, group := range groups[:min(len(groups), mostReasons)] {
		page.Line(table.Warning, "Not protected: "+fence.Some(group.Nodes)+": "+group.Reason)
	}
	if len(groups) > mostReasons {
		page.Line(table.Warning, "More nodes are not protected. `tenure fence check` lists them.")
	}
	if len(f.WithoutWitness) > 0 {
		page.Line(table.Plain, "No witness, so slower to fence: "+fence.Some(f.WithoutWitness))
	}
	if len(f.DeadAndUncovered) > 0 {
		page.Line(table.Bad, fencectl.DescribeUncovered(f.DeadAndUncovered)+". "+fencectl.UncoveredRemedy+".")
	}
}

func (r Report) renderFences(page *table.Page) {
	if r.Fencing == nil || len(r.Fencing.Fences) == 0 {
		return
	}
	var rows [][]table.Cell
	for _, f := range r.Fencing.Fences {
		message := table.Cell{Text: f.Message}
		if f.NeedsAttention {
			message.Tone = table.Bad
		} else if f.Brake != "" {
			message.Tone = table.Warning
		}
		rows = append(
			rows, append(table.Texts(f.Node, f.Name, string(f.Phase), r.since(&f.Began, ""), f.Brake), message),
		)
	}
	page.Title("Fences")
	page.Table([]string{"NODE", "RECORD", "PHASE", "AGE", "HELD BY", "STATUS"}, rows)
}
