package fence

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// admit is the first step of a new record. It cancels a record that does not describe the node as it is now.
func (m *machine) admit() {
	if !m.requireFreshFacts() {
		return
	}
	rival := Open(m.Others, m.record.Spec.NodeName)
	switch {
	case m.nodeGone():
		m.cancel(ReasonMismatch, "there is no Node of this name and UID, so the record starts nothing")
	case m.rebooted():
		m.cancel(ReasonMismatch, "the node has another boot ID, so the record starts nothing")
	case rival != nil && rival.Status.Phase != created:
		m.cancel(ReasonDuplicate, "the node already has the open record "+rival.Name)
	case m.triggeredBy(silence) && !m.kubeletStopped():
		m.cancel(ReasonReturned, "the kubelet is not silent, so the record starts nothing")
	case m.conditionCleared():
		m.cancel(ReasonReturned, "the node has no unhealthy condition, so the record starts nothing")
	default:
		m.accept()
	}
}

func (m *machine) accept() {
	m.status.LastHeartbeats = m.snapshot()
	if m.policy().Kdump != nil {
		m.status.Addresses = m.Kdump.Addresses
	}
	message := "requested by " + cmp.Or(m.record.Spec.RequestedBy, "hand")
	if reason := m.record.Spec.Reason; reason != "" {
		message += ": " + reason
	}
	m.enter(pending, ReasonRequested, message)
	for _, kind := range milestones {
		m.setCondition(kind, metav1.ConditionFalse, ReasonNotYet, "")
	}
}
