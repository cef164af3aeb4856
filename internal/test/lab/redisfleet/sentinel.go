package redisfleet

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/proc"
)

const (
	sentinelPort = 26379
	// askPeriod is how often the client asks a sentinel for the primary. It is short, so that the wait is Sentinel's own.
	askPeriod = 5 * time.Millisecond
)

// Sentinels are three servers, configured as the example's are, and three sentinels with a quorum of two.
type Sentinels struct {
	Servers   []Server
	sentinels []Server
	processes []*proc.Process
}

// StartSentinels returns when a failover could succeed. Each setting is a line such as "down-after-milliseconds 200".
func StartSentinels(ctx context.Context, cluster *lab.Cluster, settings ...string) (_ *Sentinels, err error) {
	s := &Sentinels{Servers: newServers()}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	primary := fmt.Sprint(s.Servers[0].Addr(), " ", port)
	for i, server := range s.Servers {
		config := "appendonly yes\nsave \"\"\nrepl-diskless-sync-delay 0\n"
		if i > 0 {
			config += "replicaof " + primary + "\n"
		}
		if err := s.run(cluster, "redis-server", server, config); err != nil {
			return nil, err
		}
	}
	if _, err := AwaitReplication(ctx, s.Servers); err != nil {
		return nil, err
	}
	config := "sentinel monitor " + Name + " " + primary + " 2\n"
	for _, setting := range settings {
		config += "sentinel " + strings.Replace(setting, " ", " "+Name+" ", 1) + "\n"
	}
	for _, server := range s.Servers {
		sentinel := Server{netip.AddrPortFrom(server.Addr(), sentinelPort)}
		if s.sentinels = append(s.sentinels, sentinel); err == nil {
			err = s.run(cluster, "redis-sentinel", sentinel, config)
		}
	}
	if err != nil {
		return nil, err
	}
	return s, lab.Until(ctx, "the sentinels know each other and the replicas", func(context.Context) (bool, error) {
		for _, sentinel := range s.sentinels {
			if !strings.HasSuffix(sentinel.Info("master0"), "slaves=2,sentinels=3") {
				return false, nil
			}
		}
		return true, nil
	})
}

func (s *Sentinels) run(cluster *lab.Cluster, name string, at Server, config string) error {
	dir := cluster.NewFile(name)
	config = fmt.Sprintf(
		"bind %[1]s\nbind-source-addr %[1]s\nport %d\nprotected-mode no\n%s",
		at.Addr(),
		at.Port(),
		config,
	)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(Program, "config")
	cmd.Args[0], cmd.Dir = name, dir
	process, err := cluster.Run(cmd)
	if err == nil {
		s.processes = append(s.processes, process)
	}
	return err
}

// Stop kills the servers and the sentinels.
func (s *Sentinels) Stop() {
	for _, process := range s.processes {
		process.Kill()
	}
}

// FailOver asks for a planned failover.
func (s *Sentinels) FailOver() error {
	_, err := s.sentinels[0].Do("SENTINEL", "FAILOVER", Name)
	return err
}

// FindPrimary is a Finder that asks a sentinel.
func (s *Sentinels) FindPrimary(ctx context.Context, found func(Server)) {
	for clock.Sleep(ctx, askPeriod) == nil {
		answer, err := redis.Strings(s.sentinels[0].Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", Name))
		if err != nil || len(answer) != 2 {
			continue
		}
		if address, err := netip.ParseAddrPort(net.JoinHostPort(answer[0], answer[1])); err == nil {
			found(Server{address})
		}
	}
}
