package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/lab"
)

// The faults in this file kill no machine, and so must get none fenced.

const (
	// pausers is how many machines may be paused at once.
	pausers      = 6
	longestPause = time.Second
)

// keepCoresBusy runs a process on each core, for as long as the cluster lasts.
func keepCoresBusy(cluster *lab.Cluster) error {
	for range runtime.NumCPU() {
		if _, err := cluster.Run(exec.Command("sh", "-c", "while :; do :; done")); err != nil {
			return err
		}
	}
	return nil
}

// bystanders cuts a kubelet off, and leaves its witness alone.
type bystanders struct{ *nodes }

func (b bystanders) strike(ctx context.Context) error {
	m := b.pool.Machines[rand.IntN(machines)]
	b.mu.Lock()
	dying := b.dying
	b.mu.Unlock()
	if m == dying {
		return nil
	}
	b.note("live nodes", "kubelet of "+m.Name+" cut off")
	m.CutOffKubelet(true)
	defer m.CutOffKubelet(false)
	return clock.Sleep(ctx, rand.N(45*time.Second))
}

// pauses stops a witness, or its whole machine, for a moment.
type pauses struct{ *nodes }

func (p pauses) strike(ctx context.Context) error {
	m, whole := p.pool.Machines[rand.IntN(machines)], rand.IntN(2) == 0
	// Two pauses in a row would be one long pause.
	if _, paused := p.pausing.LoadOrStore(m, true); paused {
		return nil
	}
	defer p.pausing.Delete(m)
	p.note("pauses", map[bool]string{true: "all of ", false: "the witness of "}[whole]+m.Name)
	return errors.Join(m.Pause(ctx, longestPause-rand.N(longestPause/2), whole), clock.Sleep(ctx, longestPause))
}

// racks has a switch fail, which cuts a rack's machines off from everything.
type racks struct{ *nodes }

func (r racks) strike(ctx context.Context) error {
	rack := rand.IntN(machines / rackSize)
	unplug := func(unplugged bool) {
		var switching sync.WaitGroup
		for _, m := range r.pool.Machines[rack*rackSize:][:rackSize] {
			switching.Go(func() { m.Unplug(unplugged) })
		}
		switching.Wait()
	}
	r.note("racks", fmt.Sprint("the switch of rack-", rack, " fails"))
	unplug(true)
	err := clock.Sleep(ctx, lostFor+rand.N(longestFault))
	unplug(false)
	return errors.Join(err, clock.Sleep(ctx, longestFault))
}
