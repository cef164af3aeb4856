package controller

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/fencing/fence"
	"github.com/tenure/tenure/internal/fencing/pause"
	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab/bmc"
)

var errDenied = errors.New("a webhook denied the request")

// patchUnseen changes an object in the store, and leaves the view behind, as a slow watch would.
func (b *bench) patchUnseen(object client.Object, name, patch string) {
	object.SetName(name)
	expect.Check(b.t, b.store.Patch(b.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (b *bench) pauseUnseen() { b.storePause() }

func (b *bench) storePause() *corev1.ConfigMap {
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: fence.ControllerNamespace, Name: pause.ConfigMap},
	}
	pause.Store(stored, []pause.Pause{{Node: "a1", Until: time.Now().AddDate(1, 0, 0)}})
	expect.Check(b.t, b.store.Create(b.t.Context(), stored))
	return stored
}

func (b *bench) optOutUnseen() {
	b.patchUnseen(&corev1.Node{}, "a1", `{"metadata":{"labels":{"tenure.dev/fence":"false"}}}`)
}

func (b *bench) awaitAnotherFence() {
	b.addPool("other", 1)
	b.awaitProtection("other")
	b.machines["other1"].dead = true
	b.awaitStep("other1", "Released")
}

func TestEachActionFollowsTheStatusThatRecordsIt(t *testing.T) {
	b := protect(t, 1)
	var mu sync.Mutex
	var actions []string
	note := func(action string) {
		mu.Lock()
		defer mu.Unlock()
		status := b.records("a1")[0].Status
		actions = append(actions, fmt.Sprint(action, " in ", status.Phase, " after attempts: ", len(status.Attempts)))
	}
	b.machines["a1"].Misbehave(func(q *bmc.Quirks) { q.OnCommand = func(bool) { note("command") } })
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		if request == "patch Node a1" || request == "delete Pod a1" {
			note(request)
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.awaitStep("a1", "Released")
	mu.Lock()
	defer mu.Unlock()
	expect.Equal(t, "actions", actions[:5], []string{
		"patch Node a1 in Fencing after attempts: 0", "command in Fencing after attempts: 1",
		"patch Node a1 in Releasing after attempts: 1", "delete Pod a1 in Releasing after attempts: 1",
		"patch Node a1 in Releasing after attempts: 1",
	})
}

func TestAStatusThatCannotBeStoredStartsNothingAndKeepsNoSlot(t *testing.T) {
	b := protect(t, 3)
	var refused atomic.Int32
	b.intercept(func(_ context.Context, request string, object client.Object) error {
		if request == "status NodeFence a1" && object.(*v1alpha1.NodeFence).Status.Phase == v1alpha1.PhaseFencing {
			refused.Add(1)
			return errDenied
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.until("the write is tried again", func() bool { return refused.Load() > 1 })
	b.machines["a2"].dead = true
	b.awaitStep("a2", "Released")
	expect.Equal(
		t, "what was done to a1", []int{b.count("patch Node a1"), len(b.machines["a1"].Commands())}, []int{0, 0},
	)
}

func TestASlotIsTakenBeforeItsWriteHasBeenAnswered(t *testing.T) {
	b := protect(t, 3)
	var hanging atomic.Bool
	b.intercept(func(ctx context.Context, request string, object client.Object) error {
		if request == "status NodeFence a1" && object.(*v1alpha1.NodeFence).Status.Phase == v1alpha1.PhaseFencing {
			hanging.Store(true)
			<-t.Context().Done()
		}
		return ctx.Err()
	})
	b.machines["a1"].dead = true
	b.until("the write hangs", hanging.Load)
	b.machines["a2"].dead = true
	b.awaitStep("a2", fence.BrakeConcurrency)
	expect.Equal(t, "commands", b.machines["a2"].Commands(), nil)
}

func TestWhatTheWatchesHaveNotBroughtYetStillStopsAFence(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*bench){
		"a pause": (*bench).pauseUnseen, "the opt-out label": (*bench).optOutUnseen,
		"a dry run": func(b *bench) { b.patchUnseen(&v1alpha1.FencePolicy{}, "a", `{"spec":{"mode":"DryRun"}}`) },
		"a renewal": func(b *bench) { b.renew("a1") },
	} {
		t.Run(name, func(t *testing.T) {
			b := protect(t, 1)
			b.machines["a1"].dead = true
			change(b)
			b.until("it has been read afresh", func() bool { return b.count("get Lease a1") > 0 })
			// The whole fence of another node shows that there has been time for this one.
			b.awaitAnotherFence()
			expect.Equal(
				t, "what was done", []int{b.count("patch Node a1"), len(b.machines["a1"].Commands())}, []int{0, 0},
			)
		})
	}
}

func TestTheLastLookBeforeACommandIsFresh(t *testing.T) {
	t.Parallel()
	for cause, change := range map[string]func(*bench){
		"paused": (*bench).pauseUnseen, "tenure.dev/fence=false": (*bench).optOutUnseen,
		"heard again": func(b *bench) { b.renew("a1") },
		"term is over": func(b *bench) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.termOver = true
		},
	} {
		t.Run(cause, func(t *testing.T) {
			b := protect(t, 1)
			var once sync.Once
			b.intercept(func(_ context.Context, _ string, object client.Object) error {
				if record, is := object.(*v1alpha1.NodeFence); is && len(record.Status.Attempts) > 0 {
					once.Do(func() { change(b) })
				}
				return nil
			})
			b.machines["a1"].dead = true
			expect.Contains(t, b.awaitStep("a1", "AttemptNotSent").Status.Attempts[0].Message, cause)
			expect.Equal(t, "commands", b.machines["a1"].Commands(), nil)
		})
	}
}

func TestARenewalDuringASlowLastLookStopsTheCommand(t *testing.T) {
	b := protect(t, 1)
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		if request == "list NodeFenceList" {
			time.Sleep(300 * time.Millisecond) // Any read that runs beside this one has been made by then.
			b.renew("a1")
		}
		return nil
	})
	b.machines["a1"].dead = true
	b.until("the attempt has ended", func() bool {
		records := b.records("a1")
		return len(records) > 0 && len(records[0].Status.Attempts) > 0 && records[0].Status.Attempts[0].Result != ""
	})
	expect.Equal(t, "commands", b.machines["a1"].Commands(), nil)
}

func TestEveryRefusedWriteReachesTheRecordAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	for refused, reason := range map[string]string{
		"patch Node a1": fence.BrakeTaintRefused, "delete Pod a1": fence.BrakePodsNotDeleted, "delete Node a1": "NodeStuck",
	} {
		t.Run(refused, func(t *testing.T) {
			b := protect(t, 1, func(_ *v1alpha1.FenceDevice, policy *v1alpha1.FencePolicy) {
				policy.Spec.AfterRelease = v1alpha1.AfterReleaseDeleteNode
			})
			b.intercept(func(_ context.Context, request string, _ client.Object) error {
				if request == refused {
					return errDenied
				}
				return nil
			})
			b.machines["a1"].dead = true
			record := b.awaitStep("a1", reason)
			expect.Contains(t, record.Status.Message, errDenied.Error())
			expect.Equal(t, "it has a slot", fence.Busy(&record.Status), false)
			b.intercept(nil)
			b.awaitStep("a1", "NodeDeleted")
		})
	}
}

func TestABMCThatRejectsTheCommandAndReadsOffHasFenced(t *testing.T) {
	b := protect(t, 1)
	b.machines["a1"].Misbehave(func(q *bmc.Quirks) { q.Refuses = true })
	b.machines["a1"].dead = true
	expect.Equal(t, "result", b.awaitStep("a1", "Released").Status.Attempts[0].Result, v1alpha1.AttemptConfirmed)
}

func TestANodeIsShownAsProtectedOnlyOnceItsTrustIsStored(t *testing.T) {
	b := newBench(t)
	b.addPool("a", 1)
	var refused atomic.Int32
	b.intercept(func(_ context.Context, _ string, object client.Object) error {
		if d, is := object.(*v1alpha1.FenceDevice); is && d.Status.Nodes["a1"].Trusted {
			refused.Add(1)
			return errDenied
		}
		return nil
	})
	b.lead()
	b.until("the trust has been refused for a while", func() bool { return refused.Load() > 3 })
	expect.Equal(t, "protected", b.policy("a").Status.Protected, 0)
	b.intercept(nil)
	b.awaitProtection("a")
}

func TestANewLeaderTakesOverStoredTrustAndNoOther(t *testing.T) {
	b := protect(t, 1)
	b.stepDown()
	b.addPool("b", 1)
	b.machines["a1"].dead, b.machines["b1"].dead = true, true
	// The outlet of b1 has never read on before a heartbeat.
	b.pass(time.Minute)
	b.lead()
	b.awaitStep("a1", "Released")
	b.awaitStep("b1", fence.BrakeNeedsAPerson)
	expect.Equal(t, "commands", b.machines["b1"].Commands(), nil)
}

func TestAControllerAtRestSendsNoRequests(t *testing.T) {
	b := protect(t, 3)
	before := b.count("get") + b.count("list")
	b.pass(5 * time.Minute)
	// A later change shows that the reconcilers have caught up.
	b.addPool("b", 1)
	b.awaitProtection("b")
	expect.Equal(t, "reads", b.count("get")+b.count("list"), before)
}

func TestHundredsOfSilentNodesDoNotDelayAnotherPolicysFence(t *testing.T) {
	b := protect(t, 1)
	b.addPool("storm", workers+longQueue, func(d *v1alpha1.FenceDevice, policy *v1alpha1.FencePolicy) {
		d.Spec.Nodes, policy.Spec.MaxUnhealthy = nil, new(intstr.FromInt32(1))
	})
	// Every request for these nodes hangs, so the other fence must not wait for any of them.
	var hanging atomic.Int32
	answer := make(chan struct{})
	letGo := sync.OnceFunc(func() { close(answer) })
	defer letGo()
	b.intercept(func(_ context.Context, request string, _ client.Object) error {
		if strings.HasPrefix(request, "get Node storm") {
			hanging.Add(1)
			<-answer
		}
		return nil
	})
	for name, m := range b.machines {
		m.dead = name != "a1"
	}
	b.until("requests hang", func() bool { return hanging.Load() >= laneWidth })
	b.machines["a1"].dead = true
	b.awaitStep("a1", "Released")
	expect.Equal(t, "requests at once for the storm", hanging.Load(), laneWidth)

	letGo()
	b.until("each of them has its record", func() bool { return len(b.records("storm")) == workers+longQueue })
}

func TestOutletsThatNeverAnswerAndAnAgentThatHangsDelayNoOtherDevice(t *testing.T) {
	b := newBench(t)
	// The kernel accepts these connections, and nothing ever reads from them.
	var connected atomic.Int32
	b.addPool("mute", 40, func(d *v1alpha1.FenceDevice, _ *v1alpha1.FencePolicy) {
		for name := range d.Spec.Nodes {
			listener := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
			t.Cleanup(func() { _ = listener.Close() })
			go func() {
				if conn, err := listener.Accept(); err == nil {
					connected.Add(1)
					context.AfterFunc(t.Context(), func() { _ = conn.Close() })
				}
			}()
			d.Spec.Nodes[name] = v1alpha1.Settings{
				Parameters: map[string]v1alpha1.Parameter{"ip": v1alpha1.Parameter(listener.Addr().String())},
			}
		}
	})
	agent := filepath.Join(b.view.AgentDir, "fence_hangs")
	expect.Check(t, os.WriteFile(agent, []byte("#!/bin/sh\necho >>\"$0.asked\"\nexec sleep 600\n"), 0o700))
	b.addPool("hung", 1, func(d *v1alpha1.FenceDevice, _ *v1alpha1.FencePolicy) {
		d.Spec.Agent, d.Spec.CABundle = "fence_hangs", ""
	})
	b.lead()
	b.until("both hang", func() bool {
		_, err := os.Stat(agent + ".asked")
		return err == nil && connected.Load() > 0
	})

	// The hanging agent is even this policy's second level.
	b.addPool("a", 1, func(_ *v1alpha1.FenceDevice, policy *v1alpha1.FencePolicy) {
		policy.Spec.Power = append(policy.Spec.Power, v1alpha1.Level{Devices: []string{"hung"}})
	})
	b.awaitProtection("a")
	b.machines["a1"].dead = true
	b.awaitStep("a1", "Released")
	expect.Equal(t, "the mute outlets have all had their turn", connected.Load() == 40, false)
}

func TestALanePassesItsPlacesOnInOrder(t *testing.T) {
	var woken []string
	l := newLanes(func(node string) { woken = append(woken, node) })
	var entered []string
	for _, node := range []string{"a", "b", "c", "d", "c", "e"} {
		if l.enter("first", node) {
			entered = append(entered, node)
		}
	}
	expect.Equal(t, "entered", entered, []string{"a", "b"})
	expect.Equal(t, "another lane has room", l.enter("second", "d"), true)
	for _, node := range slices.Concat([]string{"e"}, entered, []string{"c", "e", "d"}) {
		l.leave(node)
	}
	expect.Equal(t, "woken", woken, []string{"c", "e"})
	expect.Equal(t, "left over", len(l.taken)+len(l.placeOf)+len(l.waiting)+len(l.waitsIn), 0)
}

func TestOnlyALaneWithALongQueueIsPaced(t *testing.T) {
	over, cancel := context.WithCancel(t.Context())
	cancel() // So a wait shows as an error.
	l := newLanes(func(string) {})
	l.enter("quiet", "alone")
	for i := range laneWidth + longQueue {
		l.enter("crowded", fmt.Sprint(i))
	}
	expect.Check(t, l.pace(over, "0"))
	l.enter("crowded", "one more")
	expect.Equal(t, "paced", errors.Is(l.pace(over, "0"), context.Canceled), true)
	expect.Check(t, l.pace(over, "alone"))
}
