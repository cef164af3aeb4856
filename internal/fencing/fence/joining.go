package fence

import (
	"slices"

	"github.com/tenure/tenure/api/v1alpha1"
)

// JoinsNext reports whether the caller may skip a step's actions, take the next step at the same moment, and store the
// outcome of both in one write. It answers that step's [Refresh] with the same reads. It must still try cached facts
// first, so that a brake which a watch has brought since the reads holds the fence.
//
// That holds if the step has only admitted the record or confirmed its fence. Such a step changes nothing that the next
// would read, and the next asks for any reading or wake-up that it still needs.
func JoinsNext(before, after v1alpha1.Phase, facts Facts, actions []Action) bool {
	changesSomething := func(action Action) bool {
		_, reads := action.(Read)
		_, waits := action.(WakeAfter)
		return !reads && !waits
	}
	return (before == created && after == pending || before == fencing && after == fenced) &&
		facts.Fresh && facts.Workload != nil && !slices.ContainsFunc(actions, changesSomething)
}
