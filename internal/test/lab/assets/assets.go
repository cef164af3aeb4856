// Package assets finds, installs or builds the programs that the lab runs.
package assets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

const (
	// KubernetesVersion is the version to install if the machine has no Kubernetes.
	KubernetesVersion = "1.34.3"
	// VersionVariable names the environment variable that asks for another version.
	VersionVariable = "LAB_KUBERNETES"
)

// Finder looks for a program in KUBEBUILDER_ASSETS, then on the PATH, then in its cache.
type Finder struct {
	// Cache is the folder to install into.
	Cache string
	// Downloads is the root of Kubernetes' official releases.
	Downloads string
	// Version, if set, is the only Kubernetes to run, whatever the machine has.
	Version string
	// Progress hears of anything slow.
	Progress io.Writer
}

// NewFinder returns a Finder that installs into the user's cache folder.
func NewFinder(progress io.Writer) (Finder, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return Finder{}, fmt.Errorf("there is no folder to install the control plane into: %w", err)
	}
	version := strings.TrimPrefix(os.Getenv(VersionVariable), "v")
	if !regexp.MustCompile(`^(\d+\.\d+\.\d+)?$`).MatchString(version) {
		return Finder{}, fmt.Errorf("%s is %q: give a whole version, such as 1.30.3", VersionVariable, version)
	}
	return Finder{
		Version:   version,
		Cache:     filepath.Join(cache, "tenure"),
		Downloads: "https://dl.k8s.io/release",
		Progress:  progress,
	}, nil
}

// AskedForOlderThan reports whether the environment asks for a Kubernetes from before this release, such as "1.31".
func AskedForOlderThan(release string) bool {
	asked, err := utilversion.ParseGeneric(os.Getenv(VersionVariable))
	return err == nil && asked.LessThan(utilversion.MustParseGeneric(release))
}

func (f Finder) version() string { return cmp.Or(f.Version, KubernetesVersion) }

// Kubernetes returns the path of kube-apiserver, kube-controller-manager, kube-scheduler, kubectl or kubelet.
func (f Finder) Kubernetes(ctx context.Context, name string) (string, error) {
	if path, found := provided(name, true); found && f.Version == "" {
		return path, nil
	}
	dir := filepath.Join(f.Cache, "kubernetes-"+f.version())
	path, err := f.cached(ctx, filepath.Join(dir, name), func(scratch string) error {
		if runtime.GOOS != "linux" {
			return fmt.Errorf("it is not published for %s", runtime.GOOS)
		}
		if micromamba, err := exec.LookPath("micromamba"); err == nil {
			if err = f.fromCondaForge(ctx, micromamba, name, scratch, dir); err == nil || ctx.Err() != nil {
				return err
			}
			fmt.Fprintf(f.Progress, "That failed: %v\n", err)
		}
		return f.download(ctx, name, scratch, dir)
	})
	if err != nil {
		return "", fmt.Errorf(
			"cannot install %s %s: %w; put it on the PATH, or in the folder that KUBEBUILDER_ASSETS names", name,
			f.version(), err,
		)
	}
	return path, nil
}

// Etcd returns the path of etcd. An etcd on the PATH is ignored, since distributions ship versions too old for
// Kubernetes.
func (f Finder) Etcd(ctx context.Context) (string, error) {
	if path, found := provided("etcd", false); found {
		return path, nil
	}
	const module = "go.etcd.io/etcd/server/v3"
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	tools := filepath.Join(root, "tools")
	version, err := run(goCommand(ctx, tools, "list", "-m", "-f", "{{.Version}}", module))
	if err != nil {
		return "", err
	}
	path := filepath.Join(f.Cache, "etcd-"+version, "etcd")
	return f.cached(ctx, path, func(scratch string) error {
		built := filepath.Join(scratch, "etcd")
		cmd := buildCommand(ctx, tools, built)
		cmd.Args = append(cmd.Args, module)
		if err := f.compile("etcd "+version+" (once)", cmd); err != nil {
			return err
		}
		return os.Rename(built, path)
	})
}

// NodeRoot returns a folder with Debian's kernel and container runtime, unpacked and not installed. It needs root.
func (f Finder) NodeRoot(ctx context.Context) (string, error) {
	// The link is made last, so it shows that the folder is complete.
	dir := filepath.Join(f.Cache, "node-bookworm-generic")
	root, link := filepath.Join(dir, "root"), filepath.Join(dir, "busybox")
	_, err := f.cached(ctx, link, func(scratch string) error {
		defer f.working("Unpacking a node's packages (once)")()
		unpacked := filepath.Join(scratch, "root")
		_, err := run(exec.CommandContext(
			ctx, "mmdebstrap", "--quiet", "--variant=extract",
			"--include=linux-image-amd64,busybox-static,containerd,runc,containernetworking-plugins", "bookworm",
			unpacked,
		))
		if err != nil {
			return err
		}
		// The general kernel is the one with drivers for watchdogs. Most of its other drivers would only slow every copy.
		unused, _ := filepath.Glob(filepath.Join(unpacked, "lib/modules/*/kernel/drivers/*")) // The pattern is sound.
		for _, drivers := range unused {
			if !slices.Contains([]string{"net", "nvme", "virtio", "watchdog"}, filepath.Base(drivers)) {
				err = errors.Join(err, os.RemoveAll(drivers))
			}
		}
		if err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(root), os.Rename(unpacked, root), os.Symlink("root/bin/busybox", link))
	})
	return root, err
}

func provided(name string, searchPath bool) (string, bool) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if path, err := filepath.Abs(filepath.Join(dir, name)); err == nil && isProgram(path) {
			return path, true
		}
	}
	path, err := exec.LookPath(name)
	return path, searchPath && err == nil
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

// cached calls install unless the program is there. install must finish with a rename out of the scratch folder, so
// that an interrupted install leaves nothing that looks complete.
func (f Finder) cached(ctx context.Context, path string, install func(scratch string) error) (string, error) {
	if isProgram(path) {
		return path, nil
	}
	unlock, err := lock(ctx, filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer unlock()
	if isProgram(path) {
		return path, nil
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	return path, install(scratch)
}

// lock makes the folder, and keeps other labs out of it.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = syscall.EWOULDBLOCK; err == syscall.EWOULDBLOCK; { //nolint:errorlint // It is a bare errno.
		if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return func() { _ = file.Close() }, nil
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	_ = file.Close()
	return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
}

// run runs the command and returns its standard output. When the command's context ends, so does all that it started.
func run(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = io.MultiWriter(&stderr, cmp.Or(cmd.Stderr, io.Discard))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), nil
}
