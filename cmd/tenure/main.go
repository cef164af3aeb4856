// Command tenure is failover for Kubernetes. Installed as kubectl-tenure, it is a kubectl plugin.
package main

import (
	"os"

	"github.com/tenure/tenure/internal/cli"
)

func main() { os.Exit(cli.Main()) }
