package feeder

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// inspect describes a device from /sys alone, because to open a watchdog is to start it.
func inspect(sys fs.FS, devicePath string) (device watchdog.Device) {
	name := path.Base(devicePath)
	if name == "watchdog" {
		name = "watchdog0" // The kernel has both names for the first device.
	}
	read := func(file string) string {
		text, _ := fs.ReadFile(sys, file) // A file that is missing reads as empty.
		return strings.TrimSpace(string(text))
	}
	folder := "class/watchdog/" + name + "/"
	device.Identity, device.Running = read(folder+"identity"), read(folder+"state") == "active"
	switch {
	case read(folder+"dev") == "":
		device.Problem = fmt.Sprintf("the node has no watchdog device %s; enable the watchdog in the firmware or the "+
			"hypervisor, and load its driver", devicePath)
	case read(folder+"nowayout") == "":
		device.Problem = "its kernel does not describe the watchdog in /sys, so Tenure cannot tell whether the device " +
			"could be disarmed again; use a kernel with CONFIG_WATCHDOG_SYSFS"
	case read(folder+"nowayout") != "0":
		device.Problem = "its watchdog can never be disarmed, so every upgrade would reset the node; " +
			"load the driver with nowayout=0"
	}
	return device
}

var softdogLoaded = regexp.MustCompile(`softdog: initialized\. soft_noboot=(-?\d+)`)

// softdogProblem goes by the kernel's log, which is the only place that shows the module's options. The log may have
// dropped that line, and the answer is then not known.
func softdogProblem(kernelLog []byte) (problem string, known bool) {
	loads := softdogLoaded.FindAllSubmatch(kernelLog, -1)
	if len(loads) > 0 && string(loads[len(loads)-1][1]) != "0" {
		problem = "its softdog was loaded with soft_noboot, and so resets nothing; load it without that option"
	}
	return problem, len(loads) > 0
}
