package lan

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"

	"github.com/tenure/tenure/internal/fencing/witness"
)

// InMemory returns a LAN whose packets never reach the kernel. Those of 1,000 witnesses would keep a whole core busy there.
func InMemory() LAN { return &memory{} }

type memory struct {
	// hosts has each mailbox by the last two bytes of its IP address. A map would cost a twentieth of the lab's time.
	hosts [1 << 16]atomic.Pointer[mailbox]
	count atomic.Uint32
}

func (m *memory) slotOf(ip netip.Addr) *atomic.Pointer[mailbox] {
	bytes := ip.As16()
	return &m.hosts[binary.BigEndian.Uint16(bytes[14:])]
}

func (m *memory) Add(context.Context) (*Host, error) {
	const first = 198<<24 | 18<<16
	ip := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, first+m.count.Add(1))))
	box := &mailbox{lan: m}
	box.faults.Store(&Faults{})
	m.slotOf(ip).Store(box)
	return &Host{
		Witness: netip.AddrPortFrom(ip, witness.DefaultPort), Kubelet: netip.AddrPortFrom(ip, kubeletPort), link: box,
	}, nil
}

// reach returns the host at the address, unless its faults drop the packet.
func (m *memory) reach(address netip.AddrPort) *mailbox {
	host := m.slotOf(address.Addr()).Load()
	if host != nil && !host.faults.Load().drops(address.Port() == kubeletPort) {
		return host
	}
	return nil
}

// mailbox is a host in memory.
type mailbox struct {
	lan    *memory
	faults atomic.Pointer[Faults]
	open   atomic.Pointer[queue]
}

func (b *mailbox) listen(netip.AddrPort) (witness.Socket, error) {
	const buffered = 256
	q := &queue{lan: b.lan, packets: make(chan []byte, buffered)}
	b.open.Store(q)
	return q, nil
}

func (b *mailbox) dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	if b.lan.reach(address) == nil {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return nil, syscall.ECONNREFUSED
}

func (b *mailbox) apply(_ context.Context, faults Faults) error {
	b.faults.Store(&faults)
	return nil
}

// queue is a socket in memory.
type queue struct {
	lan     *memory
	packets chan []byte
	closed  atomic.Bool
}

func (q *queue) Read(into []byte) (int, error) {
	if packet := <-q.packets; !q.closed.Load() {
		return copy(into, packet), nil
	}
	q.deliver(nil) // The next Read must fail too.
	return 0, net.ErrClosed
}

// deliver drops the packet if the queue is full.
func (q *queue) deliver(packet []byte) {
	select {
	case q.packets <- packet:
	default:
	}
}

func (q *queue) WriteToUDPAddrPort(packet []byte, to netip.AddrPort) (int, error) {
	if host := q.lan.reach(to); host != nil && host.open.Load() != nil {
		host.open.Load().deliver(packet)
	}
	return len(packet), nil
}

func (q *queue) Close() error {
	q.closed.Store(true)
	q.deliver(nil) // This wakes the reader.
	return nil
}
