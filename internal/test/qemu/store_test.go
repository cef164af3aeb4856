//go:build nodes

package qemu_test

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/internal/test/expect"
	"github.com/tenure/tenure/internal/test/lab"
	"github.com/tenure/tenure/internal/test/qemu"
)

// store is outside the cluster, and is written to by one StatefulSet pod for as long as that runs.
type store struct {
	namespace string
	// undeletedAt is when its first pod was last seen not to be deleted.
	undeletedAt time.Time

	mu sync.Mutex
	// writers has an entry each time that a write comes from another node than the last did.
	writers []string
	last    time.Time
}

func (s *store) take(conn net.Conn) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		s.mu.Lock()
		if s.last = time.Now(); len(s.writers) == 0 || s.writers[len(s.writers)-1] != lines.Text() {
			s.writers = append(s.writers, lines.Text())
		}
		s.mu.Unlock()
	}
}

func (s *store) seen() (writers []string, last time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writers[:len(s.writers):len(s.writers)], s.last
}

// addStore returns once its pod writes from the machine.
func (r *rack) addStore(on *qemu.Machine) *store {
	t, ctx := r.t, r.t.Context()
	listener := expect.Must(net.Listen("tcp", lab.ServiceAddress+":0"))(t)
	s := &store{namespace: expect.Must(r.NewNamespace(ctx))(t)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.take(conn)
		}
	}()
	labels := map[string]string{"app": "db"}
	here := corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{on.Name}},
		},
	}
	expect.Must(r.Client.AppsV1().StatefulSets(s.namespace).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
				TerminationGracePeriodSeconds: new(int64(1)),
				Affinity: &corev1.Affinity{
					NodeAffinity: &corev1.NodeAffinity{
						PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
							{Weight: 100, Preference: here},
						},
					},
				},
				Containers: []corev1.Container{
					{
						Name:  "db",
						Image: "busybox:stable",
						Command: []string{
							"sh",
							"-c",
							fmt.Sprintf(
								`while echo "$NODE"; do sleep 0.25; done | nc %s`,
								strings.Replace(listener.Addr().String(), ":", " ", 1),
							),
						},
						Env: []corev1.EnvVar{
							{
								Name: "NODE",
								ValueFrom: &corev1.EnvVarSource{
									FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"},
								},
							},
						},
					},
				},
			}},
		},
	}, metav1.CreateOptions{}))(t)
	r.OnStop(func() { _ = listener.Close() })
	expect.Equal(t, "writers", r.awaitWriters(s, 1), []string{on.Name})
	return s
}

// watchForMove returns a function that waits until the store's pod is bound to another machine, and returns when that was.
func (r *rack) watchForMove(s *store, from *qemu.Machine) (bound func() time.Time) {
	pods := expect.Must(r.Client.CoreV1().Pods(s.namespace).Watch(r.t.Context(), metav1.ListOptions{}))(r.t)
	at := make(chan time.Time, 1)
	go func() {
		defer close(at)
		defer pods.Stop()
		for event := range pods.ResultChan() {
			if pod, is := event.Object.(*corev1.Pod); is && pod.Spec.NodeName != "" && pod.Spec.NodeName != from.Name {
				at <- time.Now()
				return
			}
		}
	}()
	return func() time.Time {
		when, seen := <-at
		expect.Equal(r.t, "the watch has shown the move", seen, true)
		return when
	}
}

func (r *rack) awaitWriters(s *store, count int) (writers []string) {
	r.t.Helper()
	r.until(fmt.Sprintf("the store has had %d writers", count), func() bool {
		writers, _ = s.seen()
		return len(writers) >= count
	})
	return writers
}
