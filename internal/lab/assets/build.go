package assets

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

// Linking is how a program of this module is built.
type Linking string

const (
	// Static is how it ships.
	Static Linking = "static"
	// Race has the race detector.
	Race Linking = "race"
)

// Build brings one of this module's programs up to date, and returns its path. It is kept under bin,
// which saves linking it again for every package's tests.
func (f Finder) Build(ctx context.Context, pkg string, linking Linking) (string, error) {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin")
	if linking == Race {
		dir = filepath.Join(dir, "race")
	}
	unlock, err := lock(ctx, dir)
	if err != nil {
		return "", err
	}
	defer unlock()

	program := filepath.Join(dir, path.Base(pkg))
	cmd := goCommand(ctx, root, "build", "-o", program)
	if linking == Race {
		cmd.Args, cmd.Env = append(cmd.Args, "-race"), append(cmd.Env, "CGO_ENABLED=1")
	}
	// From its own folder, a program can also be a module of its own.
	cmd.Dir = filepath.Join(root, pkg)
	defer f.working("Building " + pkg)()
	_, err = run(cmd)
	return program, err
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	return cmd
}

// ModuleRoot is the folder of the repository.
func ModuleRoot(ctx context.Context) (string, error) {
	modfile, err := run(goCommand(ctx, "", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	root := filepath.Dir(modfile)
	if _, err := os.Stat(filepath.Join(root, "internal", "lab")); err != nil {
		return "", errors.New("the lab builds programs from source: run it inside Tenure's repository")
	}
	return root, nil
}
