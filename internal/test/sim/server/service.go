package server

import (
	"fmt"
	"net/netip"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/lease/endpoint"
	"github.com/tenure/tenure/internal/test/sim"
)

const requestTimeout = renewDeadline / 4

// service is the world of package endpoint. A pause here stops the process's clock too, as the pause of a virtual
// machine can, so that only the protocol keeps an old leader from the Service.
type service struct {
	*sim.History
	service *corev1.Service
	// slice is nil while there is none. writer is the token of the last term that wrote it.
	slice           *discoveryv1.EndpointSlice
	version, writer int64

	terms []*term
	// The last term has the Lease until freeAt, unless it renews.
	freeAt time.Duration
	// troubledUntil is when the last fault, and whatever it delayed, is over.
	troubledUntil time.Duration
}

// term is one leader's term, in a process of its own.
type term struct {
	process
	world   *service
	token   int64
	address netip.Addr
	state   endpoint.State
	watches bool
	// While the network is slow, messages are late, and may be lost.
	slowUntil time.Duration

	lease                     endpoint.Renewed
	ready, withdrawn, stopped bool
	withdrawnAt               time.Duration
	// lastAtRead is the token of the last term that had begun when the server answered this term's last read.
	lastAtRead int64
}

func playService(h *sim.History) {
	w := &service{
		History: h,
		service: &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}},
	}
	w.elect()
	inflict(h, w.strike)
	play(h, w.check, w.settled, ServiceSettles)
}

func (w *service) last() *term { return w.terms[len(w.terms)-1] }

func (w *service) elect() {
	w.After(w.Between(0, retryPeriod/2), w.elect)
	if w.Now < w.freeAt {
		return
	}
	token := int64(len(w.terms) + 1)
	t := &term{
		process: process{History: w.History, name: fmt.Sprint("term", token)}, world: w, token: token,
		address: netip.AddrFrom4([4]byte{10, 0, 0, byte(w.IntN(3))}), watches: !w.Chance(3), //nolint:gosec // It fits.
	}
	t.state = endpoint.New(
		endpoint.Config{Service: "db", Address: t.address, Period: retryPeriod, Timeout: requestTimeout}, token,
	)
	w.Note("term", t.name)
	w.terms, w.freeAt = append(w.terms, t), w.Now+leaseDuration
	t.tell(endpoint.Renewed{Sent: t.now(), ValidUntil: t.now().Add(renewDeadline)})
	if w.Flaw() == servesAtOnce {
		t.run(func() { t.step(endpoint.Serve{}) })
	}
	w.After(w.Between(0, 2*time.Second)>>w.IntN(8), func() { t.tell(endpoint.Serve{}) })
	t.keepRenewing()
}

func (w *service) strike(until time.Duration) {
	t, fault := w.last(), w.IntN(9)
	if fault == 0 {
		w.Note("step down", t.name)
		t.tell(endpoint.Withdraw{})
		return
	}
	w.troubledUntil = max(w.troubledUntil, until+longestFault)
	switch fault {
	case 1:
		w.Note("partition", t.name, until)
		t.cutUntil = max(t.cutUntil, until)
	case 2:
		w.Note("slow network", t.name, until)
		t.slowUntil = until
	case 3, 4:
		if !t.paused() {
			w.Note("pause with a stopped clock", t.name, until)
			t.lost += until - w.Now
			t.pause(until)
		}
	case 5:
		w.Note("new port")
		w.service = w.service.DeepCopy()
		w.service.Spec.Ports[0].Port++
	case 6:
		w.Note("deletion")
		w.commit(nil)
	default:
		w.edit()
	}
}

// edit never lowers the token, since nothing could then tell a successor's slice from a predecessor's.
func (w *service) edit() {
	if w.slice == nil {
		return
	}
	w.Note("edit")
	slice := w.slice.DeepCopy()
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{"10.9.9.9"}}}
	switch w.IntN(3) {
	case 0:
		slice.Annotations = nil
	case 1:
		metav1.SetMetaDataAnnotation(&slice.ObjectMeta, endpoint.TokenAnnotation, "1000000")
	}
	w.commit(slice)
}

func (w *service) commit(slice *discoveryv1.EndpointSlice) {
	w.version++
	changed := endpoint.Changed{ResourceVersion: strconv.FormatInt(w.version, 10)}
	if w.slice = slice; slice != nil {
		slice.ResourceVersion = changed.ResourceVersion
	}
	for _, t := range w.terms {
		if t.watches && !t.stopped && w.Flaw() != neverReadsAgain {
			t.carry(func() { t.tell(changed) })
		}
	}
}

func (w *service) pointsAt(t *term) bool {
	return w.slice != nil && len(w.slice.Endpoints) == 1 && w.slice.Endpoints[0].Addresses[0] == t.address.String()
}

func (w *service) check() {
	t := w.last()
	if t.withdrawn && !t.stopped && w.Now > max(t.withdrawnAt, t.pausedUntil)+requestTimeout {
		w.Fail(EmptiedInTime, "%s has not finished", t.name)
	}
}

func (w *service) settled() bool {
	return w.pointsAt(w.last()) && *w.slice.Ports[0].Port == w.service.Spec.Ports[0].Port
}

// carry delivers a message, unless it is lost.
func (t *term) carry(deliver func()) {
	slow := t.Now < t.slowUntil
	switch {
	case t.Now < t.cutUntil || slow && t.Chance(8):
	case slow:
		t.After(t.Between(0, longestFault)>>t.IntN(6), deliver)
	default:
		t.After(t.Between(time.Millisecond, 20*time.Millisecond), deliver)
	}
}

func (t *term) keepRenewing() {
	t.After(retryPeriod, func() {
		t.run(func() {
			if !t.stopped {
				t.renew()
				t.keepRenewing()
			}
		})
	})
}

func (t *term) renew() {
	renewed := endpoint.Renewed{Sent: t.now(), ValidUntil: t.now().Add(renewDeadline)}
	t.carry(func() {
		if w := t.world; w.last() == t && !t.stopped {
			w.freeAt = w.Now + leaseDuration
			t.carry(func() { t.tell(renewed) })
		}
	})
}

func (t *term) tell(event endpoint.Event) {
	t.run(func() {
		switch e := event.(type) {
		case endpoint.Renewed:
			// The election passes on no renewal that is older than the last, or that comes after the term's end.
			if e.Sent < t.lease.Sent || t.lease.Sent != 0 && t.now() >= t.lease.ValidUntil {
				return
			}
			if t.lease = e; t.Flaw() == validForever {
				event = endpoint.Renewed{Sent: e.Sent, ValidUntil: e.ValidUntil.Add(time.Hour)}
			}
		case endpoint.Serve:
			t.ready = true
		case endpoint.Withdraw:
			if !t.withdrawn {
				t.withdrawn, t.withdrawnAt = true, t.Now
			}
		}
		t.step(event)
	})
}

func (t *term) step(event endpoint.Event) {
	var actions []endpoint.Action
	t.state, actions = endpoint.Step(t.state, event, t.now())
	for _, action := range actions {
		t.perform(action)
	}
	t.wakeAt(t.state.Wake(), func() { t.step(endpoint.Tick{}) })
}

func (t *term) perform(action endpoint.Action) {
	switch w := t.world; action := action.(type) {
	case endpoint.Read:
		if t.Flaw() == neverReadsAgain && t.lastAtRead != 0 && w.Now > faultsEnd/2 {
			return
		}
		var last int64
		t.request(func() endpoint.Event {
			last = w.last().token
			return endpoint.Found{Service: w.service, Slice: w.slice}
		}, func() { t.lastAtRead = last })
	case endpoint.Store:
		t.store(action.Slice)
	case endpoint.Renew:
		if t.Note("renewal on request", t.name); t.Flaw() == noProofNeeded {
			t.After(time.Millisecond, func() {
				t.run(func() { t.step(endpoint.Renewed{Sent: t.now(), ValidUntil: t.lease.ValidUntil}) })
			})
		}
		t.renew()
	case endpoint.Finish:
		t.finish()
	}
}

// request answers exactly once, as the shell does. heard is called just before an answer from the server is passed on.
func (t *term) request(serve func() endpoint.Event, heard func()) {
	answered := false
	answer := func(event endpoint.Event, before func()) {
		t.run(func() {
			if !answered {
				answered = true
				before()
				t.step(event)
			}
		})
	}
	t.carry(func() {
		event := serve()
		t.carry(func() { answer(event, heard) })
	})
	t.After(requestTimeout, func() { answer(endpoint.Failed{}, func() {}) })
}

func (t *term) store(slice *discoveryv1.EndpointSlice) {
	w, creates := t.world, slice.ResourceVersion == ""
	switch {
	case t.now() >= t.lease.ValidUntil:
		t.Fail(WritesInTerm, "%s wrote", t.name)
	case len(slice.Endpoints) > 0 && (!t.ready || t.withdrawn):
		t.Fail(PointsIfReady, "%s did", t.name)
	case creates && t.lastAtRead > t.token:
		t.Fail(NoTakingBack, "%s tried to create the slice in the time of term%d", t.name, t.lastAtRead)
	}
	t.request(func() endpoint.Event {
		swaps := creates && w.slice == nil || w.slice != nil && slice.ResourceVersion == w.slice.ResourceVersion
		if !swaps && t.Flaw() != noCompareAndSwap {
			return endpoint.Failed{}
		}
		if w.slice != nil && w.writer > t.token {
			t.Fail(NoTakingBack, "%s overwrote term%d", t.name, w.writer)
		}
		stored := slice.DeepCopy()
		if t.Note("write", t.name, len(slice.Endpoints)); t.Flaw() != withdrawalIgnored || len(slice.Endpoints) > 0 {
			w.writer = t.token
			w.commit(stored)
		}
		return endpoint.Stored{Slice: stored}
	}, func() {})
}

func (t *term) finish() {
	w := t.world
	if t.stopped = true; !t.withdrawn || w.last() != t {
		return
	}
	if t.withdrawnAt > w.troubledUntil && w.Now > w.troubledUntil && w.slice != nil && len(w.slice.Endpoints) > 0 {
		t.Fail(EmptiedInTime, "%s left an endpoint", t.name)
	}
	t.carry(func() {
		if w.last() == t {
			w.freeAt = w.Now
		}
	})
}
