// Package lan is the network between the lab's simulated machines. It really drops packets, so a witness
// meets silence and timeouts as it would on a wire.
//
// There are three kinds: [Namespaces], [Loopback] and [InMemory]. None changes the network of the machine that the lab runs on.
package lan

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/fencing/witness"
)

// Faults say what happens to a host's packets.
type Faults struct {
	// Unplugged drops everything, in both directions.
	Unplugged bool
	// BlocksUDP and BlocksKubelet drop what arrives for the witness's port, and for the kubelet's.
	BlocksUDP, BlocksKubelet bool
	// Loss is the percentage of the other packets for the host that is dropped.
	Loss int
}

// drops decides the fate of one packet for the kubelet's port, or for the witness's.
func (f Faults) drops(forKubelet bool) bool {
	return f.Unplugged || f.BlocksKubelet && forKubelet || f.BlocksUDP && !forKubelet || rand.IntN(100) < f.Loss
}

// LAN is safe for concurrent use.
type LAN interface {
	// Add returns a new host, which has no faults.
	Add(ctx context.Context) (*Host, error)
}

// link is a host's connection to one kind of LAN.
type link interface {
	listen(netip.AddrPort) (witness.Socket, error)
	dial(context.Context, netip.AddrPort) (net.Conn, error)
	apply(context.Context, Faults) error
}

// Host is one machine's end of the network, and a [witness.Network]. It is safe for concurrent use.
type Host struct {
	// Witness and Kubelet have the same IP address.
	Witness, Kubelet netip.AddrPort

	link link
	// neighbours has the LAN's hosts by IP address, if its faults take time to come into force. Without it, a host that
	// is being unplugged would stop sending and still answer probes, which is how a hang looks.
	neighbours *sync.Map
	// running is locked while the host's witness is paused.
	running   sync.RWMutex
	unplugged atomic.Bool

	mu     sync.Mutex
	faults Faults
}

// Change returns once the new faults are in force.
func (h *Host) Change(ctx context.Context, change func(*Faults)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.faults
	if change(&h.faults); h.faults == before {
		return nil
	}
	h.unplugged.Store(h.faults.Unplugged)
	return h.link.apply(ctx, h.faults)
}

// Pause stops the host's witness at its next packet, until resume is called. The witness sends with its lock held, so it
// decides nothing meanwhile. The host's kernel goes on answering.
func (h *Host) Pause() (resume func()) {
	h.running.Lock()
	return h.running.Unlock
}

// AwaitResume returns once the host's witness is not paused.
func (h *Host) AwaitResume() {
	h.running.RLock()
	h.running.RUnlock() //nolint:staticcheck // To get the lock is all that matters.
}

// ListenUDP implements [witness.Network]. It waits up to a minute for an address that is in use. Every child process
// holds a copy of each socket between its fork and its exec, so the socket of the host's last witness can outlive Close.
func (h *Host) ListenUDP(address netip.AddrPort) (witness.Socket, error) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		conn, err := h.link.listen(address)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return socket{conn, h}, err
		}
	}
}

// DialTCP implements [witness.Network].
func (h *Host) DialTCP(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if h.unplugged.Load() || h.findsUnplugged(address.Addr()) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return h.link.dial(ctx, address)
}

func (h *Host) findsUnplugged(ip netip.Addr) bool {
	if h.neighbours == nil {
		return false
	}
	neighbour, known := h.neighbours.Load(ip)
	return known && neighbour.(*Host).unplugged.Load()
}

type socket struct {
	witness.Socket
	host *Host
}

func (s socket) WriteToUDPAddrPort(packet []byte, to netip.AddrPort) (int, error) {
	if s.host.AwaitResume(); s.host.unplugged.Load() {
		return len(packet), nil
	}
	return s.Socket.WriteToUDPAddrPort(packet, to)
}
