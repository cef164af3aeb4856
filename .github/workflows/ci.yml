name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [test, lint]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: actions/cache@v4
        if: matrix.target == 'test'
        with:
          path: ~/.cache/tenure
          key: lab-${{ runner.arch }}-${{ hashFiles('tools/go.sum', 'internal/lab/assets/*.go') }}
      - name: Allow the user namespace in which a test runs tenure as PID 1
        if: matrix.target == 'test'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make ${{ matrix.target }}
