package cli

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"
)

// serverWarnings logs the API server's warnings, except the one that Endpoints are deprecated. Tenure reads
// Endpoints only to find legacy locks and to migrate off them, so the user has nothing to change.
type serverWarnings struct{}

func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, code int, agent, text string) {
	if !strings.HasPrefix(text, "v1 Endpoints is deprecated") {
		rest.WarningLogger{}.HandleWarningHeaderWithContext(ctx, code, agent, text)
	}
}
