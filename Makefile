# Everything here needs only Go and make. The lab installs its own control plane on first use.

# One build cache serves the binaries, vet and the linter. Only the race detector needs cgo.
export CGO_ENABLED := 0
RACE := CGO_ENABLED=1

PACKAGES ?= ./...

.PHONY: build demo bench test lint generate agents

build:
	go build -o bin/tenure ./cmd/tenure

bench: agents
demo bench:
	@echo "Building the lab (the first time, this takes a few minutes)"
	@go build -o bin/lab ./internal/lab/cmd/lab
	@exec bin/lab $@ $(ONLY)

# The fencing tests drive real agents against real IPMI and SNMP servers, and run Jobs in a sandbox.
# Without them they are skipped, except in CI.
AGENT_PACKAGES = openipmi ipmitool fence-agents snmp snmpd bubblewrap
agents:
	@if ls /usr/bin/ipmi_sim /usr/bin/ipmitool /usr/sbin/fence_ipmilan /usr/bin/snmpget /usr/sbin/snmpd /usr/bin/bwrap >/dev/null 2>&1; then exit 0; fi; \
	if ! command -v apt-get >/dev/null; then echo "There is no apt to install $(AGENT_PACKAGES) with: their tests will be skipped."; exit 0; fi; \
	echo "Installing $(AGENT_PACKAGES) with apt, for the fencing tests."; \
	[ "$$(id -u)" = 0 ] || sudo=sudo; \
	$$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(AGENT_PACKAGES)

# Compiling comes first and packages take turns, because scenarios with deadlines need the processors.
test: agents bin/helm
	$(RACE) go list -race -test -export -deps $(PACKAGES) >/dev/null
	$(RACE) go test -race -p 1 -count=1 -timeout 20m $(PACKAGES)

lint: bin/golangci-lint bin/controller-gen bin/helm
	bin/golangci-lint run ./...
	go vet ./...
	GOOS=darwin go vet ./election ./heartbeat ./cmd/tenure
	bin/helm lint --quiet --strict charts/tenure
	@before=$$(cat $(GENERATED) | cksum) && $(MAKE) --no-print-directory generate && [ "$$before" = "$$(cat $(GENERATED) | cksum)" ] || \
		{ echo "Generated files were out of date. They have been rewritten: commit them." >&2; exit 1; }

GENERATED = go.mod go.sum api/*/zz_generated* charts/tenure/files/* deploy/*.yaml
RENDER = bin/helm template tenure charts/tenure --namespace tenure-system

generate: bin/controller-gen bin/helm
	go mod tidy
	bin/controller-gen object crd paths=./api/... output:crd:dir=charts/tenure/files
	$(RENDER) --set createNamespace=true >deploy/install.yaml
	$(RENDER) --set controller.enabled=false >deploy/evacuation.yaml

bin/controller-gen: tools/generate/go.mod
	go -C tools/generate build -o ../../$@ sigs.k8s.io/controller-tools/cmd/controller-gen

bin/helm: tools/generate/go.mod
	go -C tools/generate build -o ../../$@ helm.sh/helm/v4/cmd/helm

bin/golangci-lint: tools/lint/go.mod
	go -C tools/lint build -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
