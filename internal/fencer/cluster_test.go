package fencer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fence"
	"github.com/tenure/tenure/internal/lab/bmc"
	"github.com/tenure/tenure/internal/lab/fleet"
	"github.com/tenure/tenure/internal/lab/labtest"
	"github.com/tenure/tenure/internal/lab/relay"
	"github.com/tenure/tenure/internal/lab/rig"
)

// These scenarios disturb the controllers or the whole cluster, so each group has its own.

func TestWholeClusterFaults(t *testing.T) {
	r := private(t)
	t.Parallel()
	t.Run("nothing is in force yet", func(t *testing.T) {
		s := sceneIn(t, r, 1, quickMachine())
		labtest.Check(t, r.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(t.Context(), "tenure-evacuation", metav1.DeleteOptions{}))
		s.tenure(4, "doctor", "none is leading", "an Evacuation moves nothing", "no policy protects "+s.victim.Name)
		s.tenure(1, "fence node --yes "+s.victim.Name, "found no controller")
	})
	flags := append(fleet.Short().Flags(), "--keep-records=1")
	for range 2 {
		labtest.Must(r.StartController(t.Context(), nil, flags...))(t)
	}

	t.Run("the API freezes for a minute", func(t *testing.T) {
		s := sceneIn(t, r, 3, rig.RealMachine())
		s.Policy.Spec.SilentFor, s.Policy.Spec.WitnessSilentFor = nil, nil
		s.giveEachAPod()
		labtest.Check(t, s.Protect(labtest.Context(t)))
		r.APIServer().Signal(syscall.SIGSTOP)
		time.Sleep(time.Minute)
		r.APIServer().Signal(syscall.SIGCONT)
		time.Sleep(20 * time.Second)
		labtest.Equal(t, "records", labtest.Must(s.Records(t.Context()))(t), nil)

		// Both processes are still there, and one of them works again.
		labtest.Equal(t, "a controller exited", slices.ContainsFunc(r.Controllers(), (*rig.Controller).Exited), false)
		s.tenure(0, "fence check", "3 of 3")
	})

	t.Run("every node has its own policy and half go silent", func(t *testing.T) {
		s := sceneIn(t, r, 6, quickMachine())
		s.giveEachAPod()
		labtest.Check(t, s.Protect(labtest.Context(t)))
		labtest.Check(t, r.Tenure.Delete(t.Context(), s.Policy))
		for _, m := range s.Machines {
			own := &v1alpha1.FencePolicy{ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Spec: s.Policy.Spec}
			own.Spec.NodeSelector = metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/hostname": m.Name}}
			labtest.Check(t, r.Tenure.Create(t.Context(), own))
		}
		for _, m := range s.Machines[:3] {
			m.CutOff(true)
		}
		for _, m := range s.Machines[:3] {
			labtest.Contains(t, s.awaitBrake(m, fence.BrakeStorm).Status.Message, "nodes of the cluster")
		}
		s.tenure(0, "fence pause", "paused for all nodes")
		s.awaitBrake(s.victim, fence.BrakePaused)
		s.tenure(4, "doctor", "(OpenFence)", "an uninstall would strand", "(UnsafeTiming)", "fencing is paused for all nodes")
		s.tenure(0, "status", "Paused: fencing is paused for all nodes")
		for _, m := range s.Machines[:3] {
			m.CutOff(false)
		}
		labtest.Eventually(t, "the closed records are pruned", func() bool {
			time.Sleep(300 * time.Millisecond)
			records := labtest.Must(s.Records(t.Context()))(t)
			return len(records) == 1 && fence.Closed(records[0])
		})
		s.tenure(0, "fence pause --end", "not paused")
		s.nothingSwitched()
	})
}

func TestControllerFaults(t *testing.T) {
	r := private(t)
	t.Parallel()
	flags := append(fleet.Short().Flags(), "--max-unhealthy=100%")

	t.Run("the leader is killed at each step", func(t *testing.T) {
		s := sceneIn(t, r, 2, quickMachine())
		killer := assassin{victim: s.victim.Name, seen: map[string]bool{}, killed: make(chan string, 100)}
		for range 2 {
			labtest.Must(r.StartController(t.Context(), killer.intercept, flags...))(t)
		}
		s.start()
		s.BMCs[0].Misbehave(func(q *bmc.Quirks) {
			q.OnCommand = func(on bool) { killer.strike(fmt.Sprint("command ", on), labtest.Must(r.Leader(t.Context()))(t)) }
		})

		s.victim.CutOff(true)
		var deaths []string
		for !slices.Contains(deaths, "step Recovered") {
			deaths = append(deaths, labtest.Receive(t, fmt.Sprint("the next step after ", deaths), killer.killed))
			labtest.Must(r.StartController(t.Context(), killer.intercept, flags...))(t)
			if !s.victim.Power() {
				s.victim.CutOff(false)
			}
		}
		labtest.Contains(t, strings.Join(deaths, ", "), "create", "step SwitchingOff", "command false", "step Fenced", "delete", "step Released", "command true")
		s.awaitPhase(v1alpha1.PhaseRecovered)
		s.awaitMove()
		labtest.Equal(t, "commands", s.BMCs[0].Commands(), []string{"ForceOff", "On"})
		labtest.Equal(t, "records", len(labtest.Must(s.Records(t.Context()))(t)), 1)
		for _, c := range r.Controllers() {
			c.Network.Intercept(nil)
		}
	})

	t.Run("the leader's own node dies, one of three in the control plane", func(t *testing.T) {
		s := sceneIn(t, r, 3, quickMachine())
		for _, m := range s.Machines {
			s.patchNode(m, `{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`)
		}
		s.Policy.Spec.AfterRelease = v1alpha1.AfterReleaseStayOff
		s.giveEachAPod()
		labtest.Must(r.StartController(t.Context(), nil, flags...))(t)
		s.start()
		labtest.Must(r.Leader(t.Context()))(t).Kill()
		s.victim.Hang()
		s.awaitMove()

		s.Machines[1].Hang()
		s.awaitBrake(s.Machines[1], fence.BrakeQuorum)
		labtest.Equal(t, "power cuts", []int{s.victim.PowerCuts(), s.Machines[1].PowerCuts(), s.Machines[2].PowerCuts()}, []int{1, 0, 0})
	})
}

// assassin kills a controller the first time that each kind of write is committed, before it hears the reply.
type assassin struct {
	victim string
	mu     sync.Mutex
	seen   map[string]bool
	killed chan string
}

func (a *assassin) strike(step string, c *rig.Controller) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.seen[step] {
		a.seen[step] = true
		c.Kill()
		a.killed <- step
	}
}

func (a *assassin) intercept(c *rig.Controller) relay.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		step := a.stepOf(r, body)
		if step == "" {
			server.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		if server.ServeHTTP(reply, r); reply.Code < http.StatusBadRequest {
			a.strike(step, c)
		}
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w)
	}
}

func (a *assassin) stepOf(r *http.Request, body []byte) string {
	var record v1alpha1.NodeFence
	switch path := r.URL.Path; {
	case r.Method == http.MethodPost && strings.HasSuffix(path, "/nodefences"):
		return "create"
	case r.Method == http.MethodDelete && strings.Contains(path, "/pods/"):
		return "delete"
	case r.Method == http.MethodPatch && strings.HasSuffix(path, "/nodes/"+a.victim):
		return fmt.Sprint("mark ", bytes.Contains(body, []byte(fence.Taint)), bytes.Contains(body, []byte("out-of-service")), bytes.Contains(body, []byte(`"NoExecute","key":"node.kubernetes.io/out`)))
	case r.Method == http.MethodPut && strings.Contains(path, "/nodefences/") && json.Unmarshal(body, &record) == nil:
		if step := record.Status.Timeline[len(record.Status.Timeline)-1]; !step.Warning {
			return "step " + step.Reason
		}
	}
	return ""
}
