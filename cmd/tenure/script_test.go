package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/internal/lab/assets"
	"github.com/tenure/tenure/internal/lab/labtest"
)

// TestScripts gives each script a namespace, $NS, and the administrator's kubeconfig for it.
func TestScripts(t *testing.T) {
	tenure, cluster := labtest.Program(t, "cmd/tenure", assets.Race), labtest.Shared(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, Deadline: time.Now().Add(5 * time.Minute),
		Setup: func(env *testscript.Env) error {
			namespace, err := cluster.NewNamespace(t.Context())
			if err != nil {
				return err
			}
			kubeconfig, err := cluster.Kubeconfig(cluster.Admin, namespace)
			env.Setenv("NS", namespace)
			env.Setenv("KUBECONFIG", kubeconfig)
			env.Setenv("GORACE", os.Getenv("GORACE"))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("PATH", filepath.Dir(tenure)+string(filepath.ListSeparator)+env.Getenv("PATH"))
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits CODE COMMAND... is exec for a command that must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, want %s", code, args[0])
	}
}
