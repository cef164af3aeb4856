// Package redisfleet runs a Redis primary with two replicas, under Tenure as the example has it or under Redis Sentinel,
// and a client that writes to whichever is the primary.
package redisfleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/tenure/tenure/internal/test/lab"
)

// Program is the Redis server in Debian's package redis-tools. The name under which it is run chooses what it does.
const Program = "redis-check-rdb"

const (
	port     = 6379
	replicas = 3
	// requestTimeout is how long a client waits for a server that does not answer.
	requestTimeout = 500 * time.Millisecond
)

// Server is the address of one Redis server.
type Server struct{ netip.AddrPort }

// Each set of servers gets the next network. The random part keeps the sets of different processes apart.
var (
	processNetwork = rand.N[byte](250) + 1
	networks       atomic.Uint32
)

// newServers gives each server a loopback address of its own, so that all have the usual port, as pods do.
func newServers() (servers []Server) {
	network := [4]byte{127, processNetwork, byte(networks.Add(1) % 256)}
	for i := range byte(replicas) {
		network[3] = i + 10
		servers = append(servers, Server{netip.AddrPortFrom(netip.AddrFrom4(network), port)})
	}
	return servers
}

func (s Server) dial() (redis.Conn, error) {
	if !s.Addr().IsLoopback() {
		return nil, &net.AddrError{Err: "the lab talks only to loopback", Addr: s.String()}
	}
	return redis.Dial(
		"tcp",
		s.String(),
		redis.DialConnectTimeout(requestTimeout),
		redis.DialReadTimeout(requestTimeout),
	)
}

// Do sends one command on a connection of its own.
func (s Server) Do(command string, args ...any) (any, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Do(command, args...)
}

// Info returns a field of INFO, or nothing if the server does not answer.
func (s Server) Info(field string) string {
	info, _ := redis.String(s.Do("INFO"))
	return fieldOf(info, field)
}

var infoLine = regexp.MustCompile(`(?m)^(\w+):(.*)\r$`)

func fieldOf(info, field string) string {
	for _, match := range infoLine.FindAllStringSubmatch(info, -1) {
		if match[1] == field {
			return match[2]
		}
	}
	return ""
}

// Signal signals the server's process.
func (s Server) Signal(ctx context.Context, signal syscall.Signal) error {
	var pid int
	if err := lab.Until(ctx, fmt.Sprint(s, " answers"), func(context.Context) (bool, error) {
		pid, _ = strconv.Atoi(s.Info("process_id"))
		return pid > 1, nil
	}); err != nil {
		return err
	}
	return syscall.Kill(pid, signal)
}

// AwaitReplication returns the index of the primary, once both replicas follow it.
func AwaitReplication(ctx context.Context, servers []Server) (primary int, err error) {
	err = lab.Until(ctx, "two replicas follow a primary", func(context.Context) (bool, error) {
		following, found := 0, false
		for i, s := range servers {
			if s.Info("master_link_status") == "up" {
				following++
			} else if s.Info("role") == "master" && s.Info("connected_slaves") == strconv.Itoa(replicas-1) {
				primary, found = i, true
			}
		}
		return found && following == replicas-1, nil
	})
	return primary, err
}
