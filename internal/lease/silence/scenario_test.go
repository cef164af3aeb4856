package silence_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/lease/silence"
	"github.com/tenure/tenure/internal/test/expect"
)

// epoch is the clock's reading when a scenario begins.
const epoch = clock.Instant(time.Hour)

// TestScenarios plays the files in testdata. Each block is a list of commands, followed by the verdicts that changed.
// After a change of behaviour, run it with -rewrite and read the diff.
//
//	start [silent-after=D] [reconnects]    makes the judge, which goes blind after 8 s and so probes every 2 s
//	renew NAME [duration=D] [wrote=D]      renews or creates a Lease; wrote is how far off the sender's clock is
//	edit NAME, delete NAME                 an edit changes the metadata alone
//	wait D
//	lag D                                  everything that enters the stream from now on is this late
//	cut, heal                              the stream loses everything, probes included
//	freeze                                 the connection holds back the changes and loses the probes, until a reconnect
//	break, list                            the stream ends, and starts again from a list
//	pause D                                the judge's process does not run
//	foreign-probe                          a probe comes through that this judge did not send
//	verdicts, verdict NAME, sight          print what the judge says now
//	trace [off]                            prints each probe that is sent
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		m := &monitor{t: t, now: epoch, leases: map[string]*coordinationv1.Lease{}}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			m.output.Reset()
			m.run(d)
			for line := range strings.Lines(d.Input) {
				name, args, err := datadriven.ParseLine(strings.TrimSpace(line))
				expect.Check(t, err)
				m.run(&datadriven.TestData{Cmd: name, CmdArgs: args})
			}
			return m.output.String()
		})
	})
}

// monitor is the shell around a judge, with the API server's Leases and the stream of their changes.
type monitor struct {
	t      *testing.T
	now    clock.Instant
	judge  *silence.Judge
	leases map[string]*coordinationv1.Lease

	stream      []change
	lag         time.Duration
	cut, traced bool
	// held has the changes that a frozen connection keeps back.
	held               []func()
	frozen, reconnects bool

	// unsorted has the lines of one call to the judge, which reports verdicts in no order.
	unsorted []string
	output   strings.Builder
}

type change struct {
	at      clock.Instant
	deliver func()
}

func (m *monitor) run(c *datadriven.TestData) {
	var word string
	if len(c.CmdArgs) > 0 {
		word = c.CmdArgs[0].Key
	}
	parse := func(text string) time.Duration { return expect.Must(time.ParseDuration(cmp.Or(text, "0s")))(m.t) }
	option := func(key string) time.Duration {
		arg, _ := c.Arg(key)
		return parse(strings.Join(arg.Vals, ""))
	}
	switch c.Cmd {
	case "start":
		m.judge = silence.New(option("silent-after"), 8*time.Second, m.report)
		m.reconnects = c.HasArg("reconnects")
		m.list()
	case "renew":
		m.write(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: word}, Spec: coordinationv1.LeaseSpec{
			RenewTime:            &metav1.MicroTime{Time: time.Unix(0, int64(m.now)).Add(option("wrote"))},
			LeaseDurationSeconds: new(int32(option("duration").Seconds())),
		}})
	case "edit":
		lease := m.leases[word].DeepCopy()
		lease.Labels = map[string]string{"edited": "yes"}
		m.write(lease)
	case "delete":
		lease := m.leases[word]
		delete(m.leases, word)
		m.send(func() { m.judge.Remove(lease, m.now) })
	case "wait":
		m.advance(parse(word))
	case "pause":
		m.now = m.now.Add(parse(word))
		return // The next command is the first thing that the process does on waking.
	case "lag":
		m.lag = parse(word)
	case "cut", "heal":
		m.cut = c.Cmd == "cut"
	case "freeze":
		m.frozen = true
	case "break":
		m.cut, m.stream = true, nil
		m.judge.GoBlind()
	case "list":
		m.list()
	case "foreign-probe":
		m.judge.Probed(1<<40, m.now)
	case "verdicts":
		for verdict := range m.judge.Verdicts(m.now) {
			m.describe(verdict)
		}
	case "verdict":
		if verdict, known := m.judge.Verdict(types.NamespacedName{Name: word}, m.now); known {
			m.describe(verdict)
		} else {
			m.printf("no verdict on %s", word)
		}
	case "sight":
		sight := m.judge.Sight(m.now)
		m.printf("sight: since=%s proven=%s", format(sight.Since), format(sight.Proven))
	case "trace":
		m.traced = word != "off"
	default:
		m.t.Fatalf("there is no command %q", c.Cmd)
	}
	m.advance(0)
}

func (m *monitor) list() {
	var leases []*coordinationv1.Lease
	for _, lease := range m.leases {
		leases = append(leases, lease)
	}
	m.cut, m.stream = false, nil
	m.judge.Listed(leases, m.now)
}

func (m *monitor) write(lease *coordinationv1.Lease) {
	m.leases[lease.Name] = lease
	m.send(func() { m.judge.Observe(lease, m.now) })
}

func (m *monitor) send(deliver func()) {
	if m.frozen {
		m.held = append(m.held, deliver)
	} else if !m.cut && m.judge != nil {
		m.stream = append(m.stream, change{m.now.Add(m.lag), deliver})
	}
}

func (m *monitor) probe(number uint64) {
	if !m.frozen {
		m.send(func() { m.judge.Probed(number, m.now) })
	}
	if m.traced {
		m.printf("probe")
	}
}

func (m *monitor) reconnectIfStalled() (wake clock.Instant) {
	stalled, repeat, wake := m.judge.PlanReconnect(m.now)
	if stalled {
		m.printf("reconnect")
		m.frozen = false
		for _, deliver := range m.held {
			m.send(deliver)
		}
		m.held = nil
		m.probe(repeat)
	}
	return wake
}

// advance lets time pass, and calls the judge only when it asked to be called or the stream delivers something.
func (m *monitor) advance(d time.Duration) {
	if m.judge == nil {
		return
	}
	end := m.now.Add(d)
	for range 10_000 {
		m.flush()
		if len(m.stream) > 0 && m.stream[0].at <= m.now {
			m.stream[0].deliver()
			m.stream = m.stream[1:]
			continue
		}
		probe, wake := m.judge.Plan(m.now)
		if probe != 0 {
			m.probe(probe)
		}
		if m.reconnects {
			wake = min(wake, m.reconnectIfStalled())
		}
		m.flush()
		if len(m.stream) > 0 {
			wake = min(wake, m.stream[0].at)
		}
		if m.now = min(wake, end); wake > end {
			return
		}
	}
	m.t.Fatal("the judge never comes to rest")
}

func format(instant clock.Instant) string {
	if instant == 0 {
		return "never"
	}
	return fmt.Sprint(instant.Sub(epoch).Seconds(), "s")
}

func (m *monitor) report(v silence.Verdict) { m.printf("%s becomes %s", v.Lease.Name, v.State) }

func (m *monitor) describe(v silence.Verdict) {
	m.printf("verdict on %s: %s silence=%v heard=%s", v.Lease.Name, v.State, v.Silence, format(v.Heard))
}

func (m *monitor) printf(text string, args ...any) {
	m.unsorted = append(m.unsorted, fmt.Sprintf("%-8s %s\n", format(m.now), fmt.Sprintf(text, args...)))
}

func (m *monitor) flush() {
	slices.Sort(m.unsorted)
	m.output.WriteString(strings.Join(m.unsorted, ""))
	m.unsorted = nil
}

func TestALoopOverTheVerdictsCanStopEarly(t *testing.T) {
	judge := silence.New(0, time.Second, func(silence.Verdict) {})
	for _, name := range []string{"a", "b"} {
		judge.Observe(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}, epoch)
	}
	seen := 0
	for range judge.Verdicts(epoch) {
		seen++
		break
	}
	expect.Equal(t, "verdicts", seen, 1)
}
