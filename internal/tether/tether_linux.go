package tether

import (
	"errors"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/clock"
)

// Child has the kernel kill the process when the thread that starts it ends. Lock that thread.
func Child(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// Group has the kernel kill a process group when this process dies, or when fire is called. The
// parent-death signal reaches only the program itself, but a pipe can signal a whole group: when one
// end closes, the kernel sends the chosen signal to the owner of the other. A dying process closes
// its files in no promised order, so both ends are set.
func Group(group int) (fire func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	// The kernel holds the group itself and not its number, so firing after it has gone is harmless.
	fire = func() {
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}
	for _, end := range ends {
		_, ownerErr := unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		_, signalErr := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, asyncErr := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		err = errors.Join(err, ownerErr, signalErr, asyncErr)
	}
	// Sandboxes that emulate Linux may lack this. There only the parent-death signal is left.
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		fire()
		return nil, err
	}
	return fire, nil
}

// Deadline has the kernel kill this process at the instant, even if it is stopped or frozen then. PID 1 is immune.
func Deadline(at clock.Instant) error {
	// This is struct sigevent, whose zero way of notifying is a signal.
	event := struct {
		_      uintptr
		signal int32
		_      [60]byte
	}{signal: int32(unix.SIGKILL)}
	var timer int32
	//nolint:gosec // x/sys has no wrapper for POSIX timers.
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno == 0 {
		expiry := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at))}
		//nolint:gosec // As above.
		_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&expiry)), 0, 0, 0)
	}
	if errno != 0 {
		return errno
	}
	return nil
}
