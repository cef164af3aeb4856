package fakenodes

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/internal/fencing/feeder"
	"github.com/tenure/tenure/internal/fencing/watchdog"
)

// watchdogTimeout is the shortest that a feeder accepts, which makes for the shortest wait.
const watchdogTimeout = 3 * time.Second

// Watchdog is a machine's watchdog device, with the real feeder on it. A reset switches the machine off, and the test
// decides when it starts again. It is safe for concurrent use.
type Watchdog struct {
	// Login is the feeder's.
	Login *rest.Config

	machine *Machine
	stop    chan struct{}

	mu      sync.Mutex
	problem string
	// fedAt is zero while the device is disarmed.
	fedAt time.Time
}

func (m *Machine) newWatchdog(ctx context.Context) (*Watchdog, error) {
	login, err := m.login(ctx, watchdog.Namespace, "tenure-watchdog")
	return &Watchdog{Login: login, machine: m, stop: make(chan struct{})}, err
}

// runFeeders starts a new feeder whenever one has stopped, until the boot is over.
func (w *Watchdog) runFeeders(boot context.Context, bootID string) {
	defer w.setFedAt(time.Time{})
	for m := w.machine; boot.Err() == nil; {
		// It fails only because the boot is over, or the machine is cut off.
		_ = feeder.Run(boot, w.stop, m.wired(boot, w.Login, &m.cutOff), feeder.Options{
			Node: m.Name, Boot: bootID, Namespace: watchdog.Namespace, Machine: device{w},
			Address: netip.MustParseAddrPort("127.0.0.1:0"),
		})
	}
}

// RestartFeeder is a rolling update of this machine's feeder.
func (w *Watchdog) RestartFeeder() { w.stop <- struct{}{} }

// SetProblem makes the device unusable, or usable again.
func (w *Watchdog) SetProblem(problem string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problem = problem
}

// Armed reports whether the device counts down. Expired reports whether it has gone unfed for its whole timeout. It is
// left to the test to act on that, so that a stall of this process resets nobody.
func (w *Watchdog) Armed() (armed, expired bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.fedAt.IsZero(), !w.fedAt.IsZero() && time.Since(w.fedAt) > watchdogTimeout
}

func (w *Watchdog) setFedAt(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fedAt = at
}

// device is the feeder's side of a Watchdog.
type device struct{ *Watchdog }

func (d device) Inspect() watchdog.Device {
	d.mu.Lock()
	defer d.mu.Unlock()
	return watchdog.Device{Identity: "i6300ESB timer", Problem: d.problem, Running: !d.fedAt.IsZero()}
}

func (d device) Open() watchdog.Device {
	d.setFedAt(time.Now())
	return watchdog.Device{Identity: d.Inspect().Identity, Timeout: watchdogTimeout}
}

func (d device) Feed() error {
	d.setFedAt(time.Now())
	return nil
}

func (d device) Disarm() error {
	d.setFedAt(time.Time{})
	return nil
}

func (d device) Reset() error {
	go d.machine.SetPower(false) // That waits for the feeder to end.
	return nil
}
