package probe_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/process/health"
	"github.com/tenure/tenure/internal/process/probe"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestAURLPassesAsAKubeletsProbeDoes(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Location", "/500")
		w.WriteHeader(code)
		fmt.Fprint(w, "the disk\nis \x1b[2Jfull")
	}))
	defer server.Close()
	check := func(code string) error { return probe.URL(server.URL+"/"+code)(t.Context(), nil) }
	expect.Check(t, check("200"))
	expect.Check(t, check("302"))
	expect.Contains(t, fmt.Sprint(check("400")), "the answer was 400")
	expect.Equal(t, "the error", fmt.Sprint(check("503")), `the answer was 503: the disk is \x1b[2Jfull`)
}

func TestACommandSaysWhyItFailed(t *testing.T) {
	err := probe.Command(
		[]string{"sh", "-c", `seq 100000; echo "$WHY" >&2; exit 3`},
	)(
		t.Context(),
		[]string{"WHY=no disk"},
	)
	expect.Contains(t, fmt.Sprint(err), "exit status 3: ", "100000 no disk")
	expect.Equal(t, "the error is short", len(err.Error()) < 400, true)
}

func TestWhatACommandLeavesBehindIsKilled(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pid")
	expect.Check(t, probe.Command([]string{"sh", "-c", `sleep 600 & echo $! >"$0"`, file})(t.Context(), nil))
	stat := "/proc/" + strings.TrimSpace(string(expect.Must(os.ReadFile(file))(t))) + "/stat"
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if text, err := os.ReadFile(stat); err != nil || strings.Contains(string(text), ") Z ") {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("it still runs: %s", text)
		}
	}
}

func TestACheckThatHangsFails(t *testing.T) {
	var stuckChecks atomic.Int32
	stuck := func(context.Context, []string) error {
		stuckChecks.Add(1)
		<-t.Context().Done()
		return nil
	}
	for _, check := range []probe.Check{probe.Command([]string{"sleep", "600"}), stuck} {
		ctx, cancel := context.WithCancelCause(t.Context())
		hanging := probe.Probe{
			Check: check, Timeout: 20 * time.Millisecond, Config: health.Config{Period: time.Millisecond, Failures: 3},
		}
		stop := hanging.Watch(ctx, func() []string { return nil }, cancel)
		<-ctx.Done()
		stop()
		expect.Equal(t, "the verdict", context.Cause(ctx).Error(), "it did not finish within 20ms")
	}
	expect.Equal(t, "checks that cannot be ended pile up", stuckChecks.Load() > 1, false)
}
