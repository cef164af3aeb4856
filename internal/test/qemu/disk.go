// Package qemu boots emulated machines with the real kubelet and containerd. Cutting their power really kills them.
//
// It needs root, and a network namespace of its own, in which it adds addresses freely and has no route out.
package qemu

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/lab/assets"
)

//go:embed guest
var guest embed.FS

func run(ctx context.Context, name string, args ...string) error {
	if output, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, output)
	}
	return nil
}

// Prepare does all that needs the outside network or the compiler. It adds to the archives that `make images` has left.
func Prepare(ctx context.Context, finder assets.Finder) error {
	_, etcdErr := finder.Etcd(ctx)
	base, baseErr := finder.NodeRoot(ctx)
	repository, err := assets.ModuleRoot(ctx)
	err = errors.Join(err, etcdErr, baseErr)
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"} {
		_, missing := finder.Kubernetes(ctx, name)
		err = errors.Join(err, missing)
	}
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "tenure-images-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	build := func(image, dockerfile string, arguments ...string) error {
		archive := filepath.Join(repository, "bin", "images", strings.Split(image, ":")[0]+".tar")
		return run(
			ctx,
			filepath.Join(repository, "images", "build"),
			append([]string{image, archive, filepath.Join(repository, dockerfile), scratch}, arguments...)...)
	}
	err = errors.Join(
		run(
			ctx,
			"sh",
			"-ec",
			`mkdir "$2"; cp "$1" "$2"; for applet in $("$1" --list); do [ -e "$2/$applet" ] || ln -s busybox "$2/$applet"; done`,
			"sh",
			filepath.Join(base, "bin", "busybox"),
			filepath.Join(scratch, "bin"),
		),
		build("busybox:stable", "internal/test/qemu/guest/busybox.Dockerfile"),
	)
	for image, program := range map[string]string{
		"example-library": "./examples/library", "example-operator": "./examples/operator",
		"crasher-library": "./internal/test/cmd/crasher/library", "crasher-stock": "./internal/test/cmd/crasher/stock",
	} {
		err = errors.Join(err,
			run(ctx, "go", "-C", repository, "build", "-ldflags=-s -w", "-o", scratch, program),
			build(image+":0.1.0", "examples/Dockerfile", "PROGRAM="+filepath.Base(program)))
	}
	return err
}

// disk is what every machine boots from. Its writes last only until the power goes.
type disk struct{ kernel, initrd, image string }

func newDisk(ctx context.Context, cluster *lab.Cluster) (disk, error) {
	base, baseErr := cluster.Assets.NodeRoot(ctx)
	kubelet, err := cluster.Assets.Kubernetes(ctx, "kubelet")
	kernels, _ := filepath.Glob(filepath.Join(base, "boot", "vmlinuz-*")) // The pattern is sound.
	if err := errors.Join(err, baseErr); err != nil || len(kernels) != 1 {
		return disk{}, errors.Join(err, fmt.Errorf("%s must have one kernel: remove it, and try again", base))
	}
	d, root := disk{kernels[0], cluster.NewFile("initrd"), cluster.NewFile("disk")}, cluster.NewFile("root")
	defer os.RemoveAll(root)
	if err := errors.Join(
		run(ctx, "cp", "-a", base, root), run(ctx, "cp", kubelet, filepath.Join(root, "usr", "bin")),
	); err != nil {
		return d, err
	}
	for _, dir := range []string{"proc", "sys", "run", "var/log", "etc/kubelet", "etc/containerd", "etc/cni/net.d"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(root, dir), 0o750))
	}
	for name, path := range map[string]string{
		"init": "init", "kubelet.yaml": "etc/kubelet/config.yaml", "kubeconfig.yaml": "etc/kubelet/kubeconfig",
		"containerd.toml": "etc/containerd/config.toml", "pods.conflist": "etc/cni/net.d/pods.conflist",
	} {
		text, readErr := guest.ReadFile("guest/" + name)
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(root, path), text, 0o700))
	}
	for path, text := range map[string]string{ //nolint:gosec // It has no password.
		"kubelet/ca.crt": string(cluster.Admin.CAData), "passwd": "root:x:0:0::/:/bin/sh\n", "hosts": "127.0.0.1 localhost\n", "resolv.conf": "",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(root, "etc", path), []byte(text), 0o644))
	}
	return d, errors.Join(
		err,
		os.Symlink("/run", filepath.Join(root, "var", "run")),
		run(
			ctx, filepath.Join(root, "bin", "busybox"), "depmod", "-b", root,
			strings.TrimPrefix(filepath.Base(d.kernel), "vmlinuz-"),
		),
		d.makeInitrd(ctx, root, cluster.NewFile("initrd-root")),
		importImages(ctx, cluster, root),
		run(ctx, "mkfs.ext4", "-q", "-d", root, d.image, "4G"),
	)
}

// makeInitrd packs the drivers that the kernel needs to mount the disk.
func (d disk) makeInitrd(ctx context.Context, root, scratch string) error {
	defer os.RemoveAll(scratch)
	script, err := guest.ReadFile("guest/make-initrd")
	if err != nil {
		return err
	}
	return run(ctx, "sh", "-ec", string(script), "make-initrd", root, scratch, d.initrd)
}

// importImages runs the machines' own containerd here, where unpacking takes seconds and not minutes.
func importImages(ctx context.Context, cluster *lab.Cluster, root string) error {
	repository, err := assets.ModuleRoot(ctx)
	if err != nil {
		return err
	}
	config := cluster.NewFile("containerd")
	socket := cluster.NewFile("socket")
	programs := filepath.Join(root, "usr", "bin")
	if err := os.WriteFile(
		config,
		[]byte("version = 2\n"+`disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]`),
		0o600,
	); err != nil {
		return err
	}
	daemon, err := cluster.Run(exec.Command(
		filepath.Join(programs, "containerd"), "--config", config, "--address", socket, "--root",
		filepath.Join(root, "var", "lib", "containerd"), "--state", cluster.NewFile("state"),
	))
	if err != nil {
		return err
	}
	defer daemon.Kill()
	archives, _ := filepath.Glob(filepath.Join(repository, "bin", "images", "*.tar")) // The pattern is sound.
	for _, archive := range archives {
		if err := run(
			ctx, filepath.Join(programs, "ctr"), "--address", socket, "--connect-timeout", "1m", "--namespace",
			"k8s.io", "images", "import", archive,
		); err != nil {
			return fmt.Errorf("%w\n%s", err, daemon.Tail())
		}
	}
	return nil
}
