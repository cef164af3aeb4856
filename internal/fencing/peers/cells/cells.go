// Package cells groups the witnesses into the cells of package peers. It is pure.
package cells

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tenure/tenure/internal/fencing/peers"
)

// A cell has from smallest to largest members, unless the cluster has only two witnesses. New cells get the usual size,
// which leaves room either way.
const smallest, usual, largest = 3, 5, peers.LargestCell

// Regroup returns the cells for these nodes, each as a sorted list of names. domains has the failure domain of every node,
// or nothing for a node that shares its fate with no other.
//
// It keeps the previous cells as far as it can, because a new peer is of no use until it has answered. It returns them
// unchanged if the nodes are the same. A node that stays down must be left out in the end, because its last report
// keeps the rest of its cell from being lost.
func Regroup(previous [][]string, domains map[string]string) [][]string {
	cells, loose := keep(previous, domains)
	switch {
	case len(loose) >= smallest || len(cells) == 0 && len(loose) == 2:
		cells = append(cells, deal(loose, max(1, (len(loose)+usual/2)/usual), domains)...)
	case len(cells) > 0:
		for _, node := range loose {
			cells = admit(cells, node, domains)
		}
	}
	mix(cells, domains)
	for _, cell := range cells {
		slices.Sort(cell)
	}
	slices.SortFunc(cells, slices.Compare)
	return cells
}

// keep returns what is left of the previous cells, and the nodes that are in none of those.
func keep(previous [][]string, domains map[string]string) (cells [][]string, loose []string) {
	unplaced := maps.Clone(domains)
	for _, old := range previous {
		var cell []string
		for _, node := range old {
			if _, free := unplaced[node]; free && len(cell) < largest && !slices.Contains(cell, node) {
				cell = append(cell, node)
			}
		}
		if len(cell) >= smallest {
			cells = append(cells, cell)
			for _, node := range cell {
				delete(unplaced, node)
			}
		}
	}
	return cells, slices.Sorted(maps.Keys(unplaced))
}

// deal makes so many cells, and spreads each domain evenly over them.
func deal(nodes []string, count int, domains map[string]string) [][]string {
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(domains[a], domains[b]) })
	cells := make([][]string, count)
	for i, node := range nodes {
		cells[i%count] = append(cells[i%count], node)
	}
	return cells
}

// admit adds the node to the cell that it crowds least, and splits that cell if it is then too large.
func admit(cells [][]string, node string, domains map[string]string) [][]string {
	harm := func(cell []string) int {
		return crowding(append(slices.Clip(cell), node), domains) - crowding(cell, domains)
	}
	best := 0
	for i, cell := range cells {
		if cmp.Or(cmp.Compare(harm(cell), harm(cells[best])), cmp.Compare(len(cell), len(cells[best]))) < 0 {
			best = i
		}
	}
	if cells[best] = append(cells[best], node); len(cells[best]) <= largest {
		return cells
	}
	return slices.Replace(cells, best, best+1, deal(cells[best], 2, domains)...)
}

// crowding measures how far any domain has more than half of a cell. When that domain fails, too few peers are left to
// report it.
func crowding(cell []string, domains map[string]string) int {
	_, excess := dominant(cell, domains)
	return excess * excess
}

// dominant returns the domain that has more than half of the cell, if one has, and how many members too many.
func dominant(cell []string, domains map[string]string) (domain string, excess int) {
	for _, node := range cell[:len(cell)-len(cell)/2] {
		if count := countIn(cell, domains[node], domains); domains[node] != "" && count > len(cell)/2 {
			return domains[node], count - len(cell)/2
		}
	}
	return "", 0
}

func countIn(cell []string, domain string, domains map[string]string) (count int) {
	for _, node := range cell {
		if domains[node] == domain {
			count++
		}
	}
	return count
}

// mix swaps members between cells for as long as that lessens the crowding.
func mix(cells [][]string, domains map[string]string) {
	type shape struct {
		domain       string
		size, excess int
	}
	for improved := true; improved; {
		improved = false
		// Where one domain has most of the cluster, nearly every cell is crowded. One search stands for all that are alike.
		hopeless := map[shape]bool{}
		for i, cell := range cells {
			domain, excess := dominant(cell, domains)
			if s := (shape{domain, len(cell), excess}); excess > 0 && !hopeless[s] {
				hopeless[s] = !relieve(cells, i, domain, domains)
				improved = improved || !hopeless[s]
			}
		}
	}
}

// relieve swaps one of the domain's members out of a cell, and reports whether any swap helped.
func relieve(cells [][]string, index int, domain string, domains map[string]string) bool {
	cell := cells[index]
	out := slices.IndexFunc(cell, func(node string) bool { return domains[node] == domain })
	for _, other := range slices.Concat(cells[index+1:], cells[:index]) {
		before := crowding(cell, domains) + crowding(other, domains)
		for in := range other {
			if domains[other[in]] == domain {
				continue
			}
			if cell[out], other[in] = other[in], cell[out]; crowding(cell, domains)+crowding(other, domains) < before {
				return true
			}
			cell[out], other[in] = other[in], cell[out]
		}
	}
	return false
}
