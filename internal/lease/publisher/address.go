package publisher

import (
	"fmt"
	"net"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// defaultRouted has addresses that are reserved for documentation, and so take the default route.
var defaultRouted = map[corev1.IPFamily]netip.Addr{
	corev1.IPv4Protocol: netip.MustParseAddr("192.0.2.1"), corev1.IPv6Protocol: netip.MustParseAddr("2001:db8::1"),
}

// ownAddress returns the address from which this process would reach the Service, which in a pod is the pod's.
func ownAddress(service *corev1.Service) (netip.Addr, error) {
	// A headless Service has no address. Under IPVS a node has each Service's address itself, which a pod with
	// hostNetwork must not take for its own.
	if target, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		if source, err := sourceFor(target); source != target {
			return source, err
		}
	}
	return sourceFor(defaultRouted[service.Spec.IPFamilies[0]])
}

func sourceFor(target netip.Addr) (netip.Addr, error) {
	// Connecting a UDP socket only chooses a route. Nothing is sent.
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(target, 9)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf(
			"cannot find this replica's own address: %w; give it with --service-address, or Config.ServiceAddress", err,
		)
	}
	defer socket.Close()
	return socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().WithZone(""), nil
}
