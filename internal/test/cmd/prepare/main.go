// Command prepare builds and installs what `make demo` runs, and says how far it has got. It imports only the
// standard library and package assets, so that it is itself built in seconds.
package main

import (
	"cmp"
	"context"

	"github.com/tenure/tenure/internal/test/lab/assets"
)

func main() { assets.Main(prepare) }

func prepare(ctx context.Context, finder assets.Finder) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The download needs the network and the builds need the processors, so they run side by side.
	installed := make(chan error)
	go func() { installed <- installKubernetes(ctx, finder) }()
	if err := build(ctx, finder); err != nil {
		stop()
		return cmp.Or(err, <-installed) // The download must have stopped before this program exits.
	}
	return <-installed
}

func installKubernetes(ctx context.Context, finder assets.Finder) error {
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if _, err := finder.Kubernetes(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// build runs one compiler after the other. Two at once would each compile the packages that they share.
func build(ctx context.Context, finder assets.Finder) error {
	if err := finder.BuildAll(
		ctx, "cmd/tenure", "internal/test/cmd/lab", "internal/test/cmd/replica", "internal/test/cmd/worker",
	); err != nil {
		return err
	}
	_, err := finder.Etcd(ctx)
	return err
}
