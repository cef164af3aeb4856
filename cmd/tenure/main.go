// Command tenure is failover for Kubernetes. Installed as kubectl-tenure, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/tenure/tenure/internal/cli"
	"github.com/tenure/tenure/internal/supervise"
)

func main() {
	if supervise.IsKeeper() {
		supervise.Keep()
		return
	}
	os.Exit(cli.Main())
}
