package watchdog

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/peers"
)

const (
	// PermitLasts is how long a permit allows the device to be fed, from the moment that it was asked for.
	PermitLasts = 10 * time.Second
	// TickPeriod is the time between two feeds, and between two requests to each peer.
	TickPeriod = time.Second
	// WriteTimeout leaves time for a second write before a permit ends.
	WriteTimeout = 4 * time.Second
	// RestInterval is the time between two writes of a feeder that has nothing new to say, and that its peers grant to.
	RestInterval = 10 * time.Second
	// A feeder turns to the API server when its permit is renewAfter old. Until then, that is also the pause after a
	// write has failed.
	renewAfter = 3 * time.Second
	// TestBeginsWithin is the age from which a test's mark is ignored, so that it cannot reset a node by surprise.
	TestBeginsWithin = 30 * time.Second
)

// The problems that a feeder finds by itself.
const (
	softwareRefused = "its watchdog is the kernel's softdog, which cannot reset a machine whose kernel hangs; " +
		"load a driver for a hardware watchdog, or set allowSoftware in the policy"
	testFailed = "its watchdog did not reset the machine in a test; enable the watchdog in the firmware or the " +
		"hypervisor, and reboot the node"
	markLost = "its peers refuse its feeder, which was marked on a Lease that has since been deleted or restored; " +
		"delete the node's tenure-watchdog pod"
	noGrants = "no peer grants it permits, so an outage of the API server would reset it; run feeders on at least two " +
		"nodes, and allow UDP between the nodes, on port 7412 unless you have changed it"
)

// Feeder decides when one boot of one node feeds its watchdog. It is not safe for concurrent use.
type Feeder struct {
	node, boot string
	address    netip.AddrPort
	now        clock.Instant
	actions    []Action
	grants     grants
	orders     Orders
	// permitFrom is when the newest permit was asked for, or zero.
	permitFrom clock.Instant

	device              Device
	open, inspected     bool
	inspectedAt, fedAt  clock.Instant
	testing, failedTest bool
	// unfedFor counts the ticks since the last feed, and so leaves out any time for which the whole machine was paused.
	unfedFor time.Duration
	// openProblem is why the last Open failed, and openAt is when to try again.
	openProblem string
	openAt      clock.Instant
	// inherited says that an earlier feeder of this boot has left the device counting down.
	inherited bool

	// pending is the write under way, and stored the last that was acknowledged. Both may be nil.
	pending, stored *attempt
	beats           uint64
	// mayBeArmed says that the stored report may say Armed.
	mayBeArmed bool
	mustWrite  bool
	// failedAt is when the last write failed. It is zero if that one succeeded.
	failedAt clock.Instant

	stopping, marked, left bool
}

// attempt is a write, and when it began.
type attempt struct {
	Report
	began clock.Instant
}

// NewFeeder returns a feeder with no permit. Its peers reach it at the address. The seed must be random and secret.
func NewFeeder(node, boot string, address netip.AddrPort, seed [32]byte) *Feeder {
	return &Feeder{node: node, boot: boot, address: address, grants: newGrants(node, peers.NewPrivateKey(seed))}
}

// Step applies one event. The answer to an Inspect or an Open must be the next event, and follow the other actions.
func (f *Feeder) Step(e Event, now clock.Instant) []Action {
	f.now, f.actions = now, nil
	if _, stop := e.(Stop); stop {
		f.stopping, f.testing = true, false
	}
	if !f.marked && !f.left && f.apply(e) && f.plan() {
		return f.actions
	}
	if f.stopping && !f.left && (f.marked || !f.open && f.pending == nil) {
		// The report of a failed test stays, so that the next feeder does not trust the device.
		f.left = true
		f.do(Leave{Delete: !f.marked && !f.failedTest})
	}
	return f.actions
}

func (f *Feeder) do(action Action) { f.actions = append(f.actions, action) }

// apply reports whether the event may have made anything due.
func (f *Feeder) apply(e Event) bool {
	switch e := e.(type) {
	case Tick:
		f.actions, f.unfedFor = f.grants.appendAsks(f.actions, f.now), f.unfedFor+TickPeriod
	case Inspected:
		f.device, f.inspected, f.inspectedAt = e.Device, true, f.now
	case Opened:
		f.handleOpened(e.Device)
	case Written:
		f.handleWritten(e)
	case Nudged:
		f.mustWrite = true
	case Received:
		return f.receive(e.Packet)
	}
	return true
}

func (f *Feeder) receive(packet Packet) (urgent bool) {
	switch answer := f.grants.receive(packet, f.now); {
	case answer.reply != nil:
		f.do(*answer.reply)
	case answer.newlyRefused:
		f.mustWrite, urgent = true, true // The Lease will show whether the peer is right.
	case answer.permits:
		urgent, f.permitFrom = !f.hasPermit(), max(f.permitFrom, packet.Asked)
	}
	return urgent
}

func (f *Feeder) handleOpened(device Device) {
	f.inherited, f.openAt = false, f.now.Add(RestInterval)
	if f.openProblem = cmp.Or(device.Problem, device.timeoutProblem()); f.openProblem == "" {
		f.device, f.open, f.fedAt, f.unfedFor, f.openAt = device, true, f.now, 0, 0
	} else if device.Problem == "" {
		f.do(Disarm{})
	}
}

func (f *Feeder) handleWritten(e Written) {
	write, before, found := f.pending, f.stored, e.Found
	if f.pending = nil; !e.Stored {
		f.failedAt, f.mustWrite = f.now, true
		if found.Mark.Fences(f.boot) && f.open {
			f.reset()
		}
		return
	}
	f.stored, f.failedAt, f.mayBeArmed, f.orders = write, 0, write.Armed, found.Orders
	f.permitFrom = max(f.permitFrom, write.began)
	f.grants.accept(write.Grantors)
	f.grants.follow(found.Orders, f.now)

	if found.Report != nil && found.Report.Boot == f.boot {
		f.inherited = f.inherited || before == nil && found.Report.Armed
		f.failedTest = f.failedTest || found.Report.FailedTest
	}
	if found.Mark.tests(f.boot) && !f.stopping && before != nil &&
		before.isSameWriteAs(found.Report) && f.now.Sub(before.began) < TestBeginsWithin {
		f.testing = true
	}
}

func (f *Feeder) reset() {
	f.marked = true
	f.do(Reset{})
}

func (f *Feeder) hasOutlivedDevice() bool {
	return f.open && f.unfedFor > withDrift(f.device.resetsWithin())+TickPeriod
}

func (f *Feeder) hasPermit() bool { return f.permitFrom != 0 && f.now.Sub(f.permitFrom) < PermitLasts }

// plan reports whether it has asked for something whose answer is the next event.
func (f *Feeder) plan() (asked bool) {
	// One peer's word is not enough, or a broken node could reset its healthy peers.
	toldOfMark := f.failedAt != 0 && f.grants.allRefuse()
	// A device that resets nothing would break the promise, so the feeder keeps that itself if it can.
	deviceFailed := f.hasOutlivedDevice() && f.mayBeArmed && !f.hasPermit()
	if f.open && !f.marked && (toldOfMark || deviceFailed) {
		f.reset()
	}
	if f.marked {
		return false
	}
	if asked = f.planDevice(); !asked {
		f.planWrite()
	}
	return asked
}

// deviceProblem says why the device must not be used, whatever the peers do.
func (f *Feeder) deviceProblem() string {
	switch {
	case f.device.Problem != "":
		return f.device.Problem
	case f.failedTest:
		return testFailed
	case f.device.Identity == SoftwareIdentity && !f.orders.AllowSoftware:
		return softwareRefused
	case f.device.Running && !f.inherited:
		return HeldByAnother
	}
	return ""
}

// wantsArmed waits for the grantors to be stored first, or an outage of the API server at that moment would reset the node.
func (f *Feeder) wantsArmed() bool {
	supported := f.grants.anyPermitting(f.now) || f.mayBeArmed && f.grants.anyGranting(f.now)
	return f.orders.Arm && !f.stopping && f.deviceProblem() == "" && supported
}

func (f *Feeder) planDevice() (asked bool) {
	if f.testing && f.hasOutlivedDevice() {
		f.failedTest = true
	}
	f.testing = f.testing && f.deviceProblem() == "" && f.openProblem == ""
	switch wanted := f.wantsArmed() || f.testing; {
	case f.open && !wanted && !f.mayBeArmed:
		f.open = false
		f.do(Disarm{})
	case f.open:
		if f.hasPermit() && !f.testing && f.now.Sub(f.fedAt) >= TickPeriod/2 {
			f.fedAt, f.unfedFor = f.now, 0
			f.do(Feed{})
		}
	case !f.inspected || f.now.Sub(f.inspectedAt) >= RestInterval:
		f.do(Inspect{})
		return true
	case !wanted && (!f.inherited || !f.device.Running):
		f.inherited, f.openProblem = false, ""
	case f.hasPermit() && f.now >= f.openAt:
		f.do(Open{})
		return true
	}
	return false
}

func (f *Feeder) planWrite() {
	needsPermit := f.open && f.now.Sub(f.permitFrom) >= renewAfter
	pause := renewAfter
	if needsPermit {
		pause = TickPeriod / 4
	}
	if f.pending != nil || f.stopping && !f.open || f.failedAt != 0 && f.now.Sub(f.failedAt) < pause {
		return
	}
	report := f.report()
	if !f.mustWrite && !needsPermit && f.stored != nil && report.saysTheSameAs(&f.stored.Report) &&
		f.now.Sub(f.stored.began) < RestInterval {
		return
	}
	f.beats++
	report.Beat = f.beats
	f.pending, f.mustWrite, f.mayBeArmed = &attempt{report, f.now}, false, f.mayBeArmed || report.Armed
	f.grants.acceptOnly(report.Grantors)
	f.do(Write{report})
}

func (f *Feeder) report() Report {
	r := Report{
		Boot: f.boot, Key: f.grants.key.Public(), Address: f.address, Refusing: f.grants.refusals(f.orders, f.now),
		// While the API server is away, a peer that was dropped could not be named again when it returns.
		Grantors: f.grants.grantors(f.now, f.failedAt != 0),
		Standing: Standing{
			Device: f.device.Identity, Problem: cmp.Or(f.deviceProblem(), f.openProblem),
			Armed: f.open && f.wantsArmed(), Testing: f.testing, FailedTest: f.failedTest,
		},
	}
	if r.Armed {
		r.StopsWithin = f.device.stopsWithin()
	} else if r.Problem == "" && !f.grants.anyGranting(f.now) {
		if r.Problem = noGrants; f.grants.anyRefuses() {
			r.Problem = markLost
		}
	}
	return r
}
