package tenure_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/test/expect"
)

// purePackages decide who leads, who is silent and who is fenced. They do no I/O, read no clock and start no
// goroutine, so that the simulator can drive them. The same holds for every package of this module that they link.
var purePackages = []string{
	"./internal/lease/candidate",
	"./internal/lease/endpoint",
	"./internal/lease/silence",
	"./internal/process/health",
	"./internal/process/warm",
	"./internal/fencing/attempt",
	"./internal/fencing/fence",
	"./internal/fencing/outlet",
	"./internal/fencing/peers",
	"./internal/fencing/peers/cells",
	"./internal/fencing/systemuuid",
	"./internal/fencing/tracker",
	"./internal/fencing/watchdog",
	"./internal/fencing/workload",
}

const (
	// clockPackage is the one impure package that pure code may import, for its type Instant.
	clockPackage = "./internal/clock"
	metaPackage  = "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// pureModules are all that pure code may import from other modules, less what impurePackages lists.
	pureModules    = []string{"k8s.io/api", "k8s.io/apimachinery", "k8s.io/utils/ptr"}
	impurePackages = []string{
		"context", "crypto/rand", "crypto/tls", "database", "io", "log", "net", "os", "plugin", "runtime", "sync",
		"syscall", "k8s.io/apimachinery/pkg/util/rand", "k8s.io/apimachinery/pkg/util/uuid",
		"k8s.io/apimachinery/pkg/util/wait",
	}
	// impureFunctions are in packages that pure code may otherwise use.
	impureFunctions = map[string][]string{
		"time":       {"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"},
		"fmt":        {"Print", "Printf", "Println", "Scan", "Scanf", "Scanln"},
		clockPackage: {"Now", "Sleep", "SleepFor"},
		metaPackage:  {"Now", "NowMicro"},
	}
)

// mayImport reports whether pure code may import the package. net/netip only parses and compares addresses.
func mayImport(pkg string) bool {
	if within(pkg, impurePackages...) {
		return pkg == "net/netip"
	}
	return isOwn(pkg) || isStandard(pkg) || within(pkg, pureModules...)
}

// purityFaults returns one line for each impure import, function or statement in a source file.
func purityFaults(t *testing.T, name, source string) (faults []string) {
	t.Helper()
	positions := token.NewFileSet()
	file := expect.Must(parser.ParseFile(positions, name, source, parser.SkipObjectResolution))(t)
	report := func(at ast.Node, what string) {
		faults = append(faults, fmt.Sprintf("%s: pure code %s", positions.Position(at.Pos()), what))
	}

	importedAs := map[string]string{}
	for _, spec := range file.Imports {
		pkg := strings.Replace(strings.Trim(spec.Path.Value, `"`), module, "./", 1)
		if !mayImport(pkg) {
			report(spec, "imports "+pkg)
		}
		switch {
		case spec.Name == nil:
			importedAs[path.Base(pkg)] = pkg
		case spec.Name.Name == ".":
			report(spec, "hides its use of "+pkg+" behind a dot")
		default:
			importedAs[spec.Name.Name] = pkg
		}
	}
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			report(node, "starts a goroutine")
		case *ast.SelectorExpr:
			if x, ok := node.X.(*ast.Ident); ok && slices.Contains(impureFunctions[importedAs[x.Name]], node.Sel.Name) {
				report(node, "uses "+x.Name+"."+node.Sel.Name)
			}
		}
	}
	return faults
}

// mustBePure returns the pure packages and the packages of this module that they link.
func (g graph) mustBePure() (packages []string) {
	for _, pkg := range purePackages {
		packages = append(packages, g.linked(pkg)...)
	}
	slices.Sort(packages)
	exempt := func(pkg string) bool { return !isOwn(pkg) || pkg == clockPackage }
	return slices.DeleteFunc(slices.Compact(packages), exempt)
}

func TestPurePackagesArePure(t *testing.T) {
	for _, pkg := range loadGraph(t).mustBePure() {
		files := expect.Must(filepath.Glob(pkg + "/*.go"))(t)
		files = slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") })
		expect.Equal(t, pkg+" has source files", len(files) > 0, true)
		for _, name := range files {
			for _, fault := range purityFaults(t, name, string(expect.Must(os.ReadFile(name))(t))) {
				t.Error(fault)
			}
		}
	}
}

func TestWhatAPurePackageLinksMustBePureToo(t *testing.T) {
	const shell = "./internal/lease/leaseclient"
	g := loadGraph(t)
	expect.Equal(t, "the client must be pure", slices.Contains(g.mustBePure(), shell), false)
	g["./internal/lease/stamp"] = append(g["./internal/lease/stamp"], shell)
	expect.Equal(t, "the client must be pure once it is linked", slices.Contains(g.mustBePure(), shell), true)
}

func TestEachKindOfImpurityIsFound(t *testing.T) {
	for source, want := range map[string]string{
		`import "os"`:                                              "imports os",
		`import "net/http"`:                                        "imports net/http",
		`import "k8s.io/client-go/rest"`:                           "imports k8s.io/client-go/rest",
		`import "k8s.io/apimachinery/pkg/util/wait"`:               "imports k8s.io/apimachinery/pkg/util/wait",
		`import "time"; var _ = time.Now()`:                        "uses time.Now",
		`import "time"; var _ = time.Since`:                        "uses time.Since",
		`import t "time"; var _ = t.Until`:                         "uses t.Until",
		`import "time"; func f() { time.Sleep(1) }`:                "uses time.Sleep",
		`import "time"; func f() { <-time.After(1) }`:              "uses time.After",
		`import . "time"`:                                          "behind a dot",
		`import "fmt"; func f() { fmt.Println() }`:                 "uses fmt.Println",
		`import "` + module + `internal/clock"; var _ = clock.Now`: "uses clock.Now",
		`import metav1 "` + metaPackage + `"; var _ = metav1.Now`:  "uses metav1.Now",
		`func f() { go f() }`:                                      "starts a goroutine",
	} {
		expect.Contains(t, strings.Join(purityFaults(t, "sample.go", "package sample; "+source), "\n"), want)
	}
	const pure = `package sample; import "time"; func f(a, b time.Time) bool { return a.After(b) }`
	expect.Equal(t, "faults in a comparison of times", purityFaults(t, "sample.go", pure), nil)
}
