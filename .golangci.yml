version: "2"

run:
  tests: true
  build-tags: [nodes, bench]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The lab and the tests run programs, open files and call servers of their own choosing, and roll dice.
      - path: ^internal/test/|_test\.go$
        linters: [gosec]
        text: "G(204|304|306|404|702|703|704):"

formatters:
  enable:
    - gofmt
    - goimports
    - golines
  settings:
    golines:
      max-len: 120
      tab-len: 4
      shorten-comments: false
      reformat-tags: false
      chain-split-dots: false
    goimports:
      local-prefixes:
        - github.com/tenure/tenure

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
