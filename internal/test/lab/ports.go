package lab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// portClaims keeps each claim's socket from the garbage collector, which would close it.
var portClaims sync.Map

// FreePort returns an unused port that no lab on this machine gives out again while this process lives. It picks from
// below the range that the kernel gives to outgoing connections, so that the port stays free until it is bound, and
// across a restart.
func FreePort() (string, error) {
	var err error
	for range 100 {
		port := strconv.Itoa(15000 + rand.IntN(15000))
		if err = claimPort(port); err == nil {
			return port, nil
		}
	}
	return "", fmt.Errorf("found no free port on loopback: %w", err)
}

// claimPort never binds the port itself. A child process that was forked at that moment would keep it bound until its exec.
func claimPort(port string) error {
	claim, err := net.Listen("unix", "@tenure-lab-port-"+port)
	if err != nil {
		return err
	}
	portClaims.Store(port, claim)
	conn, err := net.DialTimeout("tcp", "127.0.0.1:"+port, time.Minute)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("another program listens on port %s", port), conn.Close())
}
