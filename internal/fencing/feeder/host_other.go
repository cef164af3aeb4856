//go:build !linux

package feeder

import "errors"

// Host exists only on Linux.
type Host struct {
	Machine
	Boot string
}

// ClaimHost always fails.
func ClaimHost(string) (*Host, error) { return nil, errors.New("a watchdog can be fed only on Linux") }
