package supervise

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

type child struct {
	pid, group int
	zombie     bool
}

// signalGroup spares this process's own group. To the kernel, group 1 would mean every process.
func (c child) signalGroup(signal syscall.Signal) {
	if c.group > 1 && c.group != syscall.Getpgrp() {
		_ = syscall.Kill(-c.group, signal)
	}
}

// children lists this process's own. Their ids cannot be reused until it reaps them.
func children() []child {
	processes, _ := procfs.AllProcs() // New has seen that /proc is there.
	var found []child
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() {
			found = append(found, child{pid: stat.PID, group: stat.PGRP, zombie: stat.State == "Z"})
		}
	}
	return found
}

// killChildren kills one generation, with its process groups. The next is then adopted.
func killChildren() {
	for _, child := range children() {
		_ = syscall.Kill(child.pid, syscall.SIGKILL)
		child.signalGroup(syscall.SIGKILL)
	}
}

// killDescendants returns when there are none.
func killDescendants() {
	for {
		killChildren()
		if _, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); errors.Is(err, syscall.ECHILD) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// reapOrphans collects the zombies that nobody else has collected within a second. Reaping at once
// would steal the exit of a kubeconfig's credential plugin from the code that waits for it.
func reapOrphans() (stop func()) {
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer signal.Stop(childExited)
		for {
			select {
			case <-ctx.Done():
				return
			case <-childExited:
			}
			found := children()
			time.Sleep(time.Second)
			for _, child := range found {
				if child.zombie {
					_, _ = syscall.Wait4(child.pid, nil, syscall.WNOHANG, nil)
				}
			}
		}
	}()
	return stop
}
