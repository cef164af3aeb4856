package fence

import (
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// longestSharing is how long after one step its fresh reads may serve the next.
const longestSharing = 400 * time.Millisecond

// SharesReads reports whether the caller may skip a step's actions, and answer the next step's [Refresh] without
// reading again. It must have stored the step's status, and age is the time since it took the step. It must still take
// the next step on cached facts first, so that a brake which a watch has brought since the reads holds the fence.
//
// That holds if the step has only admitted the record or confirmed its fence. Such a step changes nothing that the next
// would read, and the next asks for any reading or wake-up that it still needs.
func SharesReads(before, after v1alpha1.Phase, facts Facts, actions []Action, age time.Duration) bool {
	changesSomething := func(action Action) bool {
		_, reads := action.(Read)
		_, waits := action.(WakeAfter)
		return !reads && !waits
	}
	return (before == created && after == pending || before == fencing && after == fenced) &&
		facts.Fresh && facts.Workload != nil && age < longestSharing && !slices.ContainsFunc(actions, changesSomething)
}
