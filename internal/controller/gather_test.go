package controller

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/api/v1alpha1"
	"github.com/tenure/tenure/internal/test/expect"
)

func TestWhatDependsOnTheNodeIsReadAgainOnlyIfTheNodeHasChanged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		moves, byTheCaller bool
		// readFor has the node's pool at each read of what depends on it.
		readFor []string
		policy  string
	}{
		"the view is current":       {readFor: []string{"a"}, policy: "a"},
		"the view is behind":        {moves: true, readFor: []string{"a", "b"}, policy: "b"},
		"the caller has written it": {moves: true, byTheCaller: true, readFor: []string{"b"}, policy: "b"},
	} {
		t.Run(name, func(t *testing.T) {
			b := protect(t, 1)
			b.addPool("b", 1)
			var readFor []string
			options := readOptions{
				alongside: func(_ context.Context, node *corev1.Node, _ []*v1alpha1.FencePolicy) error {
					if readFor = append(readFor, node.Labels["pool"]); node.Labels["pool"] != c.policy {
						return errDenied // A failure for a version that is gone must not count.
					}
					return nil
				},
			}
			var moved corev1.Node
			if c.moves {
				b.patchUnseen(&moved, "a1", `{"metadata":{"labels":{"pool":"b"}}}`)
			}
			if c.byTheCaller {
				options.written = &moved
			}
			read := expect.Must(b.view.term.readFresh(t.Context(), "a1", options))(t)
			expect.Equal(t, "the reads", readFor, c.readFor)
			expect.Equal(t, "policies", len(read.policies), 1)
			expect.Equal(t, "the policy", read.policies[0].Name, c.policy)
		})
	}
}
