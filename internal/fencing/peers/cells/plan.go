package cells

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure/tenure/internal/fencing/peers"
)

const (
	// SlowInterval is a little longer than the mean time between a kubelet's renewals, which is 10.2 s.
	SlowInterval = 11 * time.Second
	// LargeFrom is how many witnesses it takes for them to slow down. They speed up again below smallBelow. The gap keeps
	// one node that comes and goes from changing every cell.
	LargeFrom, smallBelow = 100, 80
)

// Witness is a node whose witness can be in a cell.
type Witness struct {
	peers.Member
	// Domain is its failure domain, or empty.
	Domain string
	// Assigned is the cell on its Lease.
	Assigned peers.Cell
	// Listening says that it has been heard and is on time, and so would read a new cell. Any other witness joins no cell,
	// and keeps the one that it knows, by which it can still be judged.
	Listening bool
}

// Assignment is a cell to put on a witness's Lease.
type Assignment struct {
	Node string
	Cell peers.Cell
}

// Planner keeps the cells of one term of the controller. The zero value starts from the cells on the Leases.
type Planner struct {
	// KeepFast keeps the witnesses of a large cluster from slowing down.
	KeepFast bool

	groups         [][]string
	started, large bool
}

// Plan returns the assignments that are not yet on the Leases, cell by cell. A witness that is left without peers gets
// the zero Cell.
func (p *Planner) Plan(witnesses []Witness) (due []Assignment) {
	if !p.started {
		p.adopt(witnesses)
	}
	members := sets.New(slices.Concat(p.groups...)...)
	witnesses = slices.DeleteFunc(
		slices.Clone(witnesses),
		func(w Witness) bool { return !w.Listening && !members.Has(w.Node) },
	)
	byName, domains := make(map[string]*Witness, len(witnesses)), make(map[string]string, len(witnesses))
	for i, w := range witnesses {
		byName[w.Node], domains[w.Node] = &witnesses[i], w.Domain
	}
	p.groups = Regroup(p.groups, domains)
	p.large = len(witnesses) >= LargeFrom || p.large && len(witnesses) >= smallBelow
	assign := func(w *Witness, cell peers.Cell) {
		if w.Listening && w.Assigned.Version != cell.Version {
			due = append(due, Assignment{w.Node, cell})
		}
	}
	for _, group := range p.groups {
		cell := p.cellOf(group, byName)
		for _, node := range group {
			assign(byName[node], cell)
		}
	}
	if len(p.groups) == 0 && len(witnesses) == 1 {
		assign(&witnesses[0], peers.Cell{})
	}
	return due
}

// adopt takes over the last leader's cells, so that a new term changes none of them.
func (p *Planner) adopt(witnesses []Witness) {
	holders, byVersion := map[string]int{}, map[string]peers.Cell{}
	for _, w := range witnesses {
		holders[w.Assigned.Version]++
		byVersion[w.Assigned.Version] = w.Assigned
	}
	mostHeld := func(a, b string) int { return cmp.Or(cmp.Compare(holders[b], holders[a]), cmp.Compare(a, b)) }
	for _, version := range slices.SortedFunc(maps.Keys(holders), mostHeld) {
		// A cell that only one witness has is an old one, on the Lease of a node that is gone.
		if cell := byVersion[version]; holders[version] > 1 {
			var group []string
			for _, member := range cell.Members {
				group = append(group, member.Node)
			}
			p.groups, p.large = append(p.groups, group), p.large || cell.SlowInterval > 0
		}
	}
	p.started = true
}

func (p *Planner) cellOf(group []string, byName map[string]*Witness) (cell peers.Cell) {
	for _, node := range group {
		cell.Members = append(cell.Members, byName[node].Member)
	}
	if p.large && !p.KeepFast {
		cell.SlowInterval = SlowInterval
	}
	cell.Version = fmt.Sprintf("%.6x", sha256.Sum256([]byte(cell.Text())))
	return cell
}
