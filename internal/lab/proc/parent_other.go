//go:build !linux

package proc

import "syscall"

// Only Linux can do this. Elsewhere, a lab that is killed outright leaves its processes behind.
func dieWithParent(*syscall.SysProcAttr) {}
