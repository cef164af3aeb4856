package lan

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tenure/tenure/internal/fencing/witness"
)

const (
	threadsNamespace = "/proc/thread-self/ns/net"
	kubeletPort      = 10250
	// mostHosts keeps their neighbours within the kernel's table, which all namespaces share.
	mostHosts = 150
)

// Namespaces returns a LAN in which each host is a network namespace on a bridge, with nftables for its faults. It needs
// root, ip and nft. The namespaces have no names, so they end with this process.
func Namespaces(ctx context.Context) (*Bridge, error) {
	ns, err := newNamespace()
	if err != nil {
		return nil, err
	}
	b := &Bridge{namespace: ns}
	err = errors.Join(ns.ip(ctx, "link add name lan up type bridge"), ns.apply(ctx, Faults{}))
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Bridge is a LAN of network namespaces.
type Bridge struct {
	namespace
	mu    sync.Mutex
	hosts []namespace
	byIP  sync.Map
}

// Add implements [LAN].
func (b *Bridge) Add(ctx context.Context) (*Host, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.hosts) == mostHosts {
		return nil, fmt.Errorf("a LAN of namespaces has at most %d hosts: use one on loopback", mostHosts)
	}
	host, err := newNamespace()
	if err != nil {
		return nil, err
	}
	b.hosts = append(b.hosts, host)
	ip := netip.AddrFrom4([4]byte{198, 18, 0, byte(len(b.hosts))}) //nolint:gosec // It is at most mostHosts.
	if err := b.ip(ctx, fmt.Sprintf("link add name port%d master lan up type veth peer name eth0 netns /proc/%d/fd/%d",
		len(b.hosts), os.Getpid(), host.file.Fd())); err != nil {
		return nil, err
	}
	// Nothing listens on the kubelet's port, so the kernel refuses each probe, which is an answer too.
	added := &Host{
		Witness: netip.AddrPortFrom(ip, witness.DefaultPort), Kubelet: netip.AddrPortFrom(ip, kubeletPort), link: host,
		neighbours: &b.byIP,
	}
	b.byIP.Store(ip, added)
	return added, host.ip(ctx, fmt.Sprintf("address add %v/24 dev eth0\nlink set eth0 up", ip))
}

// Close ends every host.
func (b *Bridge) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ns := range append(b.hosts, b.namespace) {
		_ = ns.file.Close()
	}
}

type namespace struct{ file *os.File }

func newNamespace() (ns namespace, err error) {
	err = onThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		ns.file, err = os.Open(threadsNamespace)
		return err
	})
	return ns, err
}

// inside calls do in the namespace. The sockets and processes that it makes stay there.
func (ns namespace) inside(do func() error) error {
	return onThread(func() error { return enter(ns.file) }, do)
}

func enter(namespace *os.File) error {
	return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
}

// onThread calls do after move has put this thread in another namespace, and then brings the thread back.
func onThread(move, do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadsNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := move(); err != nil {
		return fmt.Errorf("cannot enter a network namespace: %w", err)
	}
	defer func() {
		if err := enter(home); err != nil {
			panic(err) // Any goroutine could be next on this thread.
		}
	}()
	return do()
}

func (ns namespace) run(ctx context.Context, input string, command ...string) error {
	return ns.inside(func() error {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Stdin = strings.NewReader(input)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", command[0], err, output)
		}
		return nil
	})
}

func (ns namespace) ip(ctx context.Context, commands string) error {
	return ns.run(ctx, commands, "ip", "-batch", "-")
}

func (ns namespace) listen(address netip.AddrPort) (conn witness.Socket, err error) {
	err = ns.inside(func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
		return err
	})
	return conn, err
}

func (ns namespace) dial(ctx context.Context, address netip.AddrPort) (conn net.Conn, err error) {
	err = ns.inside(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address.String())
		return err
	})
	return conn, err
}

func (ns namespace) apply(ctx context.Context, faults Faults) error {
	rules := []string{fmt.Sprintf("numgen random mod 100 < %d drop", faults.Loss)}
	for rule, wanted := range map[string]bool{
		"drop":                  faults.Unplugged,
		"meta l4proto udp drop": faults.BlocksUDP,
		fmt.Sprintf("tcp dport %d drop", kubeletPort): faults.BlocksKubelet,
	} {
		if wanted {
			rules = append(rules, rule)
		}
	}
	return ns.run(
		ctx,
		fmt.Sprintf("flush ruleset\ntable ip lab { chain input { type filter hook input priority 0; %s; }; }",
			strings.Join(rules, "; ")),
		"nft",
		"-f",
		"-",
	)
}
