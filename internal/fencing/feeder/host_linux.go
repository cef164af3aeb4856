package feeder

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// Host is the machine that this process runs on.
type Host struct {
	// Boot is its boot ID, which is also what the kubelet reports.
	Boot string

	path string
	// claim is never closed. It ends with the process.
	claim net.Listener
	// device is a bare descriptor, since the garbage collector would close an [os.File].
	device int
	// softdogProblem outlasts the line in the kernel's log that showed it.
	softdogProblem string
}

// ClaimHost fails if another feeder runs in this network namespace. A feeder's acknowledgement of a mark speaks for its
// whole node, so a node must have only one.
func ClaimHost(devicePath string) (*Host, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil, fmt.Errorf("cannot read the boot ID: %w", err)
	}
	claim, err := net.Listen("unix", "@tenure-watchdog") //nolint:noctx // It does not block.
	if err != nil {
		return nil, fmt.Errorf("another feeder seems to run on this node, and must end first: %w", err)
	}
	// These keep a shortage of memory from stalling or killing the feeder. It works without them, and they need root.
	_ = unix.Mlockall(unix.MCL_CURRENT | unix.MCL_FUTURE | unix.MCL_ONFAULT)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0)
	return &Host{Boot: strings.TrimSpace(string(boot)), path: devicePath, claim: claim, device: -1}, nil
}

// Inspect implements [Machine].
func (h *Host) Inspect() watchdog.Device {
	device := inspect(os.DirFS("/sys"), h.path)
	if device.Identity == watchdog.SoftwareIdentity {
		if problem, known := softdogProblem(readKernelLog()); known {
			h.softdogProblem = problem
		}
		device.Problem = cmp.Or(device.Problem, h.softdogProblem)
	}
	return device
}

// readKernelLog returns nothing to a process that may not read it.
func readKernelLog() []byte {
	size, _ := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	log := make([]byte, max(size, 0))
	size, _ = unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	return log[:max(size, 0)]
}

// Open implements [Machine].
func (h *Host) Open() (device watchdog.Device) {
	if device = h.Inspect(); device.Problem != "" {
		return device
	}
	var err error
	if h.device, err = unix.Open(h.path, unix.O_WRONLY|unix.O_CLOEXEC, 0); errors.Is(err, unix.EBUSY) {
		return watchdog.Device{Problem: watchdog.HeldByAnother}
	} else if err != nil {
		return watchdog.Device{Problem: fmt.Sprintf(
			"%s cannot be opened: %v; the feeder must be privileged, and have the host's /dev", h.path, err)}
	}
	// A driver that refuses this keeps its own timeout, which is read back all the same.
	_ = unix.IoctlSetPointerInt(h.device, unix.WDIOC_SETTIMEOUT, int(watchdog.Timeout/time.Second))
	seconds, timeoutErr := unix.IoctlGetUint32(h.device, unix.WDIOC_GETTIMEOUT)
	device.Timeout, device.Running = time.Duration(seconds)*time.Second, false
	switch info, err := unix.IoctlGetWatchdogInfo(h.device); {
	case err != nil || timeoutErr != nil:
		device.Problem = "its watchdog's driver does not give its timeout; use another device"
	case info.Options&unix.WDIOF_MAGICCLOSE == 0:
		device.Problem = "its watchdog's driver stops when the feeder crashes, and so proves nothing; use another device"
	default:
		return device
	}
	_ = h.Disarm() // The problem is reported in any case.
	return device
}

// Feed implements [Machine].
func (h *Host) Feed() error {
	_, err := unix.Write(h.device, []byte{0})
	return err
}

// Disarm implements [Machine]. The kernel stops the device if the last thing written before the close was a V.
func (h *Host) Disarm() error {
	device := h.device
	h.device = -1
	_, err := unix.Write(device, []byte("V"))
	return errors.Join(err, unix.Close(device))
}

// Reset implements [Machine]. In a container, the system call reboot would end only that container.
func (h *Host) Reset() error {
	if h.device < 0 {
		return errors.New("this feeder holds no watchdog")
	}
	return os.WriteFile("/proc/sysrq-trigger", []byte("b"), 0)
}
