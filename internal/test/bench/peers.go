package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/installation"
)

const powerLossTarget = 2 * time.Second

// ward is a pool of ten machines that die in turn. Each is back in service before the next one dies.
type ward struct {
	*session
	rig    *installation.Installation
	pool   *installation.Pool
	deaths int
}

func (s *session) newWard(ctx context.Context, r *installation.Installation) (w *ward, err error) {
	w = &ward{session: s, rig: r}
	if w.pool, err = r.AddPool(ctx, "ward", 10, installation.RealMachine()); err != nil {
		return nil, err
	}
	// This only shortens the time between trials.
	w.pool.Policy.Spec.StableFor = &metav1.Duration{Duration: time.Second}
	return w, w.pool.Protect(ctx)
}

func losePower(m *fakenodes.Machine) { m.SetPower(false) }

// kill returns the time from the start of each strike until the machine's database was bound elsewhere.
func (w *ward) kill(ctx context.Context, trials int, strike func(*fakenodes.Machine)) (figure.Times, error) {
	times := make(figure.Times, trials)
	for i := range times {
		victim := w.pool.Machines[w.deaths%len(w.pool.Machines)]
		w.deaths++
		db, err := w.rig.Datacenter.AddDatabase(ctx, victim, w.pool.Labels)
		if err := errors.Join(err, w.pool.AwaitPeers(ctx), clock.Sleep(ctx, rand.N(2*time.Second))); err != nil {
			return nil, err
		}
		c := casualty{pool: w.pool, db: db, died: time.Now()}
		strike(victim)
		bound, _, err := installation.AwaitMove(ctx, db, victim)
		times[i], c.took = bound.Sub(c.died), bound.Sub(c.died)
		if err := errors.Join(
			err,
			w.sayTimeline(ctx, &c),
			w.pool.AwaitRecovery(ctx, victim, c.died),
			c.checkDisk(),
		); err != nil {
			return nil, err
		}
		statefulSets := w.Client.AppsV1().StatefulSets(db.Namespace)
		if err := statefulSets.Delete(ctx, fakenodes.DatabaseName, metav1.DeleteOptions{}); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// peers measures the deaths that a node's peers make quick.
func (s *session) peers(ctx context.Context) error {
	r, err := s.startRig(ctx)
	if err != nil {
		return err
	}
	stock, err := s.dieUnprotected(ctx, r)
	if err != nil {
		return err
	}
	w, err := s.newWard(ctx, r)
	if err != nil {
		return err
	}
	powerLoss, err := w.kill(ctx, 10, losePower)
	if err != nil {
		return err
	}
	leader, err := w.loseLeaders(ctx, 3)
	if err != nil {
		return err
	}
	w.pool.Policy.Spec.LostFor = &metav1.Duration{Duration: 2 * time.Second}
	if err := w.pool.UpdatePolicy(ctx); err != nil {
		return err
	}
	freeze, err := w.kill(ctx, 6, (*fakenodes.Machine).Freeze)
	if err != nil {
		return err
	}

	against := func(work string, times figure.Times, target time.Duration) row {
		return row{
			work: work, tenure: times.String(), baseline: stock.String(),
			ratio:  fmt.Sprintf("%.1f times faster", ratio(stock.Median(), times.Median())),
			target: fmt.Sprintf("all within %v s", target.Seconds()), met: slices.Max(times) <= target,
		}
	}
	first := against("A node loses power, with a verified outlet", powerLoss, powerLossTarget)
	first.target += ", 25 times faster"
	first.met = first.met && ratio(stock.Median(), powerLoss.Median()) >= 25
	s.report(first)
	s.report(against("A node freezes whole, with `lostFor: 2s`", freeze, 3500*time.Millisecond))
	s.report(against("The leading controller's node loses power", leader, 10*time.Second))
	return nil
}

// dieUnprotected is the baseline: nodes lose power, and get the out-of-service taint as soon as they are NotReady.
func (s *session) dieUnprotected(ctx context.Context, r *installation.Installation) (figure.Times, error) {
	times := make(figure.Times, 10)
	var dying errgroup.Group
	for i := range times {
		dying.Go(func() error {
			c := casualty{death: death{stock: true, noWitness: true, powerLoss: true}}
			if err := c.prepare(ctx, r, fmt.Sprint("stock", i), 2); err != nil {
				return err
			}
			err := errors.Join(clock.Sleep(ctx, rand.N(20*time.Second)), c.die(ctx, r))
			times[i] = c.took
			// A node that stayed dead would count towards the controller's limit on suspects.
			return errors.Join(
				err,
				s.Client.CoreV1().Nodes().Delete(ctx, c.pool.Machines[0].Name, metav1.DeleteOptions{}),
			)
		})
	}
	return times, dying.Wait()
}

// loseLeaders has the leading controller die with each machine. It is only stopped, because a standby on the same host
// would have proof of a real death, and would not wait for the Lease.
func (w *ward) loseLeaders(ctx context.Context, trials int) (times figure.Times, _ error) {
	for range trials {
		leader, err := w.rig.Leader(ctx)
		if err != nil {
			return nil, err
		}
		took, err := w.kill(ctx, 1, func(m *fakenodes.Machine) {
			leader.Signal(syscall.SIGSTOP)
			m.SetPower(false)
		})
		if err != nil {
			return nil, err
		}
		times = append(times, took...)
		leader.Kill()
		// The new standby must have heard every kubelet, as one that has been running for a while has.
		if _, err := w.rig.StartController(ctx, nil); err != nil {
			return nil, err
		}
		if err := clock.Sleep(ctx, 11*time.Second); err != nil {
			return nil, err
		}
	}
	return times, nil
}
