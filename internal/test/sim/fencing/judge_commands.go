package fencing

import (
	"slices"
	"strings"

	"github.com/tenure/tenure/api/v1alpha1"
)

// judge is for the moment at which a command is sent. The term is nil for a Job.
func (c *command) judge(from *term, to v1alpha1.Outlet) {
	if from != nil && !from.valid() {
		c.Fail(OneController, "a controller whose term is over switches %s", c.name)
	}
	record, node := c.api.record(c.record.UID), c.node()
	if why := c.unwanted(record); node == nil || node.UID != c.record.Spec.NodeUID {
		c.Fail(SameNode, "%s switches a Node that was deleted or replaced", c.record.Name)
	} else if why != "" {
		c.Fail(LastLook, "%s of %s is switched %s, though %s", to.Device, c.name, c.power, why)
	}
	if c.power == v1alpha1.PowerOff && to.Device == bmc {
		c.offCommands++
		c.wiringHidden = c.wiringHidden || c.state != running
	}
}

// unwanted says why the command must not be sent, if so.
func (c *command) unwanted(record *v1alpha1.NodeFence) string {
	switch {
	case record == nil || !isOpen(record) || record.Status.Attempts[c.attempt].Result != "":
		return "its attempt is over"
	case c.power == v1alpha1.PowerOn || c.node() == nil:
		return ""
	case c.node().Status.NodeInfo.BootID != record.Spec.BootID:
		return "the node has rebooted"
	case c.api.paused || c.optedOut() || c.claimed():
		return "fencing is paused, or the node has opted out or is claimed"
	case record.Status.Release != nil:
		return ""
	case record.DeletionTimestamp != nil:
		return "the record was deleted"
	case record.Spec.Trigger == v1alpha1.TriggerSilence && c.beats != c.beatsAtDecision:
		return "the node has been heard again"
	}
	return ""
}

// judgeEffect is for the moment at which a command takes effect.
func (s *socket) judgeEffect(c *command) {
	attempts := c.record.Status.Attempts[c.attempt:]
	restored := slices.ContainsFunc(attempts, func(a v1alpha1.Attempt) bool { return a.Action == v1alpha1.PowerOn })
	// Nothing can tell a lone command's effect from a power loss at the same moment, which is a stated limit.
	misled := c.masked && c.offCommands == 1 && attempts[0].Result == v1alpha1.AttemptConfirmed
	if c.power == v1alpha1.PowerOff && (!isOpen(c.record) || restored) && !misled {
		s.Fail(NoLateCommand, "attempt %d of %s switched %s off when the record was %s",
			c.attempt, c.record.Name, s.device, c.record.Status.Phase)
	}
}

func (m *machine) noteReadOn(outlet v1alpha1.Outlet) {
	if _, known := m.firstReadOn[outlet]; !known {
		m.firstReadOn[outlet] = m.Now
	}
}

// judgeTrust requires that the outlet has read on under its present configuration, and that the node was heard since.
func (m *machine) judgeTrust(outlet v1alpha1.Outlet) {
	if at, known := m.firstReadOn[outlet]; !known || m.deliveredAt < at {
		m.Fail(TrustedOutlet, "%s is cut at %s, which has not read on while the node was alive", m.name, outlet.Device)
	}
}

// awaitsVerdictOnItsBMC reports whether the machine's open record has sent an off command to a BMC.
func (m *machine) awaitsVerdictOnItsBMC() bool {
	return slices.ContainsFunc(m.incidents, func(i *incident) bool {
		return i.machine == m && i.offCommands > 0 && isOpen(i.record)
	})
}

// judgeWrongOutlet allows a wrong outlet only a fence that was asked for, and only until one has been found out.
func (i *incident) judgeWrongOutlet(record *v1alpha1.NodeFence, fed *machine) {
	foundOut := slices.ContainsFunc(i.incidents, func(other *incident) bool {
		return other != i && other.cutAnother && hasStep(other.record, "Halted")
	})
	// A record that ends without having restored the power tells a person to do so. Until then, that machine is dead.
	leftToAPerson := slices.ContainsFunc(i.incidents, func(other *incident) bool {
		cut := other.cutAnother || other.cutItsOwn && other.machine == i.machine
		return cut && !isOpen(other.record) && strings.Contains(other.record.Status.Message, "by hand")
	})
	unasked := record.Spec.Trigger == v1alpha1.TriggerSilence
	// A test is how a person tries another outlet of such a device, and knowingly takes that risk.
	if foundOut && !isTest(record) || unasked && !i.wiringHidden && !leftToAPerson {
		i.Fail(WrongOutlet, "the fence of %s goes on to switch %s off", i.name, fed.name)
	}
}
