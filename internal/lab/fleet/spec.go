package fleet

import "github.com/tenure/tenure/internal/lab/ledger"

// Spec is the one argument of the replica program, as JSON.
type Spec struct {
	Kind                  Kind
	Kubeconfig, Namespace string
	Name, Zone            string
	Ledger                ledger.Ledger
	Timings               Timings
}
