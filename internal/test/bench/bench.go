// Package bench measures Tenure beside a baseline in the same run, and holds it to its targets.
package bench

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/lab/fleet"
)

type benchmark struct {
	name    string
	run     func(*session, context.Context) error
	options lab.Options
}

var benchmarks = []benchmark{
	{name: "handover", run: (*session).handover},
	{name: "operator", run: (*session).operator},
	{name: "crash", run: (*session).crash},
	{name: "requests", run: (*session).requests},
	{name: "overlap", run: (*session).overlap},
	{name: "crowd", run: (*session).crowd},
	{name: "handoff", run: (*session).handoff},
	{name: "redis", run: (*session).redis},
	{name: "sender", run: (*session).sender},
	{name: "monitor", run: (*session).monitor},
	{name: "status", run: (*session).status},
	{name: "evacuate", run: (*session).evacuate},
	{name: "policy", run: (*session).policyCost},
	{name: "fence", run: (*session).fence, options: withNodes},
	{name: "peers", run: (*session).peers, options: withNodes},
	{name: "witness", run: (*session).witness, options: withNodes},
	{name: "peers-1000", run: (*session).manyPeers, options: withManyPeers},
	{name: "check", run: (*session).check, options: withNodes},
	{name: "soak-30", run: soak(30), options: withNodes},
	{name: "soak-300", run: soak(300), options: withNodes},
	{name: "scale", run: (*session).scale, options: atScale},
}

// session is one benchmark's run, on a control plane that no other has worn.
type session struct {
	*lab.Cluster
	programs fleet.Programs
	// cacheDir keeps kubectl out of the home folder.
	cacheDir string
	// nodeIn, if set, puts the replicas of trials in pods.
	nodeIn func(zone string) string
	// withoutProof turns proof of death off in the replicas of trials.
	withoutProof bool
	rows         []row
}

// row is one line of the results.
type row struct {
	work, tenure, baseline, ratio string
	// target is empty for a figure that is only reported.
	target string
	met    bool
}

// Run writes a Markdown table for the named benchmarks, or for all. It fails if a target is missed.
func Run(ctx context.Context, names []string, out, progress io.Writer) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	finder, err := assets.NewFinder(progress)
	if err != nil {
		return err
	}
	programs, err := fleet.Build(ctx, finder, assets.Static)
	if err != nil {
		return err
	}

	var rows []row
	for _, b := range chosen {
		fmt.Fprintf(progress, "\nBenchmark %s\n", b.name)
		b.options.Durable, b.options.Progress = true, progress
		cluster, err := lab.Start(ctx, b.options)
		if err != nil {
			return err
		}
		s := session{Cluster: cluster, programs: programs, cacheDir: cluster.NewFile("cache")}
		err = b.run(&s, ctx)
		cluster.Stop()
		if err != nil {
			return fmt.Errorf("the benchmark %s: %w", b.name, err)
		}
		for _, r := range s.rows {
			fmt.Fprintln(progress, r)
		}
		rows = append(rows, s.rows...)
	}
	return publish(out, rows)
}

func choose(names []string) ([]benchmark, error) {
	var all []string
	for _, b := range benchmarks {
		all = append(all, b.name)
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("there is no benchmark %q: choose from %s", name, strings.Join(all, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool {
		return len(names) > 0 && !slices.Contains(names, b.name)
	}), nil
}

func publish(out io.Writer, rows []row) error {
	fmt.Fprintf(out, "\n%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	fmt.Fprintln(out, "| Work | Tenure | Baseline | Ratio | Target |\n|---|---|---|---|---|")
	var missed []string
	for _, r := range rows {
		fmt.Fprintln(out, r)
		if r.target != "" && !r.met {
			missed = append(missed, r.work)
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the target for: %s", strings.Join(missed, "; "))
	}
	return nil
}

func (r row) String() string {
	switch {
	case r.target == "":
	case r.met:
		r.target += ": met"
	default:
		r.target += ": MISSED"
	}
	return "| " + strings.Join([]string{r.work, r.tenure, r.baseline, r.ratio, r.target}, " | ") + " |"
}

func (s *session) report(r row) { s.rows = append(s.rows, r) }

func (s *session) say(format string, args ...any) {
	fmt.Fprintf(s.Assets.Progress, format+"\n", args...)
}

func ratio[T ~int | ~int64](a, b T) float64 { return float64(a) / float64(b) }
