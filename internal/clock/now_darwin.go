package clock

import "golang.org/x/sys/unix"

// On macOS this is the clock that counts sleep.
const clockID = unix.CLOCK_MONOTONIC
