// Command nodeimages fetches and builds what the emulated machines of `make test-nodes` boot and run. The test itself
// has no route out of its network namespace.
package main

import (
	"github.com/tenure/tenure/internal/test/lab/assets"
	"github.com/tenure/tenure/internal/test/qemu"
)

func main() { assets.Main(qemu.Prepare) }
