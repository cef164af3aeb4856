# Everything here needs only Go and make. The lab installs its own control plane on first use.

# One build cache serves the binaries, vet and the linter. Only the race detector needs cgo.
export CGO_ENABLED := 0
RACE := CGO_ENABLED=1

PACKAGES ?= ./...

.PHONY: build demo bench test lint generate

build:
	go build -o bin/tenure ./cmd/tenure

demo bench:
	@echo "Building the lab (the first time, this takes a few minutes)"
	@go build -o bin/lab ./internal/lab/cmd/lab
	@exec bin/lab $@ $(ONLY)

# Compiling comes first and packages take turns, because scenarios with deadlines need the processors.
test:
	$(RACE) go list -race -test -export -deps $(PACKAGES) >/dev/null
	$(RACE) go test -race -p 1 -count=1 -timeout 20m $(PACKAGES)

lint: bin/golangci-lint
	bin/golangci-lint run ./...
	go vet ./...
	GOOS=darwin go vet ./election ./heartbeat ./cmd/tenure
	go mod tidy -diff

# Rewrites every generated file. `make lint` fails when one is out of date.
generate:
	go mod tidy

bin/golangci-lint: tools/lint/go.mod
	go -C tools/lint build -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
