package assets_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/lab/assets"
	"github.com/tenure/tenure/internal/lab/labtest"
)

const published = "#!/bin/sh\n"

// bareMachine has nothing installed, and downloads from a server that sends this program.
func bareMachine(t *testing.T, program string) (assets.Finder, *httptest.Server) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("KUBEBUILDER_ASSETS", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/kube-apiserver.sha256") {
			fmt.Fprintf(w, "%x", sha256.Sum256([]byte(published)))
		} else {
			fmt.Fprint(w, program)
		}
	}))
	t.Cleanup(server.Close)
	return assets.Finder{Cache: t.TempDir(), Downloads: server.URL, Progress: io.Discard}, server
}

func TestADownloadIsKept(t *testing.T) {
	finder, server := bareMachine(t, published)
	path := labtest.Must(finder.Kubernetes(t.Context(), "kube-apiserver"))(t)
	labtest.Equal(t, "program", string(labtest.Must(os.ReadFile(path))(t)), published)
	server.Close()
	labtest.Equal(t, "the second time", labtest.Must(finder.Kubernetes(t.Context(), "kube-apiserver"))(t), path)
}

func TestADownloadWithAnotherChecksumIsThrownAway(t *testing.T) {
	finder, _ := bareMachine(t, "something else")
	_, err := finder.Kubernetes(t.Context(), "kube-apiserver")
	labtest.Contains(t, fmt.Sprint(err), "checksum", "KUBEBUILDER_ASSETS")
	labtest.Equal(t, "files left", labtest.Must(filepath.Glob(filepath.Join(finder.Cache, "*", "*")))(t), nil)
}

func TestProvidedProgramsComeFirst(t *testing.T) {
	finder, _ := bareMachine(t, published)
	for _, variable := range []string{"PATH", "KUBEBUILDER_ASSETS"} {
		path := filepath.Join(t.TempDir(), "kube-apiserver")
		labtest.Check(t, os.WriteFile(path, nil, 0o700))
		t.Setenv(variable, filepath.Dir(path))
		labtest.Equal(t, variable, labtest.Must(finder.Kubernetes(t.Context(), "kube-apiserver"))(t), path)
	}
}
