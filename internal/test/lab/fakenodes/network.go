package fakenodes

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// UseLAN chooses the machines' network. It must come before the first machine with peers.
func (dc *Datacenter) UseLAN(network lan.LAN) {
	dc.lan = func() (lan.LAN, error) { return network, nil }
}

// defaultLAN is made of network namespaces for root, and of loopback addresses for anyone else.
func (dc *Datacenter) defaultLAN() (lan.LAN, error) {
	if os.Geteuid() != 0 {
		return lan.Loopback(), nil
	}
	network, err := lan.Namespaces(dc.ctx)
	if err == nil {
		dc.cluster.OnStop(network.Close)
	}
	return network, err
}

// Impair changes the faults of the network around a machine with peers. The machine itself decides if it is unplugged.
func (m *Machine) Impair(change func(*lan.Faults)) {
	// The lab is being stopped, if this fails, or else cannot show anything.
	if err := m.Host.Change(m.datacenter.ctx, change); err != nil && m.datacenter.ctx.Err() == nil {
		panic(err)
	}
}

// replug makes the machine's kernel answer its peers, or not, as its state says. The mutex must be held.
func (m *Machine) replug() {
	if m.Host != nil {
		m.Impair(func(f *lan.Faults) { f.Unplugged = !m.powered || m.frozen || m.stalled || m.unplugged.Load() })
	}
}

// Freeze is like Hang, and also stops the kernel.
func (m *Machine) Freeze() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.frozen = true
	m.haltWhole()
}

// haltWhole stops the machine's programs and its kernel together. Either can be slow on a busy host, and a witness that
// outlived its network would report that, as no dead machine can. The mutex must be held.
func (m *Machine) haltWhole() {
	var halting sync.WaitGroup
	halting.Go(m.halt)
	m.replug()
	halting.Wait()
}

// Unplug disconnects the machine from the API server and from its peers, or connects it again. Its pods go on writing.
func (m *Machine) Unplug(unplugged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unplugged.Store(unplugged)
	m.replug()
}

// Pause stops the witness of a machine with peers for a while. If whole is set, its kernel answers nobody either.
func (m *Machine) Pause(ctx context.Context, length time.Duration, whole bool) error {
	stall := func(stalled bool) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.stalled = stalled
		m.replug()
	}
	if whole {
		stall(true)
		defer stall(false)
	}
	defer m.Host.Pause()()
	return clock.Sleep(ctx, length)
}
