# The lab installs its own control plane on first use, and the targets the Debian packages that they need.

# One build cache serves the binaries, vet and the linter. Only the race detector needs cgo.
export CGO_ENABLED := 0
RACE := CGO_ENABLED=1

PACKAGES ?= ./...

FOR ?= 30m

.PHONY: build demo playground bench bench-nodes chaos sim fuzz mutants pictures baseline
.PHONY: compile-tests test test-short test-floor test-nodes lint-go lint generate agents images node-images dist

build:
	go build -o bin/tenure ./cmd/tenure

bench: agents
chaos: ONLY = $(FOR)
playground: ONLY = bin/playground
demo playground bench chaos:
	@echo "Preparing the lab. The first run compiles for several minutes, starting with Go's standard library."
	@go build -o bin/prepare ./internal/test/cmd/prepare
	@bin/prepare
	@exec bin/lab $@ $(ONLY)

sim:
	go build -o bin/sim ./internal/test/cmd/sim
	bin/sim -count 1000000 election
	bin/sim -count 100000 server
	bin/sim -count 6000 peers
	bin/sim -count 2 peers-5000
	bin/sim -count 100000 fencing
	bin/sim -count 20000 fencing-peers
	bin/sim -count 100000 watchdog

# `make test` runs each target on its seeds. This explores, for so many inputs each.
FUZZ ?= 20000x
fuzz:
	@mkdir -p bin
	@set -e; grep -r --include='*_test.go' -oE '^func Fuzz\w+' . | sed 's|/[^/]*:func | |' | while read -r package target; do \
		echo "$$target"; go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ) >bin/fuzz.log || { cat bin/fuzz.log; exit 1; }; done

# The packages that do no I/O, and so can be tested once for each of their mutants.
MACHINES = $(addprefix internal/,lease/candidate lease/endpoint lease/silence process/health process/warm $(addprefix fencing/,fence tracker outlet workload attempt systemuuid peers peers/cells watchdog))
mutants: bin/gremlins
	@tools/mutants/run $(if $(filter ./...,$(PACKAGES)),$(MACHINES),$(PACKAGES))

# Installs those of these Debian packages that are missing. Without apt, the tests that need them are skipped, except in CI.
define install
@command -v apt-get >/dev/null || { echo "There is no apt to install these with: $(1)"; exit 0; }; \
missing=$$(for package in $(1); do dpkg-query -Wf '$${db:Status-Status}' $$package 2>/dev/null | grep -qx installed || echo $$package; done); \
[ -n "$$missing" ] || exit 0; \
echo "Installing with apt:" $$missing; \
[ "$$(id -u)" = 0 ] || sudo=sudo; \
$$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing >/dev/null
endef

# The fencing tests drive real agents against real IPMI and SNMP servers, and run Jobs in a sandbox.
# As root, the simulated machines' network needs ip and nft. The Redis example runs in a sandbox too.
# redis-tools has the server's program, and unlike redis-server it starts no service.
agents:
	$(call install,openipmi ipmitool fence-agents snmp snmpd bubblewrap redis-tools iproute2 nftables)

# TESTED lists the packages of PACKAGES that have tests.
TESTED = $(or $(patsubst $(shell GOWORK=off go list -m)%,.%,$(shell go list -e -f \
	'{{if or .Error .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' $(PACKAGES))),$(error $(PACKAGES) has no tests))

# The pure packages start no goroutine, so the race detector would only slow them and their simulators down.
PURE := . ./internal/test/sim% $(addprefix ./internal/,lease/candidate lease/endpoint lease/silence process/health process/warm) \
	$(addprefix ./internal/fencing/,attempt fence outlet peers% systemuuid tracker watchdog workload)
# These have deadlines but mostly wait, so four run side by side. The short ones come last, when the others load the
# processors least.
WAITING := ./heartbeat ./internal/test/playground ./internal/test/demo ./internal/evacuation \
	./election/ctrlruntime ./election/clientgo ./internal/lease/monitor
# These have deadlines and need the processors, so they take turns.
BUSY := ./cmd/tenure ./election ./internal/controller/e2e

# $(call go-test,PACKAGES,ENVIRONMENT,FLAGS) notes a failure in a shell variable, so that later groups still run.
go-test = $(if $(1),$(2) go test -count=1 -timeout 20m $(3) $(1) || failed=1;)

test test-short: export RAPID_SEED ?= 1
# The linker and the control planes would spend much of their time on collecting garbage. This trades memory for it.
test compile-tests: export GOGC ?= 300

# Compiling comes first, because a compiler would starve the tests that have deadlines.
compile-tests: bin/helm
	$(RACE) go list -race -test -export -deps $(PACKAGES) >/dev/null
	$(if $(filter $(WAITING) $(BUSY),$(TESTED)),go run ./internal/test/cmd/prepare)

test: agents compile-tests
	@$(call go-test,$(filter $(PURE),$(TESTED))) \
	$(call go-test,$(filter-out $(PURE) $(WAITING) $(BUSY),$(TESTED)),$(RACE),-race -p 3) \
	$(call go-test,$(filter $(TESTED),$(WAITING)),$(RACE),-race -p 4) \
	$(call go-test,$(filter $(BUSY),$(TESTED)),$(RACE),-race -p 1) \
	[ -z "$$failed" ]

# Under -short, these packages would skip all or nearly all of their tests, so linking them would waste the time.
LAB_ONLY := ./charts ./cmd/tenure ./election/clientgo ./election/ctrlruntime ./examples ./internal/controller/e2e \
	./internal/evacuation ./internal/lease/monitor ./internal/test/cmd/lab ./internal/test/demo ./internal/test/playground \
	./internal/test/qemu

test-short:
	go test -short -count=1 $(filter-out $(LAB_ONLY),$(TESTED))

# Without go.work, the versions are the floors in go.mod. Programs that adopt the libraries may have those, and
# `go install` builds with them.
test-floor: export GOWORK := off
test-floor:
	go build ./api/... ./election/... ./heartbeat ./examples/... ./cmd/tenure
	go test -count=1 -timeout 20m -p 1 ./election/clientgo ./election/ctrlruntime ./election/electiontest ./election/options

VERSION := $(shell sed -n 's/^appVersion: //p' charts/tenure/Chart.yaml)
IMAGE_CONTEXT = bin/images/context

# IMAGE_ARGUMENTS are for the agents image, such as EXTRA_PACKAGES=python3-novaclient.
images:
	GOOS=linux go build -ldflags='-s -w -X github.com/tenure/tenure/internal/cli.releaseVersion=v$(VERSION)' -o $(IMAGE_CONTEXT)/ ./cmd/tenure
	images/build tenure:$(VERSION) bin/images/tenure.tar images/tenure.Dockerfile $(IMAGE_CONTEXT)
	images/build tenure-agents:$(VERSION) bin/images/tenure-agents.tar images/tenure-agents.Dockerfile $(IMAGE_CONTEXT) $(IMAGE_ARGUMENTS)

dist:
	@command -v goreleaser >/dev/null || { echo "Install GoReleaser 2 first; conda-forge has it." >&2; exit 1; }
	goreleaser release --snapshot --clean

node-images: agents
	@[ "$$(id -u)" = 0 ] || { echo "This makes a network namespace and a root file system, so run it as root." >&2; exit 1; }
	$(call install,qemu-system-x86 buildah mmdebstrap debian-archive-keyring e2fsprogs)
	$(MAKE) --no-print-directory images
	go run ./internal/test/cmd/nodeimages

test-nodes: node-images bin/helm
	go test -tags nodes -v -count=1 -timeout 45m ./internal/test/qemu

bench-nodes: node-images bin/helm
	go test -tags nodes,bench -v -count=1 -timeout 45m -run TestTimeOfAPowerLoss ./internal/test/qemu

lint-go: bin/golangci-lint
	bin/golangci-lint run ./...
	go vet -tags nodes,bench ./...
	GOOS=windows go build ./election/... ./heartbeat ./api/...
	GOOS=darwin go vet ./election ./heartbeat ./cmd/tenure

lint: lint-go bin/promtool bin/controller-gen bin/helm
	bin/helm lint --quiet --strict charts/tenure
	bin/promtool check rules --lint-fatal charts/tenure/monitoring/alerts.yaml
	bin/promtool test rules charts/testdata/alerts.yaml
	@before=$$(cat $(GENERATED) | cksum) && $(MAKE) --no-print-directory generate && [ "$$before" = "$$(cat $(GENERATED) | cksum)" ] || \
		{ echo "Generated files were out of date. They have been rewritten: commit them." >&2; exit 1; }

GENERATED = go.mod go.sum go.work* api/*/zz_generated* charts/tenure/files/* deploy/*.yaml docs/pictures/benchmarks.svg \
	docs/concepts.md docs/reference/*.md
RENDER = bin/helm template tenure charts/tenure --namespace tenure-system --no-hooks

generate: bin/controller-gen bin/helm
	go mod tidy
	bin/controller-gen object crd paths=./api/... output:crd:dir=charts/tenure/files
	sed -i -f api/v1alpha1/schemas.sed charts/tenure/files/*.yaml
	$(RENDER) --set createNamespace=true >deploy/install.yaml
	$(RENDER) --set controller.enabled=false >deploy/evacuation.yaml
	go run ./internal/test/cmd/pictures benchmarks <docs/benchmarks.md >docs/pictures/benchmarks.svg
	go run ./internal/test/cmd/manual

# Adds what is newly exported, flagged or stored to what is kept for good.
baseline:
	go test ./internal/test/compat -count=1 -record

pictures:
	@mkdir -p bin
	$(MAKE) --no-print-directory --silent demo >bin/demo.txt
	go run ./internal/test/cmd/pictures demo <bin/demo.txt >docs/pictures/demo.svg

bin/controller-gen: tools/generate/go.mod
	GOWORK=off go -C tools/generate build -o ../../$@ sigs.k8s.io/controller-tools/cmd/controller-gen

bin/helm: tools/generate/go.mod
	GOWORK=off go -C tools/generate build -o ../../$@ helm.sh/helm/v4/cmd/helm

bin/gremlins: tools/mutants/go.mod
	GOWORK=off go -C tools/mutants build -o ../../$@ github.com/go-gremlins/gremlins/cmd/gremlins

bin/golangci-lint: tools/lint/go.mod
	GOWORK=off go -C tools/lint build -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

# Debian's package would also start a server, so only this program is taken from it.
bin/promtool:
	@mkdir -p bin
	@if found=$$(command -v promtool); then ln -sf "$$found" $@; else \
		scratch=$$(mktemp -d) && (cd $$scratch && apt-get download -qq prometheus && dpkg-deb -x *.deb .) && mv $$scratch/usr/bin/promtool $@; \
		rm -rf $$scratch; [ -x $@ ] || { echo "Put promtool on the PATH." >&2; exit 1; }; fi
