// Package chaos runs real processes on a control plane with two API servers, and keeps breaking all of it. The timings are
// the defaults, except that the policy has the shortest lostFor.
package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/proc"
	"github.com/tenure/tenure/internal/test/lab/relay"
)

// longestFault is longer than a lease duration, and than the time for which a client-go leader can work on without
// renewing.
const longestFault = 30 * time.Second

// monkey breaks one part of the system, one fault at a time.
type monkey interface {
	// strike returns once its fault has healed.
	strike(ctx context.Context) error
}

// journal counts and prints the faults.
type journal struct {
	began    time.Time
	progress io.Writer
	mu       sync.Mutex
	counts   map[string]int
}

func (j *journal) note(whom, fault string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.counts[whom]++
	fmt.Fprintf(j.progress, "%8v  %s: %s\n", time.Since(j.began).Round(time.Second), whom, fault)
}

// Run injects faults for the duration, and then fails if any guarantee was broken.
func Run(ctx context.Context, duration time.Duration, out, progress io.Writer) error {
	cluster, err := lab.Start(
		ctx, lab.Options{ControllerManager: true, Scheduler: true, TwoAPIServers: true, Progress: progress},
	)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	programs, err := fleet.Build(ctx, cluster.Assets, assets.Static)
	if err != nil {
		return err
	}
	j := &journal{began: time.Now(), progress: progress, counts: map[string]int{}}
	elections, err := startElections(ctx, cluster, programs, j)
	if err != nil {
		return err
	}
	controllers, err := startControllers(ctx, cluster, programs.Tenure, j)
	if err != nil {
		return err
	}
	nodes, err := startNodes(ctx, controllers.installation, j)
	if err != nil {
		return err
	}
	monkeys := []monkey{apiServers{cluster, j}, controllers, nodes, bystanders{nodes}, racks{nodes}}
	for range pausers {
		monkeys = append(monkeys, pauses{nodes})
	}
	if err := keepCoresBusy(cluster); err != nil {
		return err
	}
	for _, e := range elections {
		monkeys = append(monkeys, e)
	}

	// The first fifth warms the caches and pools up, so that what grows after it is a leak.
	survivors := []survivor{controllers, elections[0]}
	var sizes [2][]size
	for i, part := range []time.Duration{duration / 5, duration - duration/5} {
		if err := unleash(ctx, monkeys, part); err != nil {
			return err
		}
		if sizes[i], err = measure(ctx, survivors); err != nil {
			return err
		}
	}

	fmt.Fprintf(out, "\nAfter %v of faults:\n", duration)
	for _, whom := range slices.Sorted(maps.Keys(j.counts)) {
		fmt.Fprintf(out, "  %s: %d faults\n", whom, j.counts[whom])
	}
	for _, e := range elections {
		err = errors.Join(err, e.judge(ctx, out))
	}
	return errors.Join(err, nodes.judge(ctx, out), judgeGrowth(out, sizes[0], sizes[1]))
}

func unleash(ctx context.Context, monkeys []monkey, duration time.Duration) error {
	end := time.Now().Add(duration)
	group, ctx := errgroup.WithContext(ctx)
	for _, m := range monkeys {
		group.Go(func() error {
			for clock.Sleep(ctx, time.Second+rand.N(longestFault/2)) == nil && time.Now().Before(end) {
				if err := m.strike(ctx); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// persist retries a step that may have failed only because an API server was down.
func persist(ctx context.Context, what string, try func() error) error {
	var last error
	if err := lab.Until(
		ctx, what, func(context.Context) (bool, error) { last = try(); return last == nil, nil },
	); err != nil {
		return errors.Join(err, last)
	}
	return nil
}

// victim is a process behind a relay.
type victim struct {
	*proc.Process
	network *relay.Relay
}

// fault is something done to a process. A fault that is not gentle may end the process.
type fault struct {
	name   string
	gentle bool
	start  func(victim)
}

var faults = []fault{
	{"partition", true, func(v victim) { v.network.Drop() }},
	{"frozen network", true, func(v victim) { v.network.Freeze() }},
	{"frozen connections", true, func(v victim) { v.network.FreezeOpen() }},
	{"slow network", true, func(v victim) { v.network.Delay(rand.N(time.Second)) }},
	{pause, false, func(v victim) { v.Signal(syscall.SIGSTOP) }},
	{"SIGTERM", false, func(v victim) { v.Signal(syscall.SIGTERM) }},
	{"SIGKILL", false, func(v victim) { v.Kill() }},
}

const pause = "pause"

func pickFault(onlyGentle bool) fault {
	for {
		if f := faults[rand.IntN(len(faults))]; f.gentle || !onlyGentle {
			return f
		}
	}
}

func (f fault) inflict(ctx context.Context, v victim) {
	f.start(v)
	_ = clock.Sleep(ctx, rand.N(longestFault)) // The caller looks at ctx.
	v.network.Heal()
	v.Signal(syscall.SIGCONT)
}

type apiServers struct {
	cluster *lab.Cluster
	*journal
}

func (a apiServers) strike(ctx context.Context) error {
	servers := a.cluster.APIServers()
	server := servers[rand.IntN(len(servers))]
	if rand.IntN(2) == 0 {
		a.note("API servers", "restart")
		return errors.Join(server.Restart(ctx), clock.Sleep(ctx, longestFault))
	}
	a.note("API servers", pause)
	server.Signal(syscall.SIGSTOP)
	err := clock.Sleep(ctx, rand.N(longestFault))
	server.Signal(syscall.SIGCONT)
	return errors.Join(err, clock.Sleep(ctx, longestFault))
}
