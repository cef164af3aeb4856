package fence

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/printable"
)

// dryRunPlan is the check of [BrakeDryRun]. It says what the fence would have done.
func (c *checkpoint) dryRunPlan() string {
	if !c.dryRun() {
		return ""
	}
	if c.Workload == nil {
		return workloadUnknown
	}
	return "dry run: Tenure would have " + c.describe(c.next)
}

func (f *Facts) describe(next move) string {
	plan, devices := "released "+printable.Count(len(f.Workload.unfinishedPods()), "pod"), deviceNames(next.outlets)
	if next.marksLease {
		return "had the watchdog reset the node, and " + plan
	}
	switch next.operation {
	case storageOff:
		return fmt.Sprintf("cut the storage with %s and, once that or the power made it safe, %s", devices, plan)
	case powerOff:
		return fmt.Sprintf("switched off %s and %s", devices, plan)
	}
	return plan
}

func (f *Facts) changedToDryRun() string {
	if f.dryRun() {
		return "the policy has been changed to DryRun"
	}
	return ""
}

// recordDryRun stores the first move that only a dry run has kept Tenure from making unasked.
func (m *machine) recordDryRun(next move) {
	if m.held.reason != BrakeDryRun || m.triggeredBy(byHand) || m.status.DryRun != nil {
		return
	}
	action := v1alpha1.WouldSwitchOff
	if next.operation == storageOff {
		action = v1alpha1.WouldIsolate
	} else if next.proof != nil {
		action = v1alpha1.WouldRelease
	}
	m.status.DryRun = &v1alpha1.DryRun{Time: metav1.NewMicroTime(m.now), Action: action, Plan: m.describe(next)}
}

// handleReturnFromDryRun records that the node has come back without a fence. It keeps the record open until a node
// that has rebooted would have said so, because a node that returns under its old boot ID was fenced for nothing.
func (m *machine) handleReturnFromDryRun() (waiting bool) {
	dryRun := m.status.DryRun
	if dryRun == nil || m.status.Phase != pending {
		return false
	}
	if dryRun.Returned == nil {
		dryRun.Returned = &metav1.MicroTime{Time: m.now}
	}
	dryRun.Rebooted = m.rebooted()
	if dryRun.Rebooted || !m.openedForSilence() || m.reached(m.since(*dryRun.Returned), bootReport) {
		return false
	}
	m.held = &problem{BrakeDryRun, "dry run: the node has come back by itself; waiting to see whether it has rebooted"}
	return true
}
