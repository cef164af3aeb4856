package fencectl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/printable"
	"github.com/tenure/tenure/internal/table"
)

var (
	allIsWell = table.Cell{Text: "ok", Tone: table.Good}
	seeBelow  = table.Cell{Text: "see below", Tone: table.Bad}
)

// Render writes the checkup for people.
func (c Checkup) Render(page *table.Page, _ bool) {
	var rows [][]table.Cell
	for _, p := range c.Policies {
		protected := fmt.Sprintf("%d of %d", p.ProtectedNow, p.Selected)
		rows = append(rows, append(table.Texts(p.Name, string(p.Mode), protected), p.result()))
	}
	page.Table([]string{"POLICY", "MODE", "PROTECTED", "RESULT"}, rows)
	c.renderUnprotected(page)
	unverified := c.renderOutlets(page)
	page.Line(table.Plain, "")
	if len(c.DeadAndUncovered) > 0 {
		page.Line(table.Bad, DescribeUncovered(c.DeadAndUncovered)+". "+UncoveredRemedy+".")
	}
	for _, warning := range c.Warnings {
		page.Line(table.Warning, "Warning: "+warning)
	}
	if unverified > 0 {
		page.Line(
			table.Warning,
			fmt.Sprintf("Not verified: %s. A wrong address there would switch off another machine, "+
				"so drain each such node, and run `tenure fence test NODE`.", printable.Count(unverified, "power outlet")),
		)
	}
	page.Line(table.Plain, "Nothing was switched.")
}

func (p CheckedPolicy) result() table.Cell {
	switch {
	case len(p.Unprotected) > 0:
		return seeBelow
	case p.Problem != "":
		return table.Cell{Text: p.Problem, Tone: table.Bad}
	case p.Mode != v1alpha1.ModeEnforce:
		text := fmt.Sprintf("a dry run fences nothing; Enforce would protect %d of %d", p.Protected, p.Selected)
		return table.Cell{Text: text, Tone: table.Warning}
	}
	return allIsWell
}

// renderUnprotected shortens a reason where that quotes the problem of one of the node's outlets.
func (c Checkup) renderUnprotected(page *table.Page) {
	quoted := map[string][]string{}
	for _, outlet := range c.Outlets {
		if outlet.Problem != "" {
			quoted[outlet.Node] = append(quoted[outlet.Node], outlet.Problem, "see its outlet below")
		}
	}
	var rows [][]table.Cell
	for _, p := range c.Policies {
		reasons := map[string]string{}
		for node, why := range p.Unprotected {
			reasons[node] = strings.NewReplacer(quoted[node]...).Replace(why)
		}
		for _, group := range fence.ByReason(reasons) {
			rows = append(rows, table.Texts(fence.Some(group.Nodes), p.Name, group.Reason))
		}
	}
	if len(rows) > 0 {
		page.Title("Unprotected nodes")
		page.Table([]string{"NODE", "POLICY", "WHY"}, rows)
	}
}

// renderOutlets returns how many of the power outlets that work are not verified.
func (c Checkup) renderOutlets(page *table.Page) (unverified int) {
	var rows [][]table.Cell
	problems := map[string]map[string]string{}
	for _, o := range c.Outlets {
		cuts, result := map[bool]string{true: "storage", false: "power"}[o.Storage], allIsWell
		switch {
		case o.Problem != "":
			if result = seeBelow; problems[o.Device] == nil {
				problems[o.Device] = map[string]string{}
			}
			problems[o.Device][o.Node] = o.Problem
		case o.Verified == "" && !o.Storage:
			unverified++
		}
		row := table.Texts(o.Device, o.Node, cuts, cmp.Or(string(o.Power), "unknown"))
		rows = append(rows, append(row, result, table.Cell{Text: o.Address}, o.verification()))
	}
	if len(rows) > 0 { // A cluster that has only watchdogs has no outlet.
		page.Title("Outlets")
		page.Table([]string{"DEVICE", "NODE", "CUTS", "STATE", "RESULT", "ADDRESS", "VERIFIED"}, rows)
	}
	rows = nil
	for _, device := range slices.Sorted(maps.Keys(problems)) {
		for _, group := range fence.ByReason(problems[device]) {
			row := table.Texts(device, fence.Some(group.Nodes))
			rows = append(rows, append(row, table.Cell{Text: group.Reason, Tone: table.Bad}))
		}
	}
	if len(rows) > 0 {
		page.Title("Problems with outlets")
		page.Table([]string{"DEVICE", "NODE", "PROBLEM"}, rows)
	}
	return unverified
}

func (o CheckedOutlet) verification() table.Cell {
	switch {
	case o.Verified == v1alpha1.VerifiedByUUID:
		return table.Cell{Text: "by its UUID", Tone: table.Good}
	case o.Verified == v1alpha1.VerifiedByPowerCycle:
		return table.Cell{Text: "by a power cycle", Tone: table.Good}
	case o.BelongsTo != "" && o.BelongsTo != o.Node:
		return table.Cell{Text: "no: this BMC belongs to " + o.BelongsTo, Tone: table.Bad}
	}
	return table.Cell{Text: "no"}
}
