//go:build nodes && bench

package qemu_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// TestTimeOfAPowerLoss is the benchmark that `make bench-nodes` runs. It has the form of a test in order to share the
// steps of TestWhatShipsOnRealNodes.
func TestTimeOfAPowerLoss(t *testing.T) {
	const trials, target = 10, 3 * time.Second
	r := newRack(t)
	r.step("the machines join", func() { r.until("they take pods", r.allTakePods) })
	r.step("the chart installs, and protects them", r.install)
	r.changePolicy(`{"stableFor":"1s"}`) // This only shortens the wait between two trials.
	for i := range trials {
		r.step(fmt.Sprint("power loss ", i+1), r.losePower)
	}
	t.Logf("A machine loses power, with a verified outlet of `ipmi`: %v", r.moves)
	if slices.Max(r.moves) > target {
		t.Errorf("MISSED: all should be within %v, and they took %v", target, []time.Duration(r.moves))
	}
}
