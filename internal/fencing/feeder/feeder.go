// Package feeder holds a node's watchdog device, and feeds it for as long as the node has a permit.
//
// It is the shell around a [watchdog.Feeder], which decides everything. One goroutine steps that machine and works the
// device. It does not wait for requests or for the log, so only a stall of the whole process can delay a feed.
package feeder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/watchdog"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/lease/serial"
)

// DefaultPort is the UDP port on which feeders ask each other for permits.
const DefaultPort = 7412

// Machine is the watchdog device, and the machine that it resets. Its methods perform the actions of the same names.
type Machine interface {
	Inspect() watchdog.Device
	Open() watchdog.Device
	Feed() error
	Disarm() error
	Reset() error
}

// Options configure a feeder.
type Options struct {
	// Node is the node that this process runs on, and Boot is its boot ID. The Lease has the node's name.
	Node, Boot, Namespace string
	// Address is where its peers reach it.
	Address netip.AddrPort
	Machine Machine
}

type shell struct {
	Options
	log    logr.Logger
	logs   serial.Queue
	feeder *watchdog.Feeder
	lease  *ownLease
	socket *net.UDPConn
	events chan watchdog.Event
	tasks  sync.WaitGroup
	// logged is the standing that the log last told of.
	logged watchdog.Standing
}

// Run returns after stop is closed, as soon as the device is disarmed, for which it needs the API server.
// If ctx ends first, Run returns at once, and an armed device resets the machine.
func Run(ctx context.Context, stop <-chan struct{}, restConfig *rest.Config, options Options) error {
	client, err := leaseclient.New(restConfig)
	if err != nil {
		return err
	}
	defer client.Reconnect()
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(options.Address))
	if err != nil {
		return fmt.Errorf("%w; give --peer-bind-address a free port on an address of this host", err)
	}
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // It never returns an error.
	s := &shell{
		Options: options, log: klog.FromContext(ctx).WithValues("lease", options.Namespace+"/"+options.Node),
		feeder: watchdog.NewFeeder(options.Node, options.Boot, socket.LocalAddr().(*net.UDPAddr).AddrPort(), seed),
		lease:  &ownLease{client: client, Options: options}, socket: socket, events: make(chan watchdog.Event),
	}
	ctx, end := context.WithCancel(leaseclient.Quiet(ctx, s.log))
	defer func() {
		end()
		_ = socket.Close() // No packet is waiting to be sent.
		s.tasks.Wait()
	}()
	s.tasks.Go(func() { s.receive(ctx) })
	s.tasks.Go(func() { s.lease.watch(ctx, func() { s.post(ctx, watchdog.Nudged{}) }) })
	return s.loop(ctx, stop)
}

func (s *shell) loop(ctx context.Context, stop <-chan struct{}) error {
	ticker := time.NewTicker(watchdog.TickPeriod)
	defer ticker.Stop()
	for event := watchdog.Event(watchdog.Tick{}); ; {
		if leave := s.step(ctx, event); leave != nil {
			if leave.Delete {
				return s.lease.delete(ctx)
			}
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-stop:
			event, stop = watchdog.Stop{}, nil
			s.say("Stopping. An armed watchdog stays armed until the API server has stored that it is not")
		case <-ticker.C:
			event = watchdog.Tick{}
		case event = <-s.events:
		}
	}
}

// step applies the event, and the answers that follow from it.
func (s *shell) step(ctx context.Context, event watchdog.Event) (leave *watchdog.Leave) {
	for event != nil {
		actions := s.feeder.Step(event, clock.Now())
		event = nil
		for _, action := range actions {
			switch action := action.(type) {
			case watchdog.Inspect:
				event = watchdog.Inspected{Device: s.Machine.Inspect()}
			case watchdog.Open:
				event = watchdog.Opened{Device: s.Machine.Open()}
			case watchdog.Feed:
				s.check(s.Machine.Feed(), "The watchdog could not be fed")
			case watchdog.Disarm:
				s.check(s.Machine.Disarm(), "The watchdog could not be disarmed, and may reset the node")
			case watchdog.Reset:
				s.say("This node is being fenced, or has outlived its watchdog without a permit, and resets now")
				s.check(s.Machine.Reset(), "The node could not be reset at once, so the watchdog does that")
			case watchdog.Send:
				s.send(action)
			case watchdog.Write:
				s.logStanding(action.Report.Standing)
				s.tasks.Go(func() { s.write(ctx, action.Report) })
			case watchdog.Leave:
				leave = &action
			}
		}
	}
	return leave
}

func (s *shell) write(ctx context.Context, report watchdog.Report) {
	written, err := s.lease.write(ctx, report)
	if err != nil && ctx.Err() == nil {
		s.logs.Go(func() { s.lease.failures.Log(s.log, "write", err) })
	}
	s.post(ctx, written)
}

// send does not wait for a socket whose buffer is full, as behind a network card that hangs. A packet may be lost in any case.
func (s *shell) send(action watchdog.Send) {
	const patience = 20 * time.Millisecond
	_ = s.socket.SetWriteDeadline(time.Now().Add(patience))
	_, _ = s.socket.WriteToUDPAddrPort(action.Packet.Bytes(), action.To)
}

// receive keeps one packet at a time, so a flood fills only the kernel's buffer.
func (s *shell) receive(ctx context.Context) {
	datagram := make([]byte, watchdog.PacketSize+1) // The extra byte shows that a datagram was too long.
	for {
		size, err := s.socket.Read(datagram)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if packet, parseErr := watchdog.ParsePacket(datagram[:max(size, 0)]); err == nil && parseErr == nil {
			s.post(ctx, watchdog.Received{Packet: packet})
		}
	}
}

func (s *shell) post(ctx context.Context, event watchdog.Event) {
	select {
	case s.events <- event:
	case <-ctx.Done():
	}
}

func (s *shell) say(message string, details ...any) {
	s.logs.Go(func() { s.log.Info(message, details...) })
}

func (s *shell) check(err error, message string) {
	if err != nil {
		s.logs.Go(func() { s.log.Error(err, message) })
	}
}

func (s *shell) logStanding(standing watchdog.Standing) {
	switch {
	case standing == s.logged:
	case standing.Testing:
		s.say("This is a test: the watchdog is no longer fed, and should reset the node")
	case standing.Armed:
		s.say("The watchdog is armed", "device", standing.Device)
	case standing.Problem != "":
		s.say("This node's watchdog cannot be armed", "why", standing.Problem)
	default:
		s.say("The watchdog is disarmed, since no enforced policy asks for it, or this feeder is stopping")
	}
	s.logged = standing
}
