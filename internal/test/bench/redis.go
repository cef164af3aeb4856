package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/figure"
	"github.com/tenure/tenure/internal/test/lab/fleet"
	"github.com/tenure/tenure/internal/test/lab/redisfleet"
)

// redisSet is a primary with two replicas, under Tenure or under Sentinel.
type redisSet struct {
	servers []redisfleet.Server
	find    redisfleet.Finder
	handOff func() error
	stop    func()
}

// redisContender is a way to run a redisSet. Its trials run so many at once, because most of Sentinel's time is waiting.
type redisContender struct {
	name   string
	start  func(context.Context) (redisSet, error)
	atOnce int
}

// failovers are the results of one contender's trials.
type failovers struct {
	gaps, overlaps figure.Times
	lostWrites     []int64
}

const redisTrials = 10

func (s *session) redis(ctx context.Context) error {
	contenders := []redisContender{
		{"Tenure", s.startRedisExample, 1},
		{"Sentinel's defaults", s.sentinelsWith(), 5},
		{"Sentinel, tuned", s.sentinelsWith("down-after-milliseconds 200", "failover-timeout 2000"), 5},
	}
	for _, killed := range []bool{false, true} {
		work, limit := "a handoff", 100*time.Millisecond
		if killed {
			work, limit = "a killed server", time.Second
		}
		results := make([]failovers, len(contenders))
		for i, c := range contenders {
			s.say("Redis under %s: %s", c.name, work)
			var err error
			if results[i], err = c.measure(ctx, killed); err != nil {
				return fmt.Errorf("%s, %s: %w", c.name, work, err)
			}
		}
		s.reportFailovers(work, limit, results[0], results[1], results[2])
	}
	return nil
}

func (s *session) reportFailovers(work string, limit time.Duration, tenure, defaults, tuned failovers) {
	const baselines = "%v (Sentinel's defaults); %v (tuned)"
	s.report(row{
		work: "Redis: the gap in a client's writes at " + work, tenure: tenure.gaps.String(),
		baseline: fmt.Sprintf(baselines, defaults.gaps, tuned.gaps),
		ratio: fmt.Sprintf(
			"%.3g; %.3g",
			ratio(tenure.gaps.Median(), defaults.gaps.Median()),
			ratio(tenure.gaps.Median(), tuned.gaps.Median()),
		),
		target: "all within " + figure.Duration(limit), met: slices.Max(tenure.gaps) <= limit,
	})
	describe := func(f failovers) string {
		return fmt.Sprintf("%s, and %d writes", figure.Duration(slices.Max(f.overlaps)), slices.Max(f.lostWrites))
	}
	s.report(row{
		work: "The same: the longest time with two primaries, and the most writes lost", tenure: describe(tenure),
		baseline: fmt.Sprintf(baselines, describe(defaults), describe(tuned)),
		target:   "never two primaries", met: slices.Max(tenure.overlaps) == 0,
	})
}

func (s *session) startRedisExample(ctx context.Context) (redisSet, error) {
	example, err := redisfleet.StartExample(ctx, s.Cluster, s.programs.Tenure)
	if err != nil {
		return redisSet{}, err
	}
	handOff := func() error {
		_, _, err := s.asAdmin(ctx, s.programs.Tenure, "handoff", example.Namespace+"/"+redisfleet.Name, "--yes")
		return err
	}
	if err := example.AwaitHealth(ctx); err != nil {
		example.Stop()
		return redisSet{}, err
	}
	return redisSet{example.Servers, example.FindPrimary, handOff, example.Stop}, nil
}

func (s *session) sentinelsWith(settings ...string) func(context.Context) (redisSet, error) {
	return func(ctx context.Context) (redisSet, error) {
		sentinels, err := redisfleet.StartSentinels(ctx, s.Cluster, settings...)
		if err != nil {
			return redisSet{}, err
		}
		return redisSet{sentinels.Servers, sentinels.FindPrimary, sentinels.FailOver, sentinels.Stop}, nil
	}
}

func (c redisContender) measure(ctx context.Context, killed bool) (failovers, error) {
	f := failovers{make(figure.Times, redisTrials), make(figure.Times, redisTrials), make([]int64, redisTrials)}
	trials, ctx := errgroup.WithContext(ctx)
	trials.SetLimit(c.atOnce)
	for i := range redisTrials {
		trials.Go(func() error {
			set, err := c.start(ctx)
			if err != nil {
				return err
			}
			defer set.stop()
			audit := redisfleet.StartAudit(ctx, set.servers, 20*time.Millisecond)
			f.gaps[i], f.lostWrites[i], err = set.failOver(ctx, killed)
			f.overlaps[i], _ = redisfleet.Overlap(audit.Stop())
			return err
		})
	}
	return f, trials.Wait()
}

// failOver returns the longest time between two of the client's acknowledged writes, and how many of those the new
// primary lacks.
func (set redisSet) failOver(ctx context.Context, killed bool) (gap time.Duration, lost int64, err error) {
	client := redisfleet.StartClient(ctx, set.find, "counter", time.Millisecond)
	defer client.Stop()
	first, err := client.AwaitWrite(ctx, "the client writes", func(redisfleet.Write) bool { return true })
	if err != nil {
		return 0, 0, err
	}
	if err := clock.Sleep(ctx, 500*time.Millisecond+rand.N(fleet.Defaults().RetryPeriod)); err != nil {
		return 0, 0, err
	}
	struck := clock.Now()
	if killed {
		err = first.Server.Signal(ctx, syscall.SIGKILL)
	} else {
		err = set.handOff()
	}
	if err != nil {
		return 0, 0, err
	}
	resumed, err := client.AwaitWrite(
		ctx,
		"writes resume",
		func(w redisfleet.Write) bool { return w.Server != first.Server },
	)
	if client.Stop(); err != nil {
		return 0, 0, err
	}
	writes := client.Writes()
	for i := 1; writes[i-1] != resumed; i++ {
		if writes[i].Acknowledged > struck {
			gap = max(gap, writes[i].Acknowledged.Sub(writes[i-1].Acknowledged))
		}
		lost = max(0, writes[i-1].Counter+1-writes[i].Counter)
	}
	if !killed {
		// The audit goes on until the old primary is a replica.
		_, err = redisfleet.AwaitReplication(ctx, set.servers)
	}
	return gap, lost, err
}
