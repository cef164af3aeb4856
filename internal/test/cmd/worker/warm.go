package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenure/tenure/internal/test/lab/ledger"
)

// socket is where this replica's warm worker listens. It is in Linux's abstract namespace, so it goes with its process.
func socket(book ledger.Ledger) string {
	return fmt.Sprintf("@tenure-worker-%x", sha256.Sum256([]byte(string(book)+os.Getenv("TENURE_IDENTITY"))))
}

// standBy works under each token that it is told, until it is told the next. The token 0 only ends the work.
func standBy(book ledger.Ledger) error {
	listener, err := net.Listen("unix", socket(book))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Println("the worker is up, as process", os.Getpid())

	for stopWork := func() {}; ; {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		var token int64
		if _, err := fmt.Fscanln(conn, &token); err == nil {
			if stopWork(); token != 0 {
				stopWork = startWork(book, token)
			}
			fmt.Fprintln(conn, "done")
		}
		_ = conn.Close()
	}
}

func startWork(book ledger.Ledger, token int64) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = book.Work(ctx, os.Getenv("TENURE_IDENTITY"), token) // The test sees a missing spell.
	}()
	return func() {
		cancel()
		<-done
	}
}

// tell returns when the worker has changed its role.
func tell(book ledger.Ledger, token string) error {
	conn, err := net.Dial("unix", socket(book))
	if err != nil {
		return err
	}
	defer conn.Close()
	fmt.Fprintln(conn, token)
	var answer string
	_, err = fmt.Fscanln(conn, &answer)
	return err
}
