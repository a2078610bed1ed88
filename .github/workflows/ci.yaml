name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    name: ${{ matrix.stage }}
    strategy:
      fail-fast: false
      matrix:
        stage: [quick, lint, e2e]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      # Each stage has its own cache. With one key, only the stage that finishes first would save what it compiled.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/go-build
            ~/go/pkg/mod
          key: go-${{ matrix.stage }}-${{ hashFiles('**/go.sum') }}
          restore-keys: go-${{ matrix.stage }}-
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The tests on real kubelets need root.
      - run: sudo --preserve-env env "PATH=$PATH" "GOCACHE=$HOME/.cache/go-build" "GOPATH=$HOME/go" HOME=/root .ci/run ${{ matrix.stage }}
