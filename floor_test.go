package tenure_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
)

// floors are the oldest Kubernetes modules with which a program can adopt the libraries.
var floors = []string{"k8s.io/client-go@v0.34.1", "sigs.k8s.io/controller-runtime@v0.22.4"}

// raisedByIPMI are the modules of which the IPMI client needs newer versions than the floors do.
var raisedByIPMI = []string{
	"golang.org/x/net", "golang.org/x/sync", "golang.org/x/sys", "golang.org/x/term", "golang.org/x/text",
	"golang.org/x/tools",
}

// requirements maps each module, as PATH@VERSION, to the modules that it requires. This module has no version.
func requirements(t *testing.T) map[string][]string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "mod", "graph")
	list.Env = append(os.Environ(), "GOWORK=off")
	required := map[string][]string{}
	for line := range strings.Lines(string(expect.Must(list.Output())(t))) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " ")
		required[from] = append(required[from], to)
	}
	return required
}

func TestAdoptingTheLibrariesRaisesNoModuleOfAProgramAtTheFloors(t *testing.T) {
	required, paths, versions := requirements(t), map[string]bool{}, map[string]bool{}
	for _, floor := range floors {
		for _, dependency := range append(required[floor], floor) {
			path, _, _ := strings.Cut(dependency, "@")
			paths[path], versions[dependency] = true, true
		}
	}
	compared := 0
	for _, ours := range required[strings.TrimSuffix(module, "/")] {
		if path, _, _ := strings.Cut(ours, "@"); paths[path] && path != "go" && !within(path, raisedByIPMI...) {
			if compared++; !versions[ours] {
				t.Errorf("go.mod has %s, which the floors do not: raise it in tools/newest/go.mod instead", ours)
			}
		}
	}
	expect.Equal(t, "some modules were compared", compared > 30, true)
}

// gremlins takes the first line for the module's name. After a comment there, `make mutants` finds that no test covers
// anything.
func TestTheModfileStartsWithTheModule(t *testing.T) {
	first, _, _ := strings.Cut(string(expect.Must(os.ReadFile("go.mod"))(t)), "\n")
	expect.Equal(t, "the first line", first+"/", "module "+module)
}
