package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/footprint"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

const (
	// A FenceDevice lists at most 1,000 nodes.
	largePools, largePoolSize = 3, 1000
	silentNodes               = 900
	// restSpan is the longest time between two routine reads of an outlet, so every outlet is read in it.
	restSpan = 5 * time.Minute
	// scaleTrials is how many nodes die before the storm, and how many in it.
	scaleTrials = 3
)

// atScale has the controller manager mark the silent nodes as NotReady no faster than it would in a real cluster.
var atScale = lab.Options{ControllerManager: true, Scheduler: true, StockRates: true}

// startLargeRig has one controller.
func (s *session) startLargeRig(ctx context.Context) (*installation.Installation, error) {
	r, err := installation.Start(ctx, s.Cluster, s.programs.Tenure)
	if err != nil {
		return nil, err
	}
	r.Direct = true
	r.Datacenter.UseLAN(lan.InMemory())
	// The simulated witnesses need no pods, and thousands of those would only load the control plane.
	err = s.Client.AppsV1().DaemonSets(fence.WitnessNamespace).Delete(ctx, "tenure-witness", metav1.DeleteOptions{})
	if err == nil {
		_, err = r.StartController(ctx, nil)
	}
	return r, err
}

// scale measures the controller in a large cluster: at rest, and while hundreds of nodes are silent.
func (s *session) scale(ctx context.Context) error {
	r, err := s.startLargeRig(ctx)
	if err != nil {
		return err
	}
	leader := r.Controllers()[0]
	casualties := make([]casualty, 2*scaleTrials)
	for i := range casualties {
		if err := casualties[i].prepare(ctx, r, fmt.Sprint("db", i), 2); err != nil {
			return err
		}
	}
	pools, err := s.addLargePools(ctx, r)
	if err != nil {
		return err
	}
	if err := s.rest(ctx, leader); err != nil {
		return err
	}

	calm, err := s.dieInTurn(ctx, r, casualties[:scaleTrials])
	if err != nil {
		return err
	}
	s.say("Cutting %d nodes off", silentNodes)
	for _, m := range pools[0].Machines[:silentNodes] {
		m.CutOff(true)
	}
	// The silent nodes get their records from 55 s on, which is when the first of the next deaths is noticed.
	if err := clock.Sleep(ctx, 47*time.Second); err != nil {
		return err
	}
	stormy, err := s.dieInTurn(ctx, r, casualties[scaleTrials:])
	if err != nil {
		return err
	}
	for _, m := range pools[0].Machines {
		if m.PowerCuts() > 0 {
			return fmt.Errorf("%s was switched off, though %d nodes were silent", m.Name, silentNodes)
		}
	}
	s.report(row{
		work:   fmt.Sprintf("A node hangs while %d of %d others are silent", silentNodes, largePools*largePoolSize),
		tenure: stormy.String(), baseline: calm.String() + " (none silent)",
		ratio:  fmt.Sprintf("%.2f", ratio(stormy.Median(), calm.Median())),
		target: "all within 15 s", met: slices.Max(stormy) <= fenceTarget,
	})
	return nil
}

func (s *session) addLargePools(ctx context.Context, r *installation.Installation) ([]*installation.Pool, error) {
	machine := installation.RealMachine()
	machine.WitnessInterval, machine.Peers = 0, false
	var pools []*installation.Pool
	for i := range largePools {
		s.say("Booting %d machines", largePoolSize)
		pool, err := r.AddPool(ctx, fmt.Sprint("large", i), largePoolSize, machine)
		if err != nil {
			return nil, err
		}
		if err := pool.Protect(ctx); err != nil {
			return nil, err
		}
		pools = append(pools, pool)
	}
	return pools, nil
}

func (s *session) rest(ctx context.Context, leader *installation.Controller) error {
	s.say("Leaving them alone for %v", restSpan)
	var controller, server float64
	var measuring errgroup.Group
	measuring.Go(func() (err error) {
		controller, err = footprint.Cores(ctx, leader.PID(), restSpan)
		return err
	})
	measuring.Go(func() (err error) {
		server, err = footprint.Cores(ctx, s.APIServer().PID(), restSpan)
		return err
	})
	if err := measuring.Wait(); err != nil {
		return err
	}
	peak, err := footprint.Peak(leader.PID())
	s.report(row{
		work:     fmt.Sprintf("The controller at rest, with %d nodes", largePools*largePoolSize),
		tenure:   fmt.Sprintf("%.3f of a core; %s resident", controller, figure.Megabytes(peak)),
		baseline: fmt.Sprintf("%.3f of a core (the API server)", server), ratio: fmt.Sprintf("%.2f", controller/server),
		target: "under 0.1 of a core", met: controller < 0.1,
	})
	return err
}

// dieInTurn starts a death every five seconds, and returns how long each pod took to move.
func (s *session) dieInTurn(
	ctx context.Context, r *installation.Installation, casualties []casualty,
) (figure.Times, error) {
	times := make(figure.Times, len(casualties))
	var dying errgroup.Group
	for i := range casualties {
		dying.Go(func() error {
			if err := clock.Sleep(ctx, time.Duration(i)*5*time.Second); err != nil {
				return err
			}
			if err := casualties[i].die(ctx, r); err != nil {
				return err
			}
			times[i] = casualties[i].took
			return s.sayTimeline(ctx, &casualties[i])
		})
	}
	return times, dying.Wait()
}

// sayTimeline shows how much of a slow move was Tenure's, and how much the control plane's.
func (s *session) sayTimeline(ctx context.Context, c *casualty) error {
	records, err := c.pool.Records(ctx)
	steps := ""
	for _, record := range records {
		for _, step := range record.Status.Timeline {
			if since := step.Time.Sub(c.died); since > 0 && since < c.took {
				steps += fmt.Sprintf("%s %s, ", step.Reason, figure.Duration(since))
			}
		}
	}
	s.say("%s: %sbound %s", c.pool.Name, steps, figure.Duration(c.took))
	return err
}
