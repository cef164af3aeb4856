//go:build !linux && !darwin

package clock

import "time"

var origin = time.Now().Add(-time.Second)

// Now reads the clock. Here it counts a suspend only if Go's monotonic clock does.
func Now() Instant { return Instant(time.Since(origin)) }
