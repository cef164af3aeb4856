package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/peers"
	"github.com/tenure/tenure/internal/lease/leaseclient"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/footprint"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

// witness measures the real program at rest, in a cell of the largest size, beside one that has no peers.
func (s *session) witness(ctx context.Context) error {
	r, err := s.startRig(ctx)
	if err != nil {
		return err
	}
	r.Datacenter.UseLAN(lan.Loopback())
	var witnesses []*proc.Process
	machine := installation.RealMachine()
	machine.WitnessInterval = 0
	pool, err := r.AddPool(ctx, "worker", peers.LargestCell, machine)
	if err != nil {
		return err
	}
	for _, m := range pool.Machines {
		witness, err := r.StartWitness(ctx, m, "--peer-bind-address", m.Host.Witness.String())
		if witnesses = append(witnesses, witness); err != nil {
			return err
		}
	}
	alone, err := r.AddPool(ctx, "alone", 1, machine)
	if err != nil {
		return err
	}
	witness, err := r.StartWitness(ctx, alone.Machines[0], "--peer-bind-address", "0")
	if witnesses = append(witnesses, witness); err != nil {
		return err
	}
	if err := pool.Protect(ctx); err != nil {
		return err
	}
	if err := pool.AwaitPeers(ctx); err != nil {
		return err
	}

	cores := make([]float64, len(witnesses))
	var measuring errgroup.Group
	for i, witness := range witnesses {
		measuring.Go(func() (err error) {
			cores[i], err = footprint.Cores(ctx, witness.PID(), time.Minute)
			return err
		})
	}
	if err := measuring.Wait(); err != nil {
		return err
	}
	busiest, baseline := slices.Max(cores[:peers.LargestCell]), cores[peers.LargestCell]
	peak, err := footprint.Peak(witnesses[0].PID())
	s.report(row{
		work:     "A witness at rest, the busiest of a cell of seven",
		tenure:   fmt.Sprintf("%.2f %% of a core; %s resident", 100*busiest, figure.Megabytes(peak)),
		baseline: fmt.Sprintf("%.2f %% of a core (no peers)", 100*baseline),
		ratio:    fmt.Sprintf("%.1f", busiest/baseline),
		target:   "under 1 % of a core",
		met:      busiest < 0.01,
	})
	return err
}

var withManyPeers = lab.Options{ControllerManager: true, Scheduler: true, StockRates: true, RareCollections: true}

// manyPeers has the same ten machines lose power, first alone and then among 1,000 witnesses in this process.
func (s *session) manyPeers(ctx context.Context) error {
	const witnesses, trials = 1000, 5
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // This process collects as rarely as the control plane.
	r, err := s.startLargeRig(ctx)
	if err != nil {
		return err
	}
	w, err := s.newWard(ctx, r)
	if err != nil {
		return err
	}
	few, err := w.kill(ctx, trials, losePower)
	if err != nil {
		return err
	}
	if err := s.addWitnesses(ctx, r, witnesses-len(w.pool.Machines)); err != nil {
		return err
	}
	if err := s.compareWrites(ctx, witnesses); err != nil {
		return err
	}
	many, err := w.kill(ctx, trials, losePower)
	if err != nil {
		return err
	}
	var records v1alpha1.NodeFenceList
	if err := r.Seen.List(ctx, &records); err != nil || len(records.Items) != w.deaths {
		return errors.Join(err, fmt.Errorf("there are %d records for %d deaths", len(records.Items), w.deaths))
	}
	s.report(row{
		work: fmt.Sprintf("A node loses power among %d witnesses", witnesses), tenure: many.String(),
		baseline: few.String() + " (among ten)", ratio: fmt.Sprintf("%.2f", ratio(many.Median(), few.Median())),
		target: "as fast, to 0.2 s, and all within 2 s",
		met:    many.Median() <= few.Median()+200*time.Millisecond && slices.Max(many) <= powerLossTarget,
	})
	return nil
}

// addWitnesses boots machines in batches, as a DaemonSet is rolled out. A witness keeps its short interval until it has
// a cell, and the lab's API server cannot serve many hundreds of those.
func (s *session) addWitnesses(ctx context.Context, r *installation.Installation, count int) error {
	const batch = 165
	for booted := 0; booted < count; booted += batch {
		s.say("Booting more machines: %d of %d", booted, count)
		pool, err := r.AddPool(
			ctx,
			fmt.Sprint("large", booted/batch),
			min(batch, count-booted),
			installation.RealMachine(),
		)
		if err != nil {
			return err
		}
		if err := errors.Join(pool.Protect(ctx), pool.AwaitPeers(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// compareWrites counts every change to a Lease, so the controller's changes of cells count against the witnesses.
func (s *session) compareWrites(ctx context.Context, nodes int) error {
	const span = 110 * time.Second
	s.say("Counting their writes for %v", span)
	client, err := leaseclient.New(s.Admin)
	if err != nil {
		return err
	}
	defer client.Reconnect()
	counting, stop := context.WithTimeout(ctx, span)
	defer stop()
	writes := map[string]int{}
	err = client.Follow(counting, "", metav1.ListOptions{}, func([]*coordinationv1.Lease) {},
		func(lease *coordinationv1.Lease, _ bool) { writes[lease.Namespace]++ })
	if counting.Err() == nil {
		return err
	}
	witnesses, kubelets := writes[fence.WitnessNamespace], writes[corev1.NamespaceNodeLease]
	s.report(row{
		work: fmt.Sprintf("Writes of %d witnesses at rest, in %v", nodes, span), tenure: fmt.Sprint(witnesses),
		baseline: fmt.Sprint(kubelets, " (their kubelets)"), ratio: fmt.Sprintf("%.2f", ratio(witnesses, kubelets)),
		target: "no more", met: witnesses > 0 && witnesses <= kubelets,
	})
	return ctx.Err()
}
