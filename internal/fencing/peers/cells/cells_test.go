package cells_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/test/expect"
)

func cluster(nodes, racks int) map[string]string {
	domains := map[string]string{}
	for i := range nodes {
		domains[fmt.Sprintf("node-%04d", i)] = fmt.Sprint("rack-", i*racks/nodes)
	}
	return domains
}

// changed counts the cells that are not among the previous.
func changed(previous, next [][]string) (count int) {
	for _, cell := range next {
		if _, same := slices.BinarySearchFunc(previous, cell, slices.Compare); !same {
			count++
		}
	}
	return count
}

// mostInOneDomain returns the greatest share of any cell that one domain has.
func mostInOneDomain(groups [][]string, domains map[string]string) (share float64) {
	for _, cell := range groups {
		counts := map[string]int{}
		for _, node := range cell {
			counts[domains[node]]++
			share = max(share, float64(counts[domains[node]])/float64(len(cell)))
		}
	}
	return share
}

func TestEveryNodeIsInOneCellOfTheRightSizeAndCellsRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var groups [][]string
		domains := map[string]string{}
		for range rapid.IntRange(1, 12).Draw(t, "changes") {
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, 40), 1, 12).Draw(t, "nodes that come or go") {
				name := fmt.Sprint("node-", i)
				if _, exists := domains[name]; exists {
					delete(domains, name)
				} else {
					domains[name] = rapid.SampledFrom([]string{"", "a", "a", "b", "c"}).Draw(t, "domain")
				}
			}
			groups = cells.Regroup(groups, domains)
			if placed := slices.Sorted(slices.Values(slices.Concat(groups...))); len(domains) > 1 &&
				!slices.Equal(placed, slices.Sorted(maps.Keys(domains))) {
				t.Fatalf("the cells %v do not have each of %v once", groups, domains)
			}
			for _, cell := range groups {
				if len(cell) > 7 || len(cell) < 3 && (len(cell) != 2 || len(domains) != 2) {
					t.Fatalf("the cell %v has the wrong size", cell)
				}
			}
			if again := cells.Regroup(groups, domains); changed(groups, again) > 0 {
				t.Fatalf("%v became %v with no change of nodes", groups, again)
			}
		}
	})
}

func TestNoRackHasMostOfACell(t *testing.T) {
	domains := cluster(5000, 125)
	expect.Equal(
		t,
		"a rack has over half of a cell",
		mostInOneDomain(cells.Regroup(nil, domains), domains) > 0.5,
		false,
	)

	// Racks usually arrive one at a time.
	var groups [][]string
	grown := map[string]string{}
	for rack := range 6 {
		for i := range 20 {
			grown[fmt.Sprint("node-", rack, "-", i)] = fmt.Sprint("rack-", rack)
		}
		if groups = cells.Regroup(groups, grown); rack >= 2 {
			expect.Equal(
				t,
				fmt.Sprint("a rack has over half of a cell, of ", rack+1),
				mostInOneDomain(groups, grown) > 0.5,
				false,
			)
		}
	}
}

func TestOneNodeChangesFewCells(t *testing.T) {
	for _, racks := range []int{1, 2, 3, 50} {
		domains := cluster(1000, racks)
		groups := cells.Regroup(nil, domains)
		for i := range 60 {
			if name := fmt.Sprintf("node-%04d", i*7); i%3 == 0 {
				domains["new-"+name] = "rack-0"
			} else {
				delete(domains, groups[0][0])
			}
			next := cells.Regroup(groups, domains)
			if count := changed(groups, next); count > 4 {
				t.Fatalf("with %d racks, one node changed %d cells", racks, count)
			}
			groups = next
		}
	}
}

func TestDamagedCellsAreMended(t *testing.T) {
	domains := map[string]string{"a": "", "b": "", "c": "", "d": ""}
	groups := cells.Regroup([][]string{{"a", "a", "b", "c", "gone"}, {"a", "b", "d"}, {}}, domains)
	expect.Equal(t, "cells", groups, [][]string{{"a", "b", "c", "d"}})
}

func TestANewNodeJoinsTheCellThatSuitsItBest(t *testing.T) {
	// A node's first letter is its rack.
	regroup := func(previous, nodes string) string {
		var groups [][]string
		for cell := range strings.SplitSeq(previous, ",") {
			groups = append(groups, strings.Fields(cell))
		}
		domains := map[string]string{}
		for _, node := range append(slices.Concat(groups...), strings.Fields(nodes)...) {
			domains[node] = node[:1]
		}
		return fmt.Sprint(cells.Regroup(groups, domains))
	}
	for _, c := range []struct{ what, previous, nodes, want string }{
		{"the smallest", "a1 b1 c1 d1, a2 b2 c2", "e1", "[[a1 b1 c1 d1] [a2 b2 c2 e1]]"},
		{"the first of equals", "a1 b1 c1, a2 b2 c2", "e1", "[[a1 b1 c1 e1] [a2 b2 c2]]"},
		{"one that its rack would not crowd", "a1 a2 b1 c1, b2 c2 d1 e1 f1", "a3", "[[a1 a2 b1 c1] [a3 b2 c2 d1 e1 f1]]"},
		{"one that it relieves", "a1 a2 a3, a4 a5 a6 a7 a8", "b1", "[[a1 a2 a3] [a4 a5 a6 a7 a8 b1]]"},
		{"seven fit", "a1 b1 c1 d1 e1 f1", "g1", "[[a1 b1 c1 d1 e1 f1 g1]]"},
		{"eight are split", "a1 b1 c1 d1 e1 f1 g1", "h1", "[[a1 c1 e1 g1] [b1 d1 f1 h1]]"},
		{"three make a cell of their own", "a1 b1 c1", "a2 b2 c2", "[[a1 b1 c1] [a2 b2 c2]]"},
		{"a stored cell of eight is too large", "a1 b1 c1 d1 e1 f1 g1 h1", "", "[[a1 c1 e1 g1] [b1 d1 f1 h1]]"},
	} {
		expect.Equal(t, c.what, regroup(c.previous, c.nodes), c.want)
	}
}
