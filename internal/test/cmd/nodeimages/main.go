// Command nodeimages fetches and builds what the emulated machines of `make test-nodes` boot and run. The test itself
// has no route out of its network namespace.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/qemu"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	finder, err := assets.NewFinder(os.Stderr)
	if err != nil {
		return err
	}
	return qemu.Prepare(ctx, finder)
}
