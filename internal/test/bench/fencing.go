package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/footprint"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

const fenceTarget = 15 * time.Second

var withNodes = lab.Options{ControllerManager: true, Scheduler: true}

// death is a way for a node to die, with what stands ready for it.
type death struct {
	work string
	// ipmiAgent is empty for Redfish.
	ipmiAgent                            string
	noWitness, noPeers, powerLoss, stock bool
}

// casualty is one trial: a pool with a database on its first machine.
type casualty struct {
	death
	pool *installation.Pool
	db   *fakenodes.Database
	died time.Time
	took time.Duration
	// pastDue is how much of that came after the silence had lasted as long as the default policy asks.
	pastDue time.Duration
}

func (s *session) startRig(ctx context.Context) (*installation.Installation, error) {
	r, err := installation.Start(ctx, s.Cluster, s.programs.Tenure)
	for i := 0; i < 2 && err == nil; i++ {
		_, err = r.StartController(ctx, nil)
	}
	return r, err
}

func (c *casualty) prepare(ctx context.Context, r *installation.Installation, name string, size int) (err error) {
	machine := installation.RealMachine()
	if machine.Peers = !c.noWitness && !c.noPeers; c.noWitness {
		machine.WitnessInterval = 0
	}
	if c.pool, err = r.AddPool(ctx, name, size, machine); err != nil {
		return err
	}
	if c.ipmiAgent != "" {
		if err := c.pool.UseIPMI(c.ipmiAgent); err != nil {
			return fmt.Errorf("%w; `make agents` installs the IPMI server", err)
		}
	}
	if c.db, err = r.Datacenter.AddDatabase(ctx, c.pool.Machines[0], c.pool.Labels); err != nil || c.stock {
		return err
	}
	return c.pool.Protect(ctx)
}

func (c *casualty) die(ctx context.Context, r *installation.Installation) error {
	victim := c.pool.Machines[0]
	if c.powerLoss {
		victim.SetPower(false)
	} else {
		victim.Hang()
	}
	c.died = time.Now()
	if c.stock {
		if err := taintWhenNotReady(ctx, r, victim.Name); err != nil {
			return err
		}
	}
	bound, _, err := installation.AwaitMove(ctx, c.db, victim)
	if c.took = bound.Sub(c.died); err != nil || c.noWitness {
		return err
	}
	records, err := c.pool.RecordsOf(ctx, victim)
	if err != nil || len(records) == 0 {
		return errors.Join(err, fmt.Errorf("the work of %s moved without a record", victim.Name))
	}
	last := records[0].Status.LastHeartbeats
	c.pastDue = min(bound.Sub(last.Witness.Time)-10*time.Second, bound.Sub(last.Kubelet.Time)-11*time.Second)
	return nil
}

// killInTurn leaves a random gap of up to 8 s before each death, and returns once all the work has moved.
func killInTurn(ctx context.Context, r *installation.Installation, all []*casualty, leastGap time.Duration) error {
	var dying errgroup.Group
	for _, c := range all {
		if err := clock.Sleep(ctx, leastGap+rand.N(8*time.Second-leastGap)); err != nil {
			return err
		}
		dying.Go(func() error { return c.die(ctx, r) })
	}
	return dying.Wait()
}

func (c *casualty) checkDisk() error {
	if spells, err := c.db.Disk.Read(); err != nil || len(spells.Overlaps()) > 0 {
		return fmt.Errorf("the disk of %s shows two writers, or cannot be read: %v, %w", c.pool.Name, spells, err)
	}
	return nil
}

// taintWhenNotReady is the best that an administrator, or a script, can do without fencing.
func taintWhenNotReady(ctx context.Context, r *installation.Installation, name string) error {
	nodes := r.Client.CoreV1().Nodes()
	return lab.Until(ctx, name+" is NotReady", func(ctx context.Context) (tainted bool, err error) {
		err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
			node, err := nodes.Get(ctx, name, metav1.GetOptions{})
			if tainted = err == nil && node.Status.Conditions[0].Status != corev1.ConditionTrue; tainted {
				node.Spec.Taints = append(
					node.Spec.Taints,
					corev1.Taint{
						Key:    corev1.TaintNodeOutOfService,
						Value:  "nodeshutdown",
						Effect: corev1.TaintEffectNoExecute,
					},
				)
				_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
			}
			return err
		})
		return tainted, err
	})
}

func (s *session) fence(ctx context.Context) error {
	var (
		stock     = death{stock: true, noWitness: true}
		redfish   = death{work: "hangs, with a witness and Redfish"}
		ipmi      = death{work: "hangs, with a witness and `ipmi`", ipmiAgent: "ipmi"}
		ipmilan   = death{work: "hangs, with a witness and `fence_ipmilan`", ipmiAgent: "fence_ipmilan"}
		noPeers   = death{work: "hangs, with a witness that has no peers", noPeers: true}
		noWitness = death{work: "hangs, without a witness", noWitness: true}
		powerLoss = death{work: "loses power, without a witness", noWitness: true, powerLoss: true}
	)
	overlapping := slices.Concat(
		slices.Repeat([]death{stock}, 10), slices.Repeat([]death{noWitness, powerLoss}, 3),
		slices.Repeat([]death{ipmilan}, 6),
	)
	// These kinds are compared with each other, so they take turns and meet the same load on the host.
	compared := slices.Repeat([]death{redfish, ipmi, noPeers}, 6)
	r, err := s.startRig(ctx)
	if err != nil {
		return err
	}
	// With one death in four, the brakes keep their defaults.
	const poolSize = 4
	var casualties []*casualty
	var preparing errgroup.Group
	preparing.SetLimit(6)
	for i, d := range slices.Concat(overlapping, compared) {
		c := &casualty{death: d}
		casualties = append(casualties, c)
		preparing.Go(func() error { return c.prepare(ctx, r, fmt.Sprint("pool", i+1), poolSize) })
	}
	if err := preparing.Wait(); err != nil {
		return err
	}
	s.say("Killing %d nodes, one after another", len(casualties))
	if err := killInTurn(ctx, r, casualties[:len(overlapping)], 0); err != nil {
		return err
	}
	// A fence comes 8 to 12 s after its death. Two at once would slow each other by more than the comparisons allow.
	if err := killInTurn(ctx, r, casualties[len(overlapping):], 5*time.Second); err != nil {
		return err
	}

	times := map[death]figure.Times{}
	for _, c := range casualties {
		times[c.death] = append(times[c.death], c.took)
		if err := c.checkDisk(); err != nil {
			return err
		}
		if c.death == redfish || c.death == noPeers {
			s.say("A node %s, and its silence ends after %s", c.work, figure.Duration(c.took-c.pastDue))
			if err := s.sayTimeline(ctx, c); err != nil {
				return err
			}
		}
	}
	for _, d := range []death{redfish, ipmi, ipmilan, noPeers, noWitness, powerLoss} {
		faster := ratio(times[stock].Median(), times[d].Median())
		result := row{
			work:     "A node " + d.work,
			tenure:   times[d].String(),
			baseline: times[stock].String(),
			ratio:    fmt.Sprintf("%.1f times faster", faster),
		}
		if !d.noWitness {
			result.target, result.met = "all within 15 s, 4 times faster", slices.Max(times[d]) <= fenceTarget &&
				faster >= 4
		}
		s.report(result)
	}
	s.comparePeers(casualties, redfish, noPeers)
	if err := s.compareAgents(ctx, casualties, redfish, ipmi); err != nil {
		return err
	}
	if err := s.fullNode(ctx, r); err != nil {
		return err
	}
	return s.frozenConnections(ctx, r, times[redfish])
}

// comparePeers leaves out the wait for the heartbeats to be overdue, which depends on when they were last sent.
func (s *session) comparePeers(casualties []*casualty, with, without death) {
	times := map[death]figure.Times{}
	for _, c := range casualties {
		times[c.death] = append(times[c.death], c.pastDue)
	}
	s.report(row{
		work:   "From the end of a hung node's silence to its pod bound elsewhere, with peers",
		tenure: times[with].String(), baseline: times[without].String() + " (no peers)",
		ratio:  fmt.Sprintf("%.2f", ratio(times[with].Median(), times[without].Median())),
		target: "no slower, to 0.1 s", met: times[with].Median() <= times[without].Median()+100*time.Millisecond,
	})
}

// compareAgents leaves out the time to notice a death. That is the same for every agent, and varies by seconds.
func (s *session) compareAgents(ctx context.Context, casualties []*casualty, redfish, ipmi death) error {
	times := map[death]figure.Times{}
	for _, c := range casualties {
		records, err := c.pool.Records(ctx)
		if err != nil {
			return err
		}
		if len(records) > 0 {
			times[c.death] = append(times[c.death], c.died.Add(c.took).Sub(fence.Began(records[0])))
		}
	}
	s.report(row{
		work:   "From a hung node's record to its pod bound elsewhere, with `ipmi`",
		tenure: times[ipmi].String(), baseline: times[redfish].String() + " (Redfish)",
		ratio:  fmt.Sprintf("%.2f", ratio(times[ipmi].Median(), times[redfish].Median())),
		target: "at most 0.5 s later", met: times[ipmi].Median() <= times[redfish].Median()+500*time.Millisecond,
	})
	return nil
}

// frozenConnections freezes the leader's open connections as the node dies. New connections still work.
func (s *session) frozenConnections(ctx context.Context, r *installation.Installation, usual figure.Times) error {
	var times figure.Times
	for i := range 3 {
		var c casualty
		if err := c.prepare(ctx, r, fmt.Sprint("frozen", i), 4); err != nil {
			return err
		}
		leader, err := r.Leader(ctx)
		if err != nil {
			return err
		}
		leader.Network.FreezeOpen()
		if err := errors.Join(c.die(ctx, r), s.sayTimeline(ctx, &c)); err != nil {
			return err
		}
		times = append(times, c.took)
	}
	s.report(row{
		work: "A node hangs, and the controller's open connections freeze", tenure: times.String(),
		baseline: usual.String() + " (none frozen)", ratio: fmt.Sprintf("%.2f", ratio(times.Median(), usual.Median())),
		target: "at most 6 s later", met: slices.Max(times) <= slices.Max(usual)+6*time.Second,
	})
	return nil
}

func (s *session) fullNode(ctx context.Context, r *installation.Installation) error {
	const pods = 110
	var c casualty
	if err := c.prepare(ctx, r, "full", 4); err != nil {
		return err
	}
	if err := r.Datacenter.AddPods(ctx, c.db.Namespace, c.pool.Machines[0], pods-1); err != nil {
		return err
	}
	if err := clock.Sleep(ctx, 5*time.Second); err != nil {
		return err
	}
	if err := c.die(ctx, r); err != nil {
		return err
	}
	var release time.Duration
	err := lab.Until(ctx, "the node is released", func(ctx context.Context) (bool, error) {
		records, err := c.pool.Records(ctx)
		if err != nil {
			return false, err
		}
		status := records[0].Status
		i := slices.IndexFunc(status.Timeline, func(step v1alpha1.Step) bool { return step.Reason == "Released" })
		if i >= 0 {
			release = status.Timeline[i].Time.Sub(status.Fence.Time.Time)
		}
		return i >= 0, nil
	})
	s.report(row{
		work: fmt.Sprintf(
			"A node of %d pods hangs", pods,
		),
		tenure: fmt.Sprintf(
			"%s; all released %s after the confirmed fence", figure.Duration(c.took), figure.Duration(release),
		),
		target: "released within 2 s",
		met:    release <= 2*time.Second,
	})
	return err
}

func soak(nodes int) func(*session, context.Context) error {
	return func(s *session, ctx context.Context) error { return s.soak(ctx, nodes) }
}

func (s *session) soak(ctx context.Context, nodes int) error {
	const span, blindSeconds = 10 * time.Minute, "tenure_monitor_blind_seconds_total"
	r, err := s.startRig(ctx)
	if err != nil {
		return err
	}
	r.Datacenter.UseLAN(lan.Loopback())
	var c casualty
	s.say("Booting %d machines", nodes)
	if err := c.prepare(ctx, r, "worker", nodes); err != nil {
		return err
	}
	for _, m := range c.pool.Machines[1:] {
		if err := r.Datacenter.AddPods(ctx, c.db.Namespace, m, 1); err != nil {
			return err
		}
	}
	leader, err := r.Leader(ctx)
	if err != nil {
		return err
	}
	blindBefore, err := leader.Metric(ctx, blindSeconds)
	if err != nil {
		return err
	}

	s.say("Leaving them alone for %v", span)
	if err := clock.Sleep(ctx, span); err != nil {
		return err
	}
	records, err := c.pool.Records(ctx)
	if err != nil {
		return err
	}
	blind, err := leader.Metric(ctx, blindSeconds)
	if err != nil {
		return err
	}
	if err := c.die(ctx, r); err != nil {
		return err
	}
	peak, err := footprint.Peak(leader.PID())
	s.report(row{
		work: fmt.Sprintf("%d nodes under Enforce for %v, and then one hangs", nodes, span),
		tenure: fmt.Sprintf("%d NodeFences; blind for %.1f s; %s resident; bound elsewhere after %s",
			len(records), blind-blindBefore, figure.Megabytes(peak), figure.Duration(c.took)),
		target: "none, under 150 MB, within 15 s", met: len(records) == 0 && peak < 150e6 && c.took <= fenceTarget,
	})
	return err
}
