package lan

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/fencing/witness"
)

// loopbackPort is one that no real witness or kubelet on this machine would have.
const loopbackPort = 14711

// Loopback returns a LAN that needs no rights. Each host is a loopback address, with a filter on its UDP socket.
func Loopback() LAN { return &loopback{} }

type loopback struct {
	// hosts has each *filtered by its IP address.
	hosts sync.Map
}

func (l *loopback) Add(ctx context.Context) (*Host, error) {
	// A random address keeps labs that run side by side apart.
	ip := netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](254), rand.N[byte](255), 1 + rand.N[byte](254)})
	link := &filtered{lan: l}
	if _, taken := l.hosts.LoadOrStore(ip, link); taken {
		return l.Add(ctx)
	}
	// Nothing listens on the kubelet's port, so the kernel refuses each probe, which is an answer too.
	address := netip.AddrPortFrom(ip, loopbackPort)
	return &Host{Witness: address, Kubelet: address, link: link}, nil
}

// filtered is a host whose UDP socket drops what its faults say.
type filtered struct {
	lan *loopback

	mu      sync.Mutex
	witness *net.UDPConn
	faults  Faults
}

func (f *filtered) listen(address netip.AddrPort) (_ witness.Socket, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.witness, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address)); err != nil {
		return nil, err
	}
	return f.witness, f.filter()
}

// dial holds back a probe that the other host would drop, since it takes root to silence a TCP port.
func (f *filtered) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if to, known := f.lan.hosts.Load(address.Addr()); !known || to.(*filtered).dropsProbe() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address.String())
}

func (f *filtered) dropsProbe() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.faults.drops(true)
}

func (f *filtered) apply(_ context.Context, faults Faults) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.faults = faults; f.witness != nil {
		if err := f.filter(); !errors.Is(err, net.ErrClosed) {
			return err
		}
	}
	return nil
}

// filter gives the socket a classic BPF program, by which the kernel drops packets. The mutex must be held.
func (f *filtered) filter() error {
	const loadRandom = 1<<32 - 0x1000 + 56                   // SKF_AD_OFF + SKF_AD_RANDOM
	lostUpTo := uint32(math.MaxUint32 / 100 * f.faults.Loss) //nolint:gosec // It is a percentage.
	if f.faults.Unplugged || f.faults.BlocksUDP {
		lostUpTo = math.MaxUint32
	}
	program := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: loadRandom},
		{Code: unix.BPF_JMP | unix.BPF_JGT | unix.BPF_K, K: lostUpTo, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint32},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	}
	raw, err := f.witness.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		//nolint:gosec // Both numbers are small.
		err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
			&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	})
	return errors.Join(controlErr, err)
}
