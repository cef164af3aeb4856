package controller

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/fence"
)

const (
	readTimeout = 30 * time.Second
	// jobReadTimeout has room for an image to be pulled.
	jobReadTimeout = 2 * time.Minute
	// startWindow is how long a read counts against the limit for all devices. That limit keeps thousands of agents from
	// starting at once. A read that takes longer is waiting for its device, and must not hold up the other devices.
	startWindow = time.Second
)

// readPriority says which limits a read waits for. Each priority has limits of its own.
type readPriority int

const (
	// routineRead is one that nobody asked for.
	routineRead readPriority = iota
	// urgentRead is for a silent node.
	urgentRead
	// immediateRead is for a fence that is under way, and waits for nothing.
	immediateRead
)

// newPace limits how fast one device's silent nodes are read. Hundreds of them would otherwise keep the controller's
// processor busy with logins, while it may have another node to fence.
func newPace() *rate.Limiter { return rate.NewLimiter(20, 50) }

// readLimits has a semaphore for each priority that has a limit.
type readLimits map[readPriority]chan struct{}

func newReadLimits() readLimits {
	return readLimits{routineRead: make(chan struct{}, 4), urgentRead: make(chan struct{}, 16)}
}

// acquire waits for a place, or for ctx to end. The function that it returns frees the place, and may be called twice.
func (l readLimits) acquire(ctx context.Context, priority readPriority) (release func()) {
	if places := l[priority]; places != nil {
		select {
		case places <- struct{}{}:
			return sync.OnceFunc(func() { <-places })
		case <-ctx.Done():
		}
	}
	return func() {}
}

// readIfDue starts the read that a fence asks for, unless the readings are young enough. It then returns the time until
// they no longer are. The node is woken when a read ends. The view's lock must not be held.
func (o *outlets) readIfDue(node *corev1.Node, request fence.Read, priority readPriority) (wait time.Duration) {
	o.view.locked(func(now clock.Instant) {
		var entries []*entry
		due := clock.Never
		for _, meant := range request.Outlets {
			e, err := o.lookUp(node, meant)
			if err != nil || e.reading.Has(priority) || e.requestedJob {
				return
			}
			entries = append(entries, e)
			due = min(due, e.state.NextRequestedRead(request.MaxAge, o.view.tracker.Heard(node.Name)))
		}
		if due <= now {
			o.startRead(node, entries, priority)
		} else if len(entries) > 0 {
			wait = due.Sub(now)
		}
	})
	return wait
}

// planRoutineRead starts the entry's routine read if that is due, and otherwise sets a timer for it. The view's lock must
// be held.
func (o *outlets) planRoutineRead(e *entry) {
	e.stopTimer()
	member, exists := o.view.tracker.Member(e.node)
	if !exists || member.Node.UID != e.fingerprintFor || len(e.reading) > 0 || o.view.term != o.term {
		return
	}
	wait := e.state.NextRoutineRead(staggered(o.view.DeviceCheckInterval, e.node), e.device.checkAsked).Sub(o.view.now)
	if wait <= 0 {
		o.startRead(member.Node, []*entry{e}, routineRead)
		return
	}
	node, meant := member.Node, e.ref()
	e.timer = time.AfterFunc(wait, func() { o.view.locked(func(clock.Instant) { o.planAgain(node, meant) }) })
}

// staggered shortens the interval by up to a fifth, which differs from node to node. A device's outlets are first read
// together, and would otherwise come due together for ever. A fence that met such a burst would wait for the processor.
func staggered(interval time.Duration, node string) time.Duration {
	const steps = 1000
	return interval - interval/5/steps*time.Duration(crc32.ChecksumIEEE([]byte(node))%steps)
}

// planAgain looks the entry up anew, because its device may have been resolved again in the meantime.
func (o *outlets) planAgain(node *corev1.Node, meant v1alpha1.Outlet) {
	if member, exists := o.view.tracker.Member(node.Name); exists {
		if e, err := o.lookUp(member.Node, meant); err == nil {
			o.planRoutineRead(e)
		}
	}
}

func (e *entry) stopTimer() {
	if e.knowledge != nil && e.timer != nil {
		e.timer.Stop()
	}
}

func (o *outlets) stopTimers() {
	for _, d := range o.devices {
		for _, e := range d.entries {
			e.stopTimer()
		}
	}
}

// startRead reads the entries together, beside the caller, once the limits allow. The view's lock must be held.
func (o *outlets) startRead(node *corev1.Node, entries []*entry, priority readPriority) {
	var meant []v1alpha1.Outlet
	var known, inJobs []*knowledge
	timeout, slots, pace := readTimeout, entries[0].device.slots, entries[0].device.pace
	for _, e := range entries {
		e.reading.Insert(priority)
		meant, known = append(meant, e.ref()), append(known, e.knowledge)
		if e.device.inJob() {
			timeout, inJobs = jobReadTimeout, append(inJobs, e.knowledge)
		}
	}
	o.term.tasks.start(func(ctx context.Context) {
		leaveDevice := slots.acquire(ctx, priority)
		if priority == urgentRead {
			_ = pace.Wait(ctx) // It fails only if ctx has ended, which is checked below.
		}
		started := o.starts.acquire(ctx, priority)
		window := time.AfterFunc(startWindow, started)
		ctx, cancel := context.WithTimeoutCause(ctx, timeout, attempt.ErrTimedOut)
		switch {
		case ctx.Err() != nil:
		case priority == routineRead || len(inJobs) == 0:
			o.read(ctx, node, meant)
		default:
			o.unlessAJobReads(inJobs, func() { o.read(ctx, node, meant) })
		}
		cancel()
		window.Stop()
		started()
		leaveDevice()

		o.view.locked(func(clock.Instant) {
			for i, k := range known {
				k.reading.Delete(priority)
				o.planAgain(node, meant[i])
			}
			o.wakeIfInTrouble(node.Name)
		})
	})
}

// unlessAJobReads keeps a fence from reading an outlet in two Jobs at once, whatever their priorities. Only two calls may
// use one login together, so the Job that switches would have to wait for one of them. A routine read does not count,
// because its pod may be on the node that has just died. The view's lock must not be held.
func (o *outlets) unlessAJobReads(known []*knowledge, read func()) {
	mark := func(requested bool) {
		for _, k := range known {
			k.requestedJob = requested
		}
	}
	var free bool
	o.view.locked(func(clock.Instant) {
		if free = !slices.ContainsFunc(known, func(k *knowledge) bool { return k.requestedJob }); free {
			mark(true)
		}
	})
	if free {
		read()
		o.view.locked(func(clock.Instant) { mark(false) })
	}
}
