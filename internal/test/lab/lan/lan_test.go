package lan_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/labtest"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// A network that dropped nothing would let every test of packet loss pass.
func TestFaultsDropPackets(t *testing.T) {
	labtest.SkipIfShort(t)
	networks := map[string]lan.LAN{"loopback": lan.Loopback(), "memory": lan.InMemory()}
	if os.Geteuid() == 0 {
		bridge := expect.Must(lan.Namespaces(t.Context()))(t)
		networks["namespaces"] = bridge
		t.Cleanup(bridge.Close)
	}
	for name, network := range networks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := expect.Must(network.Add(t.Context()))(t), expect.Must(network.Add(t.Context()))(t)
			// The hosts of a namespace must have found each other's hardware addresses before any wait is meant to run out.
			datagrams(t, from, to, false)
			for faults, want := range map[lan.Faults][2]string{
				{}: {"all", "answered"}, {Unplugged: true}: {"none", "silent"}, {BlocksUDP: true}: {"none", "answered"},
				{BlocksKubelet: true}: {"all", "silent"}, {Loss: 50, BlocksKubelet: true}: {"some", "silent"},
			} {
				expect.Check(t, to.Change(t.Context(), func(f *lan.Faults) { *f = faults }))
				got := [2]string{datagrams(t, from, to, want[0] != "all"), probe(t, from, to, want[1] == "silent")}
				expect.Equal(t, "the datagrams and the probe", got, want)
			}
		})
	}
}

func TestAWitnessRestartsWhileProcessesAreStarted(t *testing.T) {
	host := expect.Must(lan.Loopback().Add(t.Context()))(t)
	ended := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 200 && err == nil; i++ {
			err = exec.CommandContext(t.Context(), "true").Run()
		}
		ended <- err
	}()
	for len(ended) == 0 {
		expect.Check(t, expect.Must(host.ListenUDP(host.Witness))(t).Close())
	}
	expect.Check(t, <-ended)
}

// patience is short only where the wait is meant to run out.
func patience(runsOut bool) time.Duration {
	if runsOut {
		return 2 * time.Second
	}
	return time.Minute
}

func datagrams(t *testing.T, from, to *lan.Host, someAreLost bool) string {
	const sent = 60
	sender, receiver := expect.Must(from.ListenUDP(from.Witness))(t), expect.Must(to.ListenUDP(to.Witness))(t)
	defer sender.Close()
	closeOnce := sync.OnceFunc(func() { _ = receiver.Close() })
	defer closeOnce()
	defer time.AfterFunc(patience(someAreLost), closeOnce).Stop()
	for range sent {
		expect.Must(sender.WriteToUDPAddrPort([]byte("ping"), to.Witness))(t)
	}
	for received := range sent {
		if _, err := receiver.Read(make([]byte, 8)); err != nil {
			return map[bool]string{true: "none", false: "some"}[received == 0]
		}
	}
	return "all"
}

func probe(t *testing.T, from, to *lan.Host, isLost bool) string {
	ctx, cancel := context.WithTimeout(t.Context(), patience(isLost))
	defer cancel()
	conn, err := from.DialTCP(ctx, to.Kubelet)
	if err == nil {
		expect.Check(t, conn.Close())
	} else if !errors.Is(err, syscall.ECONNREFUSED) {
		return "silent"
	}
	return "answered"
}
