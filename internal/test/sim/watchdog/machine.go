package watchdog

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// machine is a node, with its watchdog device and its kubelet.
type machine struct {
	*world
	name    string
	address netip.AddrPort
	clock   driftingClock

	boots   int
	running bool
	// process is nil while no feeder runs. uninstalled keeps the next one from starting.
	process     *process
	uninstalled bool

	// secondExpiry says that the device lets its first expiry pass.
	secondExpiry bool
	// disarms counts the times that the countdown was stopped, and expiresAt is zero while it is stopped.
	disarms   int
	expiresAt time.Duration

	// The machine reaches the API server and each other machine from these times on.
	apiFrom  time.Duration
	sendFrom map[*machine]time.Duration

	record
	verdicts
}

func (w *world) addMachine(name string, address netip.AddrPort) {
	m := &machine{
		world: w, name: name, address: address, clock: w.tamperWithClock(w.newClock()), secondExpiry: w.Chance(2),
		sendFrom: map[*machine]time.Duration{},
	}
	w.machines, w.byName[name], w.byAddress[address] = append(w.machines, m), m, m
	m.boot()
	m.record = newRecord(m)
}

func (m *machine) bootID() string { return fmt.Sprint(m.name, "-boot", m.boots) }

func (m *machine) boot() {
	m.boots++
	m.running, m.verdicts = true, verdicts{}
	m.startFeederAfter(m.Between(0, time.Second))
}

func (m *machine) startFeederAfter(d time.Duration) {
	boots := m.boots
	m.troubleFor(d)
	m.After(d, func() {
		if m.running && m.boots == boots && m.process == nil && !m.uninstalled {
			m.startFeeder()
		}
	})
}

// stop ends the boot. The machine starts again after this time.
func (m *machine) stop(downFor time.Duration) {
	if m.running {
		m.running, m.process = false, nil
		m.disarm()
		m.After(m.troubleFor(downFor)-m.Now, m.boot)
	}
}

func (m *machine) reset(by string) {
	m.Note("reset by "+by, m.name)
	m.checkReset()
	m.stop(m.Between(3*time.Second, 40*time.Second))
}

func (m *machine) device() watchdog.Device {
	if m.secondExpiry {
		return watchdog.Device{Identity: "iTCO_wdt", Running: m.expiresAt != 0}
	}
	return watchdog.Device{Identity: "i6300ESB timer", Running: m.expiresAt != 0}
}

// resetsAfter is the true time from a feed to the reset.
func (m *machine) resetsAfter() time.Duration {
	if m.secondExpiry {
		return m.clock.trueLength(2 * watchdog.Timeout)
	}
	return m.clock.trueLength(watchdog.Timeout)
}

func (m *machine) feed() {
	counting := m.expiresAt != 0
	if m.expiresAt = m.Now + m.resetsAfter(); !counting {
		m.countDown(m.disarms)
	}
}

func (m *machine) countDown(disarms int) {
	m.After(m.expiresAt-m.Now, func() {
		switch {
		case m.disarms != disarms:
		case m.Now < m.expiresAt:
			m.countDown(disarms)
		default:
			m.reset("its device")
		}
	})
}

func (m *machine) disarm() { m.disarms, m.expiresAt = m.disarms+1, 0 }

func (m *machine) reachesAPI() bool { return m.running && m.Now >= m.apiFrom && m.store.isUp() }

func (m *machine) reaches(other *machine) bool { return m.Now >= m.sendFrom[other] }

// nudge is the feeder's watch, which may miss a change.
func (m *machine) nudge() {
	if p := m.process; p != nil && m.reachesAPI() && (m.Now >= m.lossUntil || !m.Chance(4)) {
		m.After(m.latency(), func() { p.tell(watchdog.Nudged{}) })
	}
}

func (m *machine) send(action watchdog.Send) {
	to, lossy := m.byAddress[action.To], m.Now < m.lossUntil
	if !m.reaches(to) || lossy && m.IntN(100) < m.loss {
		return
	}
	deliver := func() {
		if to.process != nil {
			to.process.tell(watchdog.Received{Packet: action.Packet})
		}
	}
	if m.After(m.latency(), deliver); lossy && m.Chance(10) {
		m.After(m.Between(0, longestFault), deliver) // Someone has kept a copy, and replays it.
	}
}
