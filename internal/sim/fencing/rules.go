package fencing

import (
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
)

// These go by the truth, and not by the facts that the machine was given. The rules on late commands and on two
// writers are judged where those happen.

func (c *controller) judgeRelease(m *machine, record *v1alpha1.NodeFence) {
	if record.Status.Fence == nil || m.writes() {
		c.Fail(ConfirmedFence, "%s was released in the phase %s, and can still write", m.name, record.Status.Phase)
	}
	if c.Now < c.pausedUntil {
		c.Fail(Brakes, "%s was released during a pause", m.name)
	}
}

func (c *controller) judgeAttempt(m *machine, record *v1alpha1.NodeFence, attempt v1alpha1.Attempt) {
	if attempt.Action == v1alpha1.PowerOn {
		unasked := record.Spec.Recover == 0 && record.DeletionTimestamp == nil && record.Status.Phase == v1alpha1.PhasePoweringOn
		if unasked && (m.pod != nil || m.attached) {
			c.Fail(Departed, "%s still has its pod or its volume", m.name)
		}
		return
	}
	spec := c.policy.Spec
	needed, heard := spec.SilentFor.Duration, m.kubelet
	if m.hasWitness {
		needed, heard = spec.WitnessSilentFor.Duration, m.witness
	}
	// Nobody can be silent to an API server that is down. A notice or a reading may have been the evidence instead.
	silence := min(c.Now-heard, c.Now-c.outageUntil)
	if record.Spec.Trigger == v1alpha1.TriggerSilence && record.Status.Release == nil && silence < needed && m.state == running {
		c.Fail(OnlyTheDead, "%s has been silent for only %v", m.name, silence)
	}

	suspects := 1
	for _, other := range c.machines {
		if other != m && other.node != nil && c.Now-max(other.kubelet, other.witness, c.sees) > 4*time.Second {
			suspects++
		}
	}
	if c.Now < c.pausedUntil || suspects > mostSuspects && c.Now >= c.staleUntil {
		c.Fail(Brakes, "%s is being cut, with %d suspects, or during a pause", m.name, suspects)
	}
}
