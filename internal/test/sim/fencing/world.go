package fencing

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/test/sim"
	"github.com/tenure/tenure/internal/test/sim/mesh"
)

const (
	tick = 500 * time.Millisecond
	// Faults strike between these times. Before the first, the controllers see each kubelet's interval.
	faultsBegin, faultsEnd = 14 * time.Second, 74 * time.Second
	patience               = 10 * time.Minute
	mostMachines           = 4

	// These are about a fifth of the defaults.
	witnessInterval, witnessSilentFor, silentFor = time.Second, 4 * time.Second, 12 * time.Second
	attemptTimeout, attemptLimit                 = 8 * time.Second, 2
	conditionTime, rebootGrace, dumpTimeout      = 3 * time.Second, 30 * time.Second, 15 * time.Second

	// mostSkew is how far a controller's wall clock can be off.
	mostSkew = 5 * time.Second

	cutClass, deadlock                  = "fibre", "KernelDeadlock"
	rackLabel, etcdLabel, hostnameLabel = "example.com/rack", "node-role.kubernetes.io/etcd", "kubernetes.io/hostname"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// setting is what a history keeps from start to end.
type setting struct {
	// spec is that of the policy which selects every node. Only its mode is ever changed.
	spec v1alpha1.FencePolicySpec
	// policyLimit and clusterLimit are how many nodes may be suspect.
	policyLimit, clusterLimit int
	// jobs says that every agent runs in a Job, and etcd that the first three machines are the members of one.
	jobs, etcd bool
	// webhook says that Tenure's writes may be refused.
	webhook bool
	// shadowed says that the rule NoMissedWake is checked, which takes a step in every tick.
	shadowed bool
	// calm says that the history begins with a plot, and has so few other faults that the plot can run its course.
	calm bool
	// enabled are the faults that can strike. To leave some out makes rare combinations of the others likelier.
	enabled []fault
}

type world struct {
	*sim.History
	setting
	flaw flaw

	// mesh is nil unless witnesses have peers. reportsUUIDs says that each BMC verifies itself, if it is the node's own.
	mesh         *mesh.Mesh
	reportsUUIDs bool

	api      api
	machines []*machine
	replicas []*replica
	jobsRun  []*job
	// incidents has what the oracles know of each record that there ever was, from the oldest.
	incidents []*incident
	later     []appointment
	// moments orders the readings of the clocks within one tick.
	moments time.Duration

	// liars says that power outlets read off once they are told to, and switch nothing. Nothing could tell that from
	// a fence if the node were cut off too, which is a stated limit, so in such a history none is.
	liars bool
	// miswired says that each node's BMC address is that of the next machine. For the same reason, no machine in such
	// a history is cut off or dies by itself.
	miswired bool
	// wiringHidden says that a machine was switched off by a person, or by another level than its wrong outlet. A wrong
	// outlet shows only while its node runs, which is a stated limit.
	wiringHidden bool
	// misaddressed says that one BMC address is wrong for a while.
	misaddressed bool
	// stormSeen is when there last were too many suspects for any controller to miss.
	stormSeen time.Duration
}

type appointment struct {
	at time.Duration
	do func()
}

func (w *world) after(d time.Duration, do func()) { w.at(w.Now+d, do) }

func (w *world) at(when time.Duration, do func()) { w.later = append(w.later, appointment{when, do}) }

func oneOf[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func duration(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

// Play is a [sim.World].
func Play(h *sim.History) { newWorld(h).play() }

func (w *world) play() {
	h := w.History
	for ; !h.Failed() && !w.settled(); h.Now, w.moments = h.Now+tick, 0 {
		switch {
		case h.Now > faultsEnd+patience:
			h.Fail(Progress, "%s", w.unrest())
		case h.Now >= faultsEnd:
			w.operate()
		case h.Now >= faultsBegin && h.Chance(6) && (!w.calm || h.Chance(5)):
			w.inflict()
		}
		w.keepAppointments()
		for _, m := range w.machines {
			m.run()
		}
		w.runPeers()
		w.runJobs()
		for _, r := range w.replicas {
			r.run()
		}
		w.judgeTick()
	}
}

func newWorld(h *sim.History) *world {
	w := &world{History: h, flaw: flawNamed(h.Flaw()), liars: h.Chance(10)}
	w.miswired = !w.liars && h.Chance(8)
	w.jobs, w.etcd, w.webhook, w.shadowed = h.Chance(3), h.Chance(5), h.Chance(5), h.Chance(8)
	w.calm = h.Chance(3)
	w.choosePolicy()
	w.api.setPolicies(&v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: "all"}, Spec: w.spec})
	for i := range oneOf(w, 3, 3, mostMachines) {
		w.machines = append(w.machines, w.newMachine(i))
	}
	w.wire()
	for range oneOf(w, 1, 2) {
		w.replicas = append(w.replicas, &replica{world: w})
	}
	w.chooseFaults()
	if w.calm {
		w.at(faultsBegin+h.Between(0, 6*time.Second), func() { w.machines[0].strikeOne(plots) })
	}
	return w
}

func (w *world) choosePolicy() {
	levels := []v1alpha1.Level{{Devices: []string{bmc}}, {Devices: []string{pduA, pduB}}}
	w.spec = v1alpha1.FencePolicySpec{
		Mode: v1alpha1.ModeEnforce, Power: levels[:oneOf(w, 1, 2)], OnlyStateful: w.Chance(6),
		SilentFor: duration(silentFor), WitnessSilentFor: duration(witnessSilentFor),
		Attempts: v1alpha1.Attempts{
			Timeout: duration(attemptTimeout), Backoff: duration(time.Second), Limit: attemptLimit,
		},
		ReleaseTimeout: duration(10 * time.Second), RecoveryTimeout: duration(30 * time.Second),
		StableFor: duration(time.Second), RebootGrace: duration(rebootGrace),
		MaxConcurrent: oneOf[int32](w, 1, 1, mostMachines),
		AfterRelease: oneOf(w, v1alpha1.AfterReleasePowerOn, v1alpha1.AfterReleasePowerOn,
			v1alpha1.AfterReleaseStayOff, v1alpha1.AfterReleaseDeleteNode),
		UnhealthyConditions: []v1alpha1.UnhealthyCondition{
			{Type: deadlock, Status: metav1.ConditionTrue, For: *duration(conditionTime)},
		},
	}
	if w.Chance(2) && !w.liars && !w.miswired {
		w.spec.Isolate = &v1alpha1.Isolate{
			Devices: []string{
				san,
			},
			ReleaseClasses: []string{cutClass},
			PowerAfter:     duration(w.Between(0, 20*time.Second)),
		}
		if w.Chance(4) {
			w.spec.Power = nil
		}
	}
	if w.miswired && w.calm {
		w.spec.MaxConcurrent = mostMachines
	}
	if w.Chance(4) {
		w.spec.Kdump = &v1alpha1.Kdump{Wait: duration(4 * time.Second), Timeout: duration(dumpTimeout)}
	}
	// At most one kind of storm can hold, so that no kind hides a fault in another. A miswired history has none, as in
	// a pool too large for these brakes to notice.
	w.policyLimit, w.clusterLimit = mostMachines, mostMachines
	switch kind := w.IntN(4); {
	case w.miswired:
	case kind == 0:
		w.policyLimit = 1
	case kind == 1:
		w.clusterLimit = 1
	case kind == 2:
		w.spec.FailureDomain = rackLabel
	}
	w.spec.MaxUnhealthy = new(intstr.FromInt(w.policyLimit))
}

// devices are those that the policy names.
func (s *setting) devices() (names []string) {
	for _, level := range s.spec.Power {
		names = append(names, level.Devices...)
	}
	if s.spec.Isolate != nil {
		names = append(names, san)
	}
	return names
}

func (w *world) keepAppointments() {
	for i := 0; i < len(w.later); {
		if next := w.later[i]; next.at <= w.Now {
			w.later = slices.Delete(w.later, i, i+1)
			next.do()
		} else {
			i++
		}
	}
}

func (w *world) apiIsUp() bool { return w.Now >= w.api.downUntil }

func (w *world) newUID(kind string) types.UID {
	w.api.version++
	return types.UID(fmt.Sprint(kind, "-", w.api.version))
}

func (w *world) settled() bool { return w.Now >= faultsEnd && len(w.later) == 0 && w.unrest() == "" }

// unrest names something that is not as it should be in the end.
func (w *world) unrest() string {
	if i := slices.IndexFunc(w.api.records, isOpen); i >= 0 {
		record := w.api.records[i]
		return record.Name + " is " + string(record.Status.Phase) + ": " + record.Status.Message
	}
	for _, m := range w.machines {
		if !m.connected() || !m.portOn || m.node() == nil || tainted(m.node()) {
			return m.name + " is not in service"
		}
	}
	return ""
}
