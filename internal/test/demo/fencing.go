package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/installation"
)

// fencing takes the power from a node under a database, hangs the next one, and then cuts half the nodes off.
// All timings are the defaults.
func fencing(ctx context.Context, in *installation.Installation, out io.Writer) error {
	fmt.Fprint(out, "\nFencing: six simulated machines with witnesses and Redfish BMCs, and the real controller.\n\n")
	if _, err := in.StartController(ctx, nil); err != nil {
		return err
	}
	pool, err := in.AddPool(ctx, "worker", 6, installation.RealMachine())
	if err != nil {
		return err
	}
	db, err := in.Datacenter.AddDatabase(ctx, pool.Machines[0], pool.Labels)
	if err != nil {
		return err
	}
	if err := pool.Protect(ctx); err != nil {
		return err
	}
	if err := pool.AwaitPeers(ctx); err != nil {
		return err
	}
	first := pool.Machines[0]
	fmt.Fprintf(out, "%s loses power under a database pod.\n", first.Name)
	if err := tell(
		ctx,
		pool,
		db,
		out,
		func(m *fakenodes.Machine) { m.SetPower(false) },
		v1alpha1.PhaseOff,
	); err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%s gets its power back, and %s hangs under the same pod.\n", first.Name, db.Pod().Spec.NodeName)
	first.SetPower(true)
	if err := tell(ctx, pool, db, out, (*fakenodes.Machine).Hang, v1alpha1.PhaseRecovering); err != nil {
		return err
	}
	return cutOffHalf(ctx, pool, db, out)
}

// tell strikes the database's machine, and prints its fence until the database has moved and the record is in the phase.
func tell(
	ctx context.Context,
	pool *installation.Pool,
	db *fakenodes.Database,
	out io.Writer,
	strike func(*fakenodes.Machine),
	phase v1alpha1.Phase,
) error {
	victim := pool.Machine(db.Pod().Spec.NodeName)
	died, diedInstant, shown := time.Now(), clock.Now(), 0
	strike(victim)
	say := func(after time.Duration, text string) { fmt.Fprintf(out, "  %6.2f s  %s\n", after.Seconds(), text) }

	moved := false
	return lab.Until(ctx, "the database has moved", func(ctx context.Context) (bool, error) {
		records, recordsErr := pool.RecordsOf(ctx, victim)
		spells, diskErr := db.Disk.Read()
		if err := errors.Join(recordsErr, diskErr); err != nil || len(records) == 0 {
			return false, err
		}
		steps := records[0].Status.Timeline
		for _, step := range steps[shown:] {
			say(step.Time.Sub(died), step.Message)
		}
		shown = len(steps)
		if last := spells.Last(); !moved && last.Worker != victim.Name {
			say(last.Start.Sub(diedInstant), "THE DATABASE RUNS ON "+last.Worker+", with its volume")
			moved = true
		}
		return moved && records[0].Status.Phase == phase, nil
	})
}

func cutOffHalf(ctx context.Context, pool *installation.Pool, db *fakenodes.Database, out io.Writer) error {
	// The database's node is among them, so a wrong fence would have something to release.
	half := []*fakenodes.Machine{pool.Machine(db.Pod().Spec.NodeName)}
	for _, m := range pool.Machines {
		if len(half) < 3 && m != half[0] && m.PowerCuts() == 0 {
			half = append(half, m)
		}
	}

	fmt.Fprintf(
		out, "\nA switch fails: %s, %s and %s are cut off, and the database goes on writing.\n", half[0].Name,
		half[1].Name, half[2].Name,
	)
	failed := time.Now()
	for _, m := range half {
		m.Unplug(true)
	}
	told := map[string]bool{}
	follow := func(what string, over func(*v1alpha1.NodeFence) bool) error {
		clear(told)
		return lab.Until(ctx, what, func(ctx context.Context) (bool, error) {
			records, err := pool.Records(ctx)
			for _, record := range records {
				if node := record.Spec.NodeName; slices.Contains(half, pool.Machine(node)) && !told[node] &&
					over(record) {
					told[node] = true
					fmt.Fprintf(out, "  %6.2f s  %s: %s\n", time.Since(failed).Seconds(), node, record.Status.Message)
				}
			}
			return len(told) == len(half), err
		})
	}
	if err := follow(
		"the brake holds", func(r *v1alpha1.NodeFence) bool { return fence.Brake(&r.Status) != nil },
	); err != nil {
		return err
	}
	fmt.Fprintln(out, "The switch is back.")
	for _, m := range half {
		m.Unplug(false)
	}
	if err := follow("the records are closed", fence.Closed); err != nil {
		return err
	}

	cuts := 0
	for _, m := range half {
		cuts += m.PowerCuts()
	}
	spells, err := db.Disk.Read()
	var overlap time.Duration
	for _, o := range spells.Overlaps() {
		overlap += o.Length
	}
	fmt.Fprintf(
		out, "\nPower cuts behind the switch: %d. Time with two writers on the disk: %s.\n", cuts,
		figure.Duration(overlap),
	)
	return err
}
