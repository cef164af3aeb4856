package lab

import (
	"net"
	"syscall"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
)

// The claim is the kernel's, so a lab in another process gets the same answer.
func TestAPortIsGivenOutOnce(t *testing.T) {
	expect.ErrorIs(t, claimPort(expect.Must(FreePort())(t)), syscall.EADDRINUSE)
}

func TestAPortThatAProgramListensOnIsNotGivenOut(t *testing.T) {
	listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	expect.Check(t, err)
	if err := claimPort(port); err == nil {
		t.Errorf("port %s was given out", port)
	}
}
