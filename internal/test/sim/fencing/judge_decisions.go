package fencing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
)

// judgeDecision is for a step that has just been decided. The record has its new status.
func (w *world) judgeDecision(t *term, record *v1alpha1.NodeFence, judged *corev1.Node, actions []fence.Action) {
	if !t.valid() {
		return // The write gate lets none of it through.
	}
	i := w.incidentOf(record.UID)
	t.decidedAt = w.Now
	// A write that is made on an old version of the Node will lose its compare-and-swap.
	current := i.node() != nil && judged != nil && i.node().ResourceVersion == judged.ResourceVersion
	for _, action := range actions {
		switch action := action.(type) {
		case fence.Switch:
			if !i.judgeIdentity(record) {
				return
			}
			i.beatsAtDecision = i.beats
			if attempt := record.Status.Attempts[action.Attempt]; attempt.Action == v1alpha1.PowerOff {
				i.judgeCut(t, record, attempt)
			} else {
				i.judgeRestoring(record, attempt)
			}
		case fence.Mark:
			if current && action.Tainted && i.judgeIdentity(record) && action.OutOfService != "" &&
				action.OutOfService != outOfService(i.node()) {
				i.judgeRelease(record)
			}
		case fence.DeleteNode:
			if current && i.judgeIdentity(record) {
				i.judgeRelease(record)
			}
		case fence.DeletePods:
			if i.judgeIdentity(record) {
				i.judgeRelease(record)
			}
		}
	}
}

// judgeIdentity reports whether the record may touch the Node at all.
func (i *incident) judgeIdentity(record *v1alpha1.NodeFence) bool {
	if i.restored {
		i.Fail(Restored, "%s acts on %s", record.Name, i.name)
	}
	if i.node() == nil || i.node().UID != record.Spec.NodeUID {
		i.Fail(SameNode, "%s acts on a Node that was deleted or replaced", record.Name)
	}
	return !i.Failed()
}

// judgeCut is for the decision to cut the power or the storage.
func (i *incident) judgeCut(t *term, record *v1alpha1.NodeFence, attempt v1alpha1.Attempt) {
	if i.node().Status.NodeInfo.BootID != record.Spec.BootID {
		i.Fail(SameNode, "%s cuts another boot of %s", record.Name, i.name)
	}
	i.judgePermission(record, "cut")
	i.judgeAmbiguity(t, attempt)
	if !tainted(i.node()) {
		i.Fail(InOrder, "%s is being cut before it is tainted", i.name)
	}
	if isTest(record) {
		i.judgeTest(record, attempt)
	} else if record.Spec.Trigger != v1alpha1.TriggerManual && record.Status.Release == nil {
		i.judgeNeed(t)
		i.judgeCutOff()
		if (i.state == running || i.state == hung) && i.bootID == record.Spec.BootID {
			i.judgeEvidence(t, record.Spec.Trigger)
		}
	}
	i.judgeNumbers(t, record.Spec.Force)
	i.judgeConcurrency(t)
	i.judgeLimit(record, attempt)
	if !attempt.Storage {
		i.judgeTimeGiven(t, record)
	}
	for _, outlet := range attempt.Outlets {
		i.judgeTrust(outlet)
		if fed := i.socketAt(outlet).feeds; fed != i.machine && fed != nil {
			i.judgeWrongOutlet(record, fed)
		}
	}
}

// judgeEvidence is for a machine that has not died. A notice or a reading may have been the evidence for any other.
func (i *incident) judgeEvidence(t *term, trigger v1alpha1.Trigger) {
	// Nothing is observed by a controller that is blind, and every clock restarts after a storm.
	since := func(then time.Duration) time.Duration { return generously(i.Now - max(then, t.blindAt)) }
	needed, heard := silentFor, i.kubeletAt
	if outlived := i.kubeletAt-i.witnessAt > 2*witnessInterval+i.slowing(); i.hasWitness && !outlived {
		needed, heard = witnessSilentFor, i.witnessAt
	}
	kubeletMissed := i.Now-i.kubeletAt > i.interval
	dead, calmNeeded := since(heard) >= needed && kubeletMissed, witnessSilentFor
	if i.isLostForLongEnough(t) {
		i.Note("cut as lost", i.name)
		dead, calmNeeded = true, lostFor
	}
	ailing := trigger == v1alpha1.TriggerCondition && i.deadlockedAt != 0 && since(i.deadlockedAt) >= conditionTime
	switch witnessSpeaks := i.hasWitness && i.Now-i.witnessAt <= witnessInterval; {
	case witnessSpeaks && trigger == v1alpha1.TriggerSilence:
		i.Fail(WitnessAlive, "%s is being cut, though its witness was heard %v ago", i.name, i.Now-i.witnessAt)
	case !dead && !ailing:
		i.Fail(OnlyTheDead, "%s is being cut for %s. It was seen silent for %v, and its kubelet has been for %v",
			i.name, trigger, i.Now-max(heard, t.blindAt), i.Now-i.kubeletAt)
	case !ailing && since(i.stormSeen) < calmNeeded:
		i.Fail(Storm, "%s is being cut only %v after a storm", i.name, i.Now-i.stormSeen)
	case !ailing && since(t.stalledAt) < calmNeeded:
		i.Fail(OnlyTheDead, "%s is being cut only %v after the watch stalled", i.name, i.Now-t.stalledAt)
	}
}

func (i *incident) judgeLimit(record *v1alpha1.NodeFence, attempt v1alpha1.Attempt) {
	failures := 0
	for _, earlier := range record.Status.Attempts {
		failed := earlier.Result == v1alpha1.AttemptFailed || earlier.Result == v1alpha1.AttemptUnreachable
		if failed && earlier.Action == attempt.Action && slices.Equal(earlier.Outlets, attempt.Outlets) {
			failures++
		}
	}
	if failures >= attemptLimit*int(1+record.Spec.Retry) {
		i.Fail(Retries, "%s tries a level that has failed %d times", record.Name, failures)
	}
}

// judgeTimeGiven is for a power cut that follows a crash dump or an isolation.
func (i *incident) judgeTimeGiven(t *term, record *v1alpha1.NodeFence) {
	if i.dumping.by != nil && i.dumping.mostElapsed(t) < dumpTimeout {
		i.Fail(GivenTime, "%s has had only %v for its crash dump", i.name, i.Now-i.dumping.at)
	}
	attempts := record.Status.Attempts
	// A crash dump has its own time, in place of an isolation's.
	if len(attempts) < 2 || i.dumping.by != nil || record.Status.Isolation == nil || i.portOn {
		return
	}
	before := attempts[len(attempts)-2]
	if before.Storage && before.Action == v1alpha1.PowerOff && before.Result == v1alpha1.AttemptConfirmed &&
		i.isolated.by != nil && i.isolated.mostElapsed(t) < i.spec.Isolate.PowerAfter.Duration {
		i.Fail(GivenTime, "%s has been isolated for only %v", i.name, i.Now-i.isolated.at)
	}
}

// judgeRestoring is for the decision to switch the power or the storage on.
func (i *incident) judgeRestoring(record *v1alpha1.NodeFence, attempt v1alpha1.Attempt) {
	i.judgeHandsOff("switched on")
	if attempt.Storage || record.Status.Phase != v1alpha1.PhasePoweringOn || record.Spec.Recover > 0 || isTest(record) {
		return
	}
	if (i.main != nil || i.attached != "") && record.DeletionTimestamp == nil {
		i.Fail(Departed, "%s still has its pod or its volume", i.name)
	}
	tried := slices.ContainsFunc(record.Status.Attempts, func(a v1alpha1.Attempt) bool {
		return a.Action == v1alpha1.PowerOff && !a.Storage
	})
	fences := 0
	for _, other := range i.incidents {
		if other.cutItsOwn && other.record.Spec.NodeUID == record.Spec.NodeUID && other.record.Status.Fence != nil &&
			i.api.record(other.record.UID) != nil && other.record.Spec.Trigger != v1alpha1.TriggerTest {
			fences++
		}
	}
	if !tried || fences >= 3 || i.spec.AfterRelease != v1alpha1.AfterReleasePowerOn {
		i.Fail(StaysOff, "%s is switched on after %d fences, under %s", i.name, fences, i.spec.AfterRelease)
	}
}

// noteStored judges, counts and remembers a version of a record that a term has stored.
func (w *world) noteStored(t *term, record *v1alpha1.NodeFence) {
	i := w.incidentOf(record.UID)
	before, status := i.record, &record.Status
	i.record = record
	if status.Phase != before.Status.Phase {
		w.Note("phase "+string(status.Phase), record.Name, status.Message)
		i.judgePhase()
	}
	if brake := reasonOf(
		record, v1alpha1.ConditionHeld,
	); brake != "" &&
		brake != reasonOf(before, v1alpha1.ConditionHeld) {
		w.noteBrake(brake, record)
	}
	alert := reasonOf(record, v1alpha1.ConditionNeedsAttention)
	if alert != "" && alert != reasonOf(before, v1alpha1.ConditionNeedsAttention) {
		w.Note("alert "+alert, record.Name, status.Message)
	}
	if alert == fence.ReasonIllegalTransition {
		w.Fail(Transitions, "%s: %s", record.Name, status.Message)
	}
	if status.Fence != nil && len(status.Fence.Verified) > 0 {
		i.judgeVerification(record)
	}
	if status.Isolation != nil && before.Status.Isolation == nil {
		i.isolated = milestone{t.decidedAt, t}
	}
	if status.Fence != nil && status.Fence.Method == v1alpha1.FenceCrashDump && i.dumping.by == nil {
		i.dumping = milestone{t.decidedAt, t}
	}
}

func (w *world) noteBrake(brake string, record *v1alpha1.NodeFence) {
	switch {
	case brake != "TooManySuspects":
	case w.spec.FailureDomain != "":
		brake += " in a failure domain"
	case w.clusterLimit < mostMachines:
		brake += " in the cluster"
	default:
		brake += " in a policy"
	}
	w.Note("brake "+brake, record.Name, record.Status.Message)
}

func (i *incident) judgePhase() {
	record := i.record
	if record.Status.Phase == v1alpha1.PhaseCancelled {
		last := record.Status.Timeline[len(record.Status.Timeline)-1]
		i.Note("cancelled as "+last.Reason, record.Name)
	}
	if record.Status.Phase != v1alpha1.PhaseRecovered {
		return
	}
	if i.bootID == record.Spec.BootID {
		i.Fail(SameNode, "%s ended as Recovered, though the machine has not rebooted", record.Name)
	}
	if i.cutAnother && hasStep(record, "WrongMachine") {
		i.Fail(WrongOutlet, "%s ended as Recovered, though it switched another machine off", record.Name)
	}
}
