package supervise

import (
	"errors"

	"golang.org/x/sys/unix"
)

// killGroupWhenThisProcessDies covers the supervisor and the keeper being killed together. The
// parent-death signal reaches only the program itself, but a pipe can signal a whole group: when one
// end closes, the kernel sends the chosen signal to the owner of the other. A dying process closes
// its files in no promised order, so both ends are set.
func killGroupWhenThisProcessDies(group int) (disarm func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	// The kernel holds the group itself and not its number, so firing after it has gone is harmless.
	disarm = func() {
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}
	for _, end := range ends {
		_, ownerErr := unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		_, signalErr := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, asyncErr := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		err = errors.Join(err, ownerErr, signalErr, asyncErr)
	}
	// Sandboxes that emulate Linux may lack this. There the keeper and the supervisor still cover each other.
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		disarm()
		return nil, err
	}
	return disarm, nil
}
