package witness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/fencing/peers"
)

// probeTimeout ends a probe just before the kernel would repeat its first packet. The next ping brings a new probe.
const probeTimeout = 900 * time.Millisecond

// Network opens a witness's sockets.
type Network interface {
	ListenUDP(netip.AddrPort) (Socket, error)
	DialTCP(context.Context, netip.AddrPort) (net.Conn, error)
}

// Socket is the part of a [net.UDPConn] that a witness uses.
type Socket interface {
	Read([]byte) (int, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	Close() error
}

type hostNetwork struct{}

func (hostNetwork) ListenUDP(address netip.AddrPort) (Socket, error) {
	return net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
}

func (hostNetwork) DialTCP(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address.String())
}

// listen opens the UDP socket, unless peers are turned off.
func (s *shell) listen(ctx context.Context, restConfig *rest.Config) (err error) {
	ip, port := s.PeerAddress.Addr(), s.PeerAddress.Port()
	if port == 0 {
		return nil
	}
	if !ip.IsValid() || ip.IsUnspecified() {
		if ip, err = addressTowards(ctx, restConfig); err != nil {
			return fmt.Errorf("cannot find this host's own address: %w; give it with --peer-bind-address", err)
		}
	}
	s.PeerAddress = netip.AddrPortFrom(ip, port)
	socket, err := s.Network.ListenUDP(s.PeerAddress)
	if err != nil {
		return fmt.Errorf("%w; give --peer-bind-address a free port on an address of this host", err)
	}
	s.socket = socket
	return nil
}

// addressTowards returns the address from which this host reaches the API server.
func addressTowards(ctx context.Context, restConfig *rest.Config) (netip.Addr, error) {
	server, _, err := rest.DefaultServerUrlFor(restConfig)
	if err != nil {
		return netip.Addr{}, err
	}
	// Connecting a UDP socket only chooses a route. The timeout keeps a slow name server from holding up the heartbeats.
	dialer := net.Dialer{Timeout: 2 * time.Second}
	socket, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")))
	if err != nil {
		return netip.Addr{}, err
	}
	defer socket.Close()
	return socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().WithZone(""), nil
}

// receive returns when the socket is closed. It keeps one packet at a time, so a flood fills only the kernel's buffer.
func (s *shell) receive() {
	datagram := make([]byte, peers.PacketSize+1) // The extra byte shows that a datagram was too long.
	for {
		size, err := s.socket.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if packet, parseErr := peers.ParsePacket(datagram[:max(size, 0)]); err == nil && parseErr == nil {
			s.step(peers.Received{Packet: packet})
		}
	}
}

// probe counts a refusal as an answer, since it is the node's kernel that refuses.
func (s *shell) probe(ctx context.Context, address netip.AddrPort) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := s.Network.DialTCP(ctx, address)
	if err == nil {
		_ = conn.Close() // Nothing was written.
	}
	if err == nil || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) {
		s.step(peers.KubeletAnswered{Address: address})
	}
}
