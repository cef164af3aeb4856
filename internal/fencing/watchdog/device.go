package watchdog

import (
	"fmt"
	"slices"
	"time"
)

const (
	// Timeout is what a feeder sets its device to. The driver may choose another.
	Timeout                         = 5 * time.Second
	shortestTimeout, longestTimeout = 3 * time.Second, time.Minute

	// SoftwareIdentity is the identity of the kernel's softdog.
	SoftwareIdentity = "Software Watchdog"
)

// resetAtFirstExpiry are the drivers that are known to do so. Some Intel chipsets reset only at the second.
var resetAtFirstExpiry = []string{SoftwareIdentity, "i6300ESB timer"}

// Device is what is known of a watchdog device.
type Device struct {
	// Identity is the name that its driver gives it.
	Identity string
	// Timeout is as it was read back. It is set only for a device that is open.
	Timeout time.Duration
	// Running says that it counts down, and that this feeder has not opened it.
	Running bool
	// Problem says why it cannot be used, and what to do about that.
	Problem string
}

// HeldByAnother is the problem of a device that another program has open.
const HeldByAnother = "another program holds the watchdog device; if that is systemd, set RuntimeWatchdogSec=0 in " +
	"system.conf, and otherwise stop the program or give the feeder another device"

func (d Device) timeoutProblem() string {
	if d.Timeout < shortestTimeout || d.Timeout > longestTimeout {
		return fmt.Sprintf("the watchdog's driver has chosen a timeout of %v, and it must be from %v to %v; "+
			"use another device", d.Timeout, shortestTimeout, longestTimeout)
	}
	return ""
}

// resetsWithin is the longest time from a feed to the reset.
func (d Device) resetsWithin() time.Duration {
	if slices.Contains(resetAtFirstExpiry, d.Identity) {
		return d.Timeout
	}
	return 2 * d.Timeout
}

// stopsWithin is the longest that the machine can run on after it has asked for its last permit. The device can be fed
// twice after the permit has ended: by a feeder that stalled just before a feed, and by the kernel when that feeder is
// killed. Each of those can come just before the reset.
func (d Device) stopsWithin() time.Duration { return PermitLasts + 3*d.resetsWithin() }

// withDrift returns how long one clock must count to be sure that another has counted this long.
func withDrift(d time.Duration) time.Duration { return d + d/10 }

// lessDrift returns how long one clock has surely counted while another counted this long.
func lessDrift(d time.Duration) time.Duration { return d / 11 * 10 }
