package assets

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// Main is the whole of a program that prepares assets. A signal ends the context, and an error ends the process.
func Main(prepare func(context.Context, Finder) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	finder, err := NewFinder(os.Stderr)
	if err == nil {
		err = prepare(ctx, finder)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
