package cells_test

import (
	"fmt"
	"testing"

	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/fencing/peers/cells"
	"github.com/tenure/tenure/internal/test/expect"
)

func witnesses(count int) (all []cells.Witness) {
	for i := range count {
		all = append(all, cells.Witness{Member: peers.Member{Node: fmt.Sprintf("node-%03d", i)}, Listening: true})
	}
	return all
}

// carryOut puts the planner's cells on the witnesses, and returns how many writes that took.
func carryOut(planner *cells.Planner, all []cells.Witness) int {
	due := planner.Plan(all)
	for _, assignment := range due {
		for i := range all {
			if all[i].Node == assignment.Node {
				all[i].Assigned = assignment.Cell
			}
		}
	}
	return len(due)
}

func TestOnlyTheCellsThatChangeAreWritten(t *testing.T) {
	var planner cells.Planner
	all := witnesses(21)
	expect.Equal(t, "the first writes", carryOut(&planner, all[:20]), 20)
	expect.Equal(t, "the writes at rest", carryOut(&planner, all[:20]), 0)
	expect.Equal(t, "the writes for a new node", carryOut(&planner, all), 6)
	expect.Equal(t, "the writes of a new term", carryOut(&cells.Planner{}, all), 0)

	all[20].Key[0]++
	expect.Equal(t, "the writes for a new key", carryOut(&planner, all), 6)
	all[20].Key[0]++
	all[20].Listening = false
	expect.Equal(t, "the writes, without one for a silent witness", carryOut(&planner, all), 5)
}

func TestANodeThatIsGoneJoinsNoCellWhenANewControllerHasHeardNobody(t *testing.T) {
	all := witnesses(5)
	planner := &cells.Planner{}
	carryOut(planner, all)
	carryOut(planner, all[1:])
	for i := range all {
		all[i].Listening = false
	}
	planner = &cells.Planner{}
	carryOut(planner, all)
	for i := range all[1:] {
		all[i+1].Listening = true
	}
	expect.Equal(t, "the writes", carryOut(planner, all), 0)
}

func TestTheLastWitnessLosesItsCell(t *testing.T) {
	var planner cells.Planner
	all := witnesses(2)
	carryOut(&planner, all)
	expect.Equal(t, "the members of a pair", len(all[0].Assigned.Members), 2)
	expect.Equal(t, "the writes", []int{carryOut(&planner, all[:1]), carryOut(&planner, all[:1])}, []int{1, 0})
	expect.Equal(t, "the members", len(all[0].Assigned.Members), 0)
	expect.Equal(t, "the writes for no witness", carryOut(&planner, nil), 0)
}

func TestWitnessesSlowDownFromAHundredUntilTheyAreFewerThanEighty(t *testing.T) {
	all, planner := witnesses(100), &cells.Planner{}
	for _, step := range []struct {
		count         int
		newTerm, slow bool
	}{{99, false, false}, {99, true, false}, {100, false, true}, {80, false, true}, {80, true, true}, {79, false, false}} {
		if step.newTerm {
			planner = &cells.Planner{}
		}
		carryOut(planner, all[:step.count])
		expect.Equal(t, fmt.Sprint("slow at ", step), all[0].Assigned.SlowInterval == cells.SlowInterval, step.slow)
	}
	planner.KeepFast = true
	carryOut(planner, all)
	expect.Equal(t, "the interval while they are kept fast", all[0].Assigned.SlowInterval, 0)
}
