package candidate_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tenure/tenure/internal/lease/candidate"
	"github.com/tenure/tenure/internal/lease/leasekind"
	"github.com/tenure/tenure/internal/lease/stamp"
	"github.com/tenure/tenure/internal/test/expect"
)

// TestScenarios plays the files in testdata. Each block is a list of commands, followed by what the candidates did.
// After a change of behaviour, run it with -rewrite and read the diff.
//
// The timings are the defaults: L is 15 s, D is 10 s and P is 2 s, so the margin is 1 s. Routine renewals and reads
// are printed only after `trace`.
//
// Commands for the process P:
//
//	start P [identity= L= D= P= drain= drain-timeout= foreign-silence= foreign-release= labels=(k:v,...)
//	         skip-release needs-permit    drain is how long its work takes to return once cancelled
//	         host=]                       processes on one host can prove each other's death
//	stop P, crash P, pause P, resume P
//	return P                              its work returns of its own accord
//	lapse P                               its work finds the term over before the machine does
//	permit P [withdrawn]                  it wins or loses the legacy lock
//	fit P, unfit P                        its replica becomes able, or unable, to do the work
//	renew P                               its work asks for a renewal at once
//	skew P by=D                           its wall clock steps
//	trace P [requests] [watches] [deadlines] [holders] [records]
//
// Commands for its network:
//
//	cut P, freeze P                       every message is lost; after freeze, only until it reconnects
//	hold P [requests] [replies] [events]  these wait until the network heals
//	delay P by=D                          replies and events are late
//	answer P VERB=RESULT [times=N|always] [retry-after=D] [lands]
//	evacuate P                            its claims are refused
//	heal P                                all of the above end
//	end-watch P
//	replay P [deleted]                    a watch gives it the saved version, as a stale cache does
//
// Other commands:
//
//	wait D
//	lease                                 prints the Lease
//	delete, handoff [to=IDENTITY], ask-to-renew
//	edit [labels=(k:v,...)] [annotations=(k:v,...)] [finalizer] [strategy] [unstamp]
//	foreign [holder=] [duration=] [transitions=] [no-renew-time]   another elector writes the spec
//	save, write-back                      as `kubectl get` and `kubectl replace` do
//	restore                               etcd goes back to the saved version
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld(t)
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			w.output.Reset()
			w.run(command{w, d.Cmd, d.CmdArgs})
			w.play(d.Input)
			return w.output.String()
		})
	})
}

func TestTheUIDIsThatOfTheLeaseLastSeen(t *testing.T) {
	w := newWorld(t)
	w.play("cut a\nstart a")
	expect.Equal(t, "the UID before any read", w.process("a").state.UID(), "")
	w.play("heal a\nwait 3s")
	expect.Equal(t, "the UID", w.process("a").state.UID(), w.lease.UID)
}

func (w *world) play(script string) {
	for line := range strings.Lines(script) {
		name, args, err := datadriven.ParseLine(strings.TrimSpace(line))
		if err != nil {
			w.fail("%v", err)
		}
		w.run(command{w, name, args})
	}
}

// run carries out a command, and everything that follows from it at the same moment.
func (w *world) run(c command) {
	if do := leaseCommands[c.name]; do != nil {
		do(w, c)
	} else if do := processCommands[c.name]; do != nil {
		do(w.process(c.args[0].Key), c)
	} else {
		w.fail("there is no command %q", c.name)
	}
	w.advance(0)
}

// process makes a process when it is first named, so that its network can be set up before it starts.
func (w *world) process(name string) *process {
	for _, p := range w.processes {
		if p.name == name {
			return p
		}
	}
	p := &process{world: w, name: name}
	w.processes = append(w.processes, p)
	return p
}

var processCommands = map[string]func(*process, command){
	"start":  (*process).start,
	"stop":   func(p *process, _ command) { p.step(candidate.Stop{}) },
	"crash":  func(p *process, _ command) { p.crash() },
	"pause":  func(p *process, _ command) { p.paused = true },
	"return": func(p *process, _ command) { p.returnFromWork() },
	"lapse":  func(p *process, _ command) { p.step(candidate.Lapsed{}) },
	"permit": func(p *process, c command) { p.step(candidate.Permit{Granted: !c.has("withdrawn")}) },
	"fit":    func(p *process, _ command) { p.step(candidate.Fitness{Fit: true}) },
	"unfit":  func(p *process, _ command) { p.step(candidate.Fitness{}) },
	"renew":  func(p *process, _ command) { p.step(candidate.RenewNow{}) },
	"skew":   func(p *process, c command) { p.wallSkew += c.duration("by", 0) },
	"trace":  func(p *process, c command) { p.traced = c.words() },
	"resume": func(p *process, _ command) {
		inbox := p.inbox
		p.paused, p.inbox = false, nil
		for _, event := range inbox {
			p.step(event)
		}
	},

	"cut":      func(p *process, _ command) { p.cut = true },
	"freeze":   func(p *process, _ command) { p.frozen = true },
	"hold":     func(p *process, c command) { p.holding = c.words() },
	"delay":    func(p *process, c command) { p.delay = c.duration("by", 0) },
	"evacuate": func(p *process, _ command) { p.evacuated = true },
	"answer": func(p *process, c command) {
		verb, times := c.args[1].Key, math.MaxInt
		if !c.has("always") {
			times = c.number("times", 1)
		}
		result := slices.Index(resultNames, c.text(verb))
		if result < 0 {
			p.fail("there is no result %q", c.text(verb))
		}
		p.answers = append(p.answers,
			&answer{verb, candidate.Result(result), c.duration("retry-after", 0), times, c.has("lands")})
	},
	"heal": func(p *process, _ command) {
		for _, deliver := range p.held {
			p.after(0, deliver)
		}
		p.network = network{}
	},
	"end-watch": func(p *process, _ command) {
		if ended := p.watch; ended != nil {
			p.watch = nil
			p.step(candidate.WatchEnded{ID: ended.id})
		}
	},
	"replay": func(p *process, c command) { p.step(candidate.Watched{Lease: p.saved, Deleted: c.has("deleted")}) },
}

// start begins a run. A process that has run before keeps its configuration and what it knows.
func (p *process) start(c command) {
	if !p.started {
		config := candidate.Config{
			Namespace: "db", Name: "primary", Process: p.name, Identity: cmp.Or(c.text("identity"), p.name),
			Labels:             c.pairs("labels"),
			LeaseDuration:      c.duration("L", candidate.DefaultLeaseDuration),
			RenewDeadline:      c.duration("D", candidate.DefaultRenewDeadline),
			RetryPeriod:        c.duration("P", candidate.DefaultRetryPeriod),
			DrainTimeout:       c.duration("drain-timeout", time.Minute),
			ForeignSilenceWait: c.duration("foreign-silence", 23*time.Second),
			ForeignReleaseWait: c.duration("foreign-release", 2*time.Second),
			SkipRelease:        c.has("skip-release"),
			NeedsPermit:        c.has("needs-permit"),
		}
		p.state, p.drain, p.host = candidate.New(config), c.duration("drain", 0), c.text("host")
	}
	p.started, p.running = true, true
	p.step(candidate.Start{})
}

var leaseCommands = map[string]func(*world, command){
	"wait":       func(w *world, c command) { w.advance(parseOrFail(w, c.args[0].Key, time.ParseDuration)) },
	"lease":      func(w *world, _ command) { w.printLease() },
	"delete":     func(w *world, _ command) { w.deleteLease() },
	"edit":       (*world).edit,
	"foreign":    (*world).writeForeign,
	"save":       func(w *world, _ command) { w.saved = w.lease },
	"write-back": func(w *world, _ command) { w.write(w.saved) },
	"ask-to-renew": func(w *world, _ command) {
		lease := w.lease.DeepCopy()
		held, _ := stamp.Read(lease)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, stamp.RenewAnnotation, held.Term)
		w.write(lease)
	},
	"handoff": func(w *world, c command) {
		lease := w.lease.DeepCopy()
		held, _ := stamp.Read(lease)
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, stamp.HandoffAnnotation, held.Term)
		stamp.SetSuccessor(lease, held.Term, c.text("to"))
		w.write(lease)
	},
	"restore": func(w *world, _ command) {
		// It is a stated limit that tokens fall back after a restore.
		w.lease, w.version, w.highestToken = w.saved, parseOrFail(w, w.saved.ResourceVersion, strconv.Atoi), 0
		for _, p := range w.processes {
			p.watch = nil
		}
	},
}

func (w *world) draft() *coordinationv1.Lease {
	return cmp.Or(w.lease, &coordinationv1.Lease{}).DeepCopy()
}

func (w *world) edit(c command) {
	lease := w.draft()
	for key, value := range c.pairs("labels") {
		metav1.SetMetaDataLabel(&lease.ObjectMeta, key, value)
	}
	for key, value := range c.pairs("annotations") {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, key, value)
	}
	if c.has("finalizer") {
		lease.Finalizers = []string{"example.com/keep"}
	}
	if c.has("strategy") {
		lease.Spec.Strategy = ptr.To(coordinationv1.OldestEmulationVersion)
	}
	if c.has("unstamp") {
		delete(lease.Annotations, stamp.Annotation)
	}
	w.write(lease)
}

// writeForeign leaves the annotations alone, as client-go does. Without a holder it is a release.
func (w *world) writeForeign(c command) {
	lease := w.draft()
	spec := &lease.Spec
	spec.HolderIdentity, spec.RenewTime = ptr.To(c.text("holder")), &metav1.MicroTime{Time: w.wall()}
	spec.LeaseDurationSeconds = ptr.To(int32(c.duration("duration", 15*time.Second).Seconds()))
	if c.has("transitions") {
		spec.LeaseTransitions = ptr.To(int32(c.number("transitions", 0))) //nolint:gosec // The scenarios' counts fit.
	}
	if c.has("no-renew-time") {
		spec.RenewTime = nil
	}
	w.write(lease)
}

func (w *world) printLease() {
	if w.lease == nil {
		w.printf("lease: none")
		return
	}
	lease, spec := w.lease, w.lease.Spec
	offset := func(t *metav1.MicroTime) string {
		if t == nil {
			return "never"
		}
		return t.Sub(time.Unix(1e9, 0)).String()
	}
	w.printf("lease: holder=%q duration=%v acquired=%s renewed=%s transitions=%d", leasekind.Holder(lease),
		leasekind.Duration(lease), offset(spec.AcquireTime), offset(spec.RenewTime),
		ptr.Deref(spec.LeaseTransitions, 0))
	detail := func(format string, args ...any) { fmt.Fprintf(&w.output, "%11s%s\n", "", fmt.Sprintf(format, args...)) }
	if s, stamped := stamp.Read(lease); stamped {
		detail("stamp: term=%s released=%v labels=%v matches=%v", s.Term, s.Released, s.LabelKeys, s.Matches(lease))
	}
	annotations := maps.Clone(lease.Annotations)
	delete(annotations, stamp.Annotation)
	if len(lease.Labels)+len(annotations)+len(lease.Finalizers) > 0 {
		detail("labels=%v annotations=%v finalizers=%v", lease.Labels, annotations, lease.Finalizers)
	}
}

// command is one line of a scenario.
type command struct {
	world *world
	name  string
	args  []datadriven.CmdArg
}

func (c command) find(key string) (datadriven.CmdArg, bool) {
	return (&datadriven.TestData{CmdArgs: c.args}).Arg(key)
}

func (c command) has(key string) bool {
	_, found := c.find(key)
	return found
}

func (c command) text(key string) string {
	arg, _ := c.find(key)
	return strings.Join(arg.Vals, ",")
}

// words are the arguments after the name of the process.
func (c command) words() (words []string) {
	for _, arg := range c.args[1:] {
		words = append(words, arg.Key)
	}
	return words
}

func (c command) pairs(key string) map[string]string {
	arg, _ := c.find(key)
	pairs := map[string]string{}
	for _, pair := range arg.Vals {
		key, value, _ := strings.Cut(pair, ":")
		pairs[key] = value
	}
	return pairs
}

func (c command) duration(key string, fallback time.Duration) time.Duration {
	return parseOrFail(c.world, cmp.Or(c.text(key), fallback.String()), time.ParseDuration)
}

func (c command) number(key string, fallback int) int {
	return parseOrFail(c.world, cmp.Or(c.text(key), strconv.Itoa(fallback)), strconv.Atoi)
}

func parseOrFail[T any](w *world, text string, parse func(string) (T, error)) T {
	value, err := parse(text)
	if err != nil {
		w.fail("%v", err)
	}
	return value
}
