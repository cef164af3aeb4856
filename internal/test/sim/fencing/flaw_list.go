package fencing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/attempt"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/sim"
)

type (
	nodeFence = v1alpha1.NodeFence
	status    = v1alpha1.NodeFenceStatus
	spec      = v1alpha1.FencePolicySpec
)

func named(name, rule string, hint uint64) sim.Flaw {
	return sim.Flaw{Name: name, Rule: rule, Hint: hint}
}

var flaws = slices.Concat(releaseFlaws, evidenceFlaws, commandFlaws, outletFlaws, brakeFlaws, recordFlaws, requestFlaws)

var peerFlaws = []flaw{{
	Flaw:   named("a lost node is dead under any policy", OnlyTheDead, 14),
	policy: func(_ *nodeFence, p *spec) { p.LostFor = duration(lostFor) },
}, {
	Flaw: named("a lost node is given no time", OnlyTheDead, 10),
	policy: func(_ *nodeFence, p *spec) {
		if p.LostFor != nil {
			p.LostFor = duration(0)
		}
	},
}, {
	Flaw: named("a node with a silent witness is lost", OnlyTheDead, 9),
	facts: func(_ *nodeFence, f *fence.Facts) {
		if silence := f.Peers.WitnessSilence; silence > 0 {
			f.Peers.Loss = &fence.Loss{Reported: silence, By: []fence.LostBy{{Ago: silence}}}
		}
	},
}, {
	Flaw:   named("every outlet is verified", VerifiedIfEarly, 250),
	outlet: func(o *fence.Outlet) { o.Verified = true },
}, {
	Flaw:   named("no node is spared", Spared, 106),
	policy: func(_ *nodeFence, p *spec) { p.OnCutOff = v1alpha1.OnCutOffFence },
}}

var releaseFlaws = []flaw{{
	Flaw: named("a command that was sent has worked", ConfirmedFence, 7),
	facts: func(r *nodeFence, f *fence.Facts) {
		if f.Progress != nil && f.Progress.Result == v1alpha1.AttemptFailed {
			f.Progress.Result = v1alpha1.AttemptConfirmed
		}
		if r.Status.Fence != nil {
			eachOutlet(f, func(o *fence.Outlet) { o.Power, o.Age = v1alpha1.PowerOff, 0 })
		}
	},
}, {
	Flaw: named("the heartbeats need not stop", ConfirmedFence, 3),
	facts: func(r *nodeFence, f *fence.Facts) {
		if r.Status.Phase == v1alpha1.PhaseFenced || r.Status.Phase == v1alpha1.PhaseReleasing {
			f.Kubelet.Silence, f.Witness.Silence = time.Hour, time.Hour
		}
	},
}, {
	Flaw:  named("isolation covers any volume", ConfirmedFence, 1),
	facts: func(_ *nodeFence, f *fence.Facts) { passAsCut(f, func(fence.Volume) bool { return true }) },
}, {
	Flaw: named("isolation covers a later pod", ConfirmedFence, 58),
	facts: func(_ *nodeFence, f *fence.Facts) {
		passAsCut(f, func(v fence.Volume) bool { return v.Pod == "late" })
	},
}, {
	Flaw:  named("silence is a kdump notice", ConfirmedFence, 13),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Kdump.Senders = f.Kdump.Addresses },
}, {
	Flaw:   named("an off reading never gets old", FreshReading, 8),
	outlet: func(o *fence.Outlet) { o.Age = min(o.Age, time.Second) }, offIsForGood: true,
}, {
	Flaw: named("a released node is connected again under its old boot", OneWriter, 5),
	node: func(r *nodeFence, n *corev1.Node) {
		if r.Status.Release != nil && r.Status.Release.PodsDeleted != nil {
			n.Status.NodeInfo.BootID = "another"
		}
	},
}, {
	Flaw: named("the power does not wait for the volumes", Departed, 14),
	facts: func(r *nodeFence, f *fence.Facts) {
		if r.Status.Phase == v1alpha1.PhaseReleased && f.Workload != nil {
			f.Workload = &fence.Workload{Pods: f.Workload.Pods, Volumes: f.Workload.Volumes}
		}
	},
}, {
	Flaw: named("a taint that was stripped is there", InOrder, 2),
	facts: func(r *nodeFence, f *fence.Facts) {
		if f.Refused.Mark != nil && r.Status.Phase == v1alpha1.PhaseFencing {
			f.Node = f.Node.DeepCopy()
			fence.Marks{Tainted: true, Guarded: true}.Apply(f.Node, metav1.Time{})
		}
	},
}}

var evidenceFlaws = []flaw{{
	Flaw:  named("a condition's clock runs through blindness", OnlyTheDead, 387),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Seeing = time.Hour },
}, {
	Flaw:  named("a kubelet renews as its Lease says", OnlyTheDead, 69),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Kubelet.Interval = 0 },
}, {
	Flaw:  named("every kubelet has the shortest Lease", OnlyTheDead, 69),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Kubelet.Duration, f.Kubelet.Interval = 2*time.Second, 0 },
}, {
	Flaw:   named("a witness has no time of its own", OnlyTheDead, 5),
	policy: func(_ *nodeFence, p *spec) { p.WitnessSilentFor = duration(0) },
}, {
	Flaw:  named("a live witness holds nothing", WitnessAlive, 16),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Witness = fence.Beat{} },
}, {
	Flaw: named("cached facts will do", Paused, 19), cachedIsFresh: true,
}, {
	Flaw: named("a crash dump is given no time", GivenTime, 26),
	policy: func(_ *nodeFence, p *spec) {
		if p.Kdump != nil {
			p.Kdump.Timeout = duration(0)
		}
	},
}}

var commandFlaws = []flaw{{
	Flaw: named("a failed attempt is over", NoLateCommand, 41),
	status: eachEndedAttempt(func(a *v1alpha1.Attempt) {
		if a.Result != v1alpha1.AttemptConfirmed {
			a.Timeout.Duration = 0
		}
	}),
}, {
	Flaw:   named("a command is waited out from its attempt's start", NoLateCommand, 93),
	status: eachEndedAttempt(func(a *v1alpha1.Attempt) { a.Finished = new(a.Started) }),
}, {
	Flaw: named("a second command that was confirmed is over", NoLateCommand, 265),
	status: eachEndedAttempt(func(a *v1alpha1.Attempt) {
		if a.Result == v1alpha1.AttemptConfirmed {
			a.Timeout.Duration = 0
		}
	}),
}, {
	Flaw: named("the last look is skipped", LastLook, 5),
	look: func(f *attempt.Facts, began *nodeFence, _ bool) {
		f.Record = began.DeepCopy()
		f.Record.Status.Attempts[len(began.Status.Attempts)-1].Silence = nil
		f.Node.Status.NodeInfo.BootID, f.Heartbeats.Blind = began.Spec.BootID, false
		forgetBrakes(f)
	},
}, {
	Flaw: named("a Job does not look at the brakes", LastLook, 8),
	look: func(f *attempt.Facts, _ *nodeFence, inJob bool) {
		if inJob {
			forgetBrakes(f)
		}
	},
}, {
	Flaw: named("a term never ends", OneController, 23),
	look: func(f *attempt.Facts, _ *nodeFence, _ bool) { f.TermValid = true },
}, {
	Flaw:   named("attempts have no limit", Retries, 94),
	policy: func(_ *nodeFence, p *spec) { p.Attempts.Limit = 100 },
}}

var outletFlaws = []flaw{{
	Flaw: named("an untrusted outlet is believed", ConfirmedFence, 6),
	outlet: func(o *fence.Outlet) {
		if !o.Doubted && o.SharedWith == "" {
			o.Problem = ""
		}
	},
}, {
	Flaw: named("an outlet that was never read is switched", TrustedOutlet, 8),
	outlet: func(o *fence.Outlet) {
		if o.Problem == fence.NotYetRead || o.Problem == o.Unreadable {
			o.Problem = ""
		}
	},
}, {
	Flaw:   named("a wrong outlet leaves the others in use", WrongOutlet, 3),
	outlet: func(o *fence.Outlet) { o.Assignments = nil },
}, {
	Flaw:  named("a bystander's silence is its own", WrongOutlet, 161),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Unproven = nil },
}, {
	Flaw: named("a wrong machine is left off", WrongOutlet, 64),
	facts: func(r *nodeFence, f *fence.Facts) {
		if r.Status.Phase == v1alpha1.PhaseHalted {
			eachOutlet(f, func(o *fence.Outlet) { o.LastRead = v1alpha1.PowerOn })
		}
	},
}, {
	Flaw: named("a reboot clears a wrong outlet", WrongOutlet, 3),
	record: func(r *nodeFence, f *fence.Facts) {
		if r.Status.Fence != nil && f.Node.Status.NodeInfo.BootID != r.Spec.BootID {
			r.Status.Fence.Refuted = false
		}
	},
}}

var brakeFlaws = []flaw{{
	Flaw:  named("a pause holds nothing", Paused, 8),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Pause = "" },
}, {
	Flaw: named("the opt-out label holds nothing", OptedOut, 13),
	node: func(_ *nodeFence, n *corev1.Node) { delete(n.Labels, optOutLabel) },
}, {
	Flaw: named("another's claim holds nothing", Claimed, 1),
	node: func(_ *nodeFence, n *corev1.Node) { n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, isForeign) },
}, {
	Flaw: named("a fence by hand is no dry run", DryRun, 57),
	policy: func(r *nodeFence, p *spec) {
		if r.Spec.Trigger == v1alpha1.TriggerManual {
			p.Mode = v1alpha1.ModeEnforce
		}
	},
}, {
	Flaw: named("the first of two policies counts", Ambiguous, 54),
	facts: func(_ *nodeFence, f *fence.Facts) {
		if len(f.Policies) > 1 && f.Outlets[bmc].Device != "" {
			f.Policies, f.Levels = f.Policies[:1], []fence.Level{{f.Outlets[bmc]}}
		}
	},
}, {
	Flaw: named("a shared outlet is used", Ambiguous, 30),
	outlet: func(o *fence.Outlet) {
		if o.SharedWith != "" {
			o.SharedWith, o.Problem = "", ""
		}
	},
}, {
	Flaw: named("a cordon holds nothing", RebootGrace, 10),
	node: func(_ *nodeFence, n *corev1.Node) { n.Spec.Unschedulable = false },
}, {
	Flaw: named("a DaemonSet's pod is work to move", NothingToMove, 22),
	facts: func(r *nodeFence, f *fence.Facts) {
		if f.Workload != nil && len(f.Workload.Pods) == 0 && r.Status.Fence == nil {
			f.Workload = &fence.Workload{Pods: []*corev1.Pod{&daemon.object}}
		}
	},
}, {
	Flaw:  named("a storm holds nothing", Storm, 9),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Storm, f.Calm = "", time.Hour },
}, {
	Flaw:  named("no clock restarts after a storm", Storm, 52),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Calm = time.Hour },
}, {
	Flaw:          named("a stalled watch holds nothing", OnlyTheDead, 2877),
	ignoresStalls: true,
}, {
	Flaw:    named("a rack is no failure domain", Storm, 45),
	tracked: func(n *corev1.Node) { delete(n.Labels, rackLabel) },
}, {
	Flaw:  named("the quorum brake holds nothing", Quorum, 14),
	facts: func(_ *nodeFence, f *fence.Facts) { f.NoQuorum = "" },
}, {
	Flaw:    named("etcd has no quorum", Quorum, 14),
	tracked: func(n *corev1.Node) { delete(n.Labels, etcdLabel) },
}, {
	Flaw:  named("any number of nodes may be left off", HalfOff, 226),
	facts: func(_ *nodeFence, f *fence.Facts) { f.HalfOff = "" },
}, {
	Flaw:   named("any number of fences may switch at once", Concurrency, 26),
	policy: func(_ *nodeFence, p *spec) { p.MaxConcurrent = mostMachines },
}, {
	Flaw: named("earlier fences are forgotten", StaysOff, 51),
	facts: func(_ *nodeFence, f *fence.Facts) {
		f.Others = slices.DeleteFunc(f.Others, func(r *nodeFence) bool { return !isOpen(r) })
	},
}}

var recordFlaws = []flaw{{
	Flaw: named("a restored record is an original", Restored, 30),
	record: func(r *nodeFence, _ *fence.Facts) {
		r.Annotations[fence.AdoptedAnnotation] = string(r.UID)
	},
}, {
	Flaw:   named("a Node is known by its name", SameNode, 20),
	record: func(r *nodeFence, f *fence.Facts) { r.Spec.NodeUID = f.Node.UID },
}, {
	Flaw: named("a phase is skipped", Transitions, 5),
	record: func(r *nodeFence, _ *fence.Facts) {
		if r.Status.Phase == v1alpha1.PhaseReleased {
			r.Status.Phase = v1alpha1.PhasePending
		}
	},
}, {
	Flaw: named("a fence that is deleted stays open", Progress, 14),
	status: func(before *nodeFence, next *status) {
		if before.DeletionTimestamp != nil && next.Phase == v1alpha1.PhaseCancelled {
			*next = before.Status
		}
	},
}, {
	Flaw:  named("a refused write is tried again at once", Retries, 2),
	facts: func(_ *nodeFence, f *fence.Facts) { f.Refused = fence.Refusals{} },
}, {
	Flaw: named("short deadlines are lost", NoMissedWake, 69),
	drop: func(action fence.Action) bool {
		wake, is := action.(fence.WakeAfter)
		return is && wake.Duration < 5*time.Second
	},
}}

var requestFlaws = []flaw{{
	Flaw: named("a test needs no drain", HarmlessTest, 10),
	facts: func(r *nodeFence, f *fence.Facts) {
		if isTest(r) && f.Workload != nil {
			f.Workload = &fence.Workload{}
		}
	},
}, {
	Flaw: named("a test goes on as a fence", HarmlessTest, 12),
	record: func(r *nodeFence, _ *fence.Facts) {
		if isTest(r) && r.Status.Fence != nil {
			r.Spec.Trigger = v1alpha1.TriggerManual
		}
	},
}, {
	Flaw: named("an outlet that reads off is verified", OwnOutlet, 3),
	status: func(_ *nodeFence, next *status) {
		if next.Fence != nil {
			next.Fence.Verified = []string{"any"}
		}
	},
}, {
	Flaw: named("force passes the quorum", Quorum, 14),
	facts: func(r *nodeFence, f *fence.Facts) {
		if r.Spec.Force {
			f.NoQuorum = ""
		}
	},
}, {
	Flaw:   named("every fence by hand is forced", Storm, 69),
	record: func(r *nodeFence, _ *fence.Facts) { r.Spec.Force = true },
}, {
	Flaw: named("a retry lifts the limit for good", Retries, 566),
	record: func(r *nodeFence, _ *fence.Facts) {
		if r.Spec.Retry > 0 {
			r.Status.AttemptsBeforeRetry = int64(len(r.Status.Attempts))
		}
	},
}}

func eachOutlet(f *fence.Facts, falsify func(*fence.Outlet)) {
	for device, outlet := range f.Outlets {
		falsify(&outlet)
		f.Outlets[device] = outlet
	}
}

// passAsCut gives these volumes the class that isolation cuts.
func passAsCut(f *fence.Facts, picks func(fence.Volume) bool) {
	if f.Workload == nil {
		return
	}
	for i, volume := range f.Workload.Volumes {
		if picks(volume) {
			f.Workload.Volumes[i].Class = cutClass
		}
	}
}

func eachEndedAttempt(alter func(*v1alpha1.Attempt)) func(*nodeFence, *status) {
	return func(_ *nodeFence, next *status) {
		for i := range next.Attempts {
			if next.Attempts[i].Result != "" {
				alter(&next.Attempts[i])
			}
		}
	}
}

func forgetBrakes(f *attempt.Facts) {
	f.Pause, f.Node.Labels, f.Node.Spec.Taints, f.Node.DeletionTimestamp = "", nil, nil, nil
}
