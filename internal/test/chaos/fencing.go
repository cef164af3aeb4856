package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/fakenodes"
	"github.com/tenure/tenure/internal/test/lab/installation"
	"github.com/tenure/tenure/internal/test/lab/lan"
)

// controllers are the two controller replicas. The first gets only gentle faults, and so lives through the whole run.
type controllers struct {
	*journal
	installation *installation.Installation
	live         [2]*installation.Controller
}

func startControllers(
	ctx context.Context, cluster *lab.Cluster, program string, j *journal,
) (c *controllers, err error) {
	c = &controllers{journal: j}
	c.installation, err = installation.Start(ctx, cluster, program)
	for i := range c.live {
		if err == nil {
			c.live[i], err = c.installation.StartController(ctx, nil)
		}
	}
	return c, err
}

func (c *controllers) strike(ctx context.Context) error {
	if c.live[0].Exited() {
		return fmt.Errorf("a controller exited, though only its network had failed:\n%s", c.live[0].Tail())
	}
	if c.live[1].Exited() {
		c.live[1].Network.Close()
		if err := persist(ctx, "a controller runs", func() (err error) {
			c.live[1], err = c.installation.StartController(ctx, nil)
			return err
		}); err != nil {
			return err
		}
	}
	i := rand.IntN(len(c.live))
	f := pickFault(i == 0)
	c.note("controllers", f.name+" of "+c.live[i].Identity)
	f.inflict(ctx, victim{c.live[i].Process, c.live[i].Network})
	return clock.Sleep(ctx, longestFault/2)
}

func (c *controllers) lead(ctx context.Context) (name, port string, err error) {
	c.live[1].Signal(syscall.SIGTERM)
	return "the controller", c.live[0].Port, lab.Until(
		ctx,
		"the first controller leads",
		func(ctx context.Context) (bool, error) {
			leader, err := c.installation.Leader(ctx)
			return leader == c.live[0], err
		},
	)
}

// nodes are the machines, which die in turn. There are enough of them that none is fenced three times in an hour.
type nodes struct {
	*journal
	installation *installation.Installation
	pool         *installation.Pool
	// deaths counts each machine's deaths, and moves has the time that the work took to move after each death.
	deaths map[*fakenodes.Machine]int
	moves  []time.Duration
	disks  []*fakenodes.Database

	mu    sync.Mutex
	dying *fakenodes.Machine
	// pausing has the machines that are paused, or have only just resumed.
	pausing sync.Map
}

const (
	machines, rackSize = 24, 4
	rackLabel          = "example.com/rack"
	packetLoss         = 5
	lostFor            = 2 * time.Second
)

func startNodes(ctx context.Context, in *installation.Installation, j *journal) (n *nodes, err error) {
	n = &nodes{journal: j, installation: in, deaths: map[*fakenodes.Machine]int{}}
	if n.pool, err = in.AddPool(ctx, "node", machines, installation.RealMachine()); err != nil {
		return nil, err
	}
	for i, m := range n.pool.Machines {
		m.Impair(func(f *lan.Faults) { f.Loss = packetLoss })
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"rack-%d"}}}`, rackLabel, i/rackSize)
		_, patchErr := in.Client.CoreV1().Nodes().Patch(ctx, m.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		err = errors.Join(err, patchErr)
	}
	// A rack is within the default maxUnhealthy, so only the brake for failure domains protects it.
	n.pool.Policy.Spec.LostFor, n.pool.Policy.Spec.FailureDomain = &metav1.Duration{Duration: lostFor}, rackLabel
	return n, errors.Join(err, n.keepBusy(ctx, n.pool.Machines...), n.pool.Protect(ctx), n.pool.AwaitPeers(ctx))
}

// keepBusy gives every machine a pod, or a brake would hide a false fence.
func (n *nodes) keepBusy(ctx context.Context, machines ...*fakenodes.Machine) error {
	return persist(ctx, "the machines have pods", func() error {
		namespace, err := n.installation.Datacenter.NewNamespace(ctx)
		for _, m := range machines {
			err = errors.Join(err, n.installation.Datacenter.AddPods(ctx, namespace, m, 1))
		}
		return err
	})
}

func (n *nodes) strike(ctx context.Context) error {
	m := n.pool.Machines[len(n.moves)%machines]
	n.mu.Lock()
	n.dying = m
	n.mu.Unlock()
	var db *fakenodes.Database
	if err := persist(ctx, "a database runs", func() (err error) {
		db, err = n.installation.Datacenter.AddDatabase(ctx, m, n.pool.Labels)
		return err
	}); err != nil {
		return err
	}

	began := time.Now()
	n.deaths[m]++
	switch rand.IntN(4) {
	case 0:
		n.note("node deaths", "hang of "+m.Name)
		m.Hang()
	case 1:
		n.note("node deaths", "partition of "+m.Name)
		m.CutOff(true)
	case 2:
		n.note("node deaths", "freeze of "+m.Name)
		m.Freeze()
	default:
		n.note("node deaths", "power loss of "+m.Name)
		m.SetPower(false)
	}
	bound, _, err := installation.AwaitMove(ctx, db, m)
	if err != nil {
		return n.explain(ctx, m, err)
	}
	n.moves, n.disks = append(n.moves, bound.Sub(began)), append(n.disks, db)
	m.CutOff(false)
	if err := n.pool.AwaitRecovery(ctx, m, began); err != nil {
		return n.explain(ctx, m, err)
	}
	return errors.Join(n.keepBusy(ctx, m), persist(ctx, "the database is deleted", func() error {
		return client.IgnoreNotFound(
			n.installation.Client.AppsV1().StatefulSets(db.Namespace).
				Delete(ctx, fakenodes.DatabaseName, metav1.DeleteOptions{}),
		)
	}))
}

func (n *nodes) recordsOf(ctx context.Context, m *fakenodes.Machine) []*v1alpha1.NodeFence {
	records, _ := n.pool.RecordsOf(ctx, m) // It reads a cache.
	return records
}

func (n *nodes) explain(ctx context.Context, m *fakenodes.Machine, err error) error {
	for _, record := range n.recordsOf(ctx, m) {
		for _, step := range record.Status.Timeline {
			err = fmt.Errorf(
				"%w\n  %s %s %s: %s", err, record.Name, step.Time.Format(time.TimeOnly), step.Reason, step.Message,
			)
		}
	}
	return err
}

func (n *nodes) judge(ctx context.Context, out io.Writer) (err error) {
	falseFences, overlaps, byPeers := 0, 0, 0
	for _, m := range n.pool.Machines {
		fences := slices.DeleteFunc(
			n.recordsOf(ctx, m), func(r *v1alpha1.NodeFence) bool { return r.Status.Fence == nil },
		)
		for _, record := range fences {
			if strings.HasPrefix(record.Status.Evidence, "its peers have lost") {
				byPeers++
			}
		}
		if extra := max(m.PowerCuts(), len(fences)) - n.deaths[m]; extra != 0 {
			falseFences += extra
			err = errors.Join(
				err,
				n.explain(
					ctx,
					m,
					fmt.Errorf(
						"%s died %d times, and had %d power cuts and %d fences", m.Name, n.deaths[m], m.PowerCuts(),
						len(fences),
					),
				),
			)
		}
	}
	for _, db := range n.disks {
		spells, readErr := db.Disk.Read()
		overlaps, err = overlaps+len(spells.Overlaps()), errors.Join(err, readErr)
	}
	if overlaps > 0 || len(n.moves) == 0 {
		return errors.Join(err, fmt.Errorf("in %d deaths, a disk had two writers %d times", len(n.moves), overlaps))
	}
	if byPeers == 0 {
		err = errors.Join(
			err,
			errors.New("no fence rested on the peers' reports, so the run says nothing about lostFor"),
		)
	}
	slices.Sort(n.moves)
	fmt.Fprintf(
		out,
		"  %d nodes: %d deaths, all fenced, %d of them as lost, with the pod bound elsewhere after a median of %s and at most %s; %d false fences; no disk had two writers\n",
		machines,
		len(n.moves),
		byPeers,
		figure.Duration(n.moves[len(n.moves)/2]),
		figure.Duration(slices.Max(n.moves)),
		falseFences,
	)
	return err
}
