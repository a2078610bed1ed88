TOOLS   := $(CURDIR)/.tools
MODULES := $(dir $(shell find . -name go.mod -not -path './.*' -not -path '*/testdata/*'))

GOLANGCI_LINT_VERSION := 2.12.2
MOTO_VERSION          := 5.1.22
HELM_VERSION          := 4.2.0
GORELEASER_VERSION    := 2.11.2
PROMETHEUS_VERSION    := 2.34.0
KUBERNETES_VERSION    := 1.34.3

CONTROLLER_GEN ?= $(TOOLS)/controller-gen
GOLANGCI_LINT  ?= $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

# Tools come from conda-forge where micromamba is installed. With Go alone the linter and the
# control plane are built from source, and the tests that need moto, Helm or Prometheus are skipped.
MICROMAMBA  := $(shell command -v micromamba)
CONDA       := $(MICROMAMBA) create --yes --quiet --override-channels --channel conda-forge --prefix
MOTO_SERVER ?= $(if $(MICROMAMBA),$(TOOLS)/moto-$(MOTO_VERSION)/bin/moto_server)
HELM_BIN    ?= $(if $(MICROMAMBA),$(TOOLS)/helm-$(HELM_VERSION)/bin)
PROMETHEUS_BIN ?= $(if $(MICROMAMBA),$(TOOLS)/prometheus-$(PROMETHEUS_VERSION)/bin)

.PHONY: build quick e2e test race soak upstream lint generate bench bench-live bench-moves load release-check

build:
	go build -o bin/joiner ./cmd/joiner

TEST_TOOLS = $(MOTO_SERVER) $(HELM_BIN:%=%/helm) $(PROMETHEUS_BIN:%=%/prometheus)
# moto's folder also has the Python that the example hook needs.
TEST_ENV = PATH="$(HELM_BIN:%=%:)$(PROMETHEUS_BIN:%=%:)$$PATH$(if $(MOTO_SERVER),:$(dir $(MOTO_SERVER)))" MOTO_SERVER='$(MOTO_SERVER)'

# make lint runs go vet, so the tests do not.
GO_TEST := go test -vet=off

# The tests that need no control plane, without the long sweeps.
quick: $(TEST_TOOLS)
	$(TEST_ENV) $(GO_TEST) -short $(TESTFLAGS) ./...

# The slow checks. race comes first because the chaos test reuses what it compiles.
e2e: race test

# Every test. The timeout leaves room for the first test that needs a control plane to build one.
# A whole run builds Kueue first, which would otherwise take the cores from the tests that run beside its own.
test: $(TEST_TOOLS)
	$(if $(findstring -run,$(TESTFLAGS)),,go -C hack/kueue tool -n kueue)
	$(TEST_ENV) $(GO_TEST) -timeout 45m $(TESTFLAGS) ./...
	cd hack/flux && $(GO_TEST) -count=1 .

# The quick tests under the race detector, which needs a C compiler.
# By default it would sleep a second at each exit, and the command scripts start hundreds of processes.
race: $(TEST_TOOLS)
	$(TEST_ENV) GORACE=atexit_sleep_ms=0 CGO_ENABLED=1 $(GO_TEST) -race -short -timeout 30m $(TESTFLAGS) ./...

# Kills the leader 200 times while other faults occur. SEED=N repeats one cluster's script.
soak: $(TEST_TOOLS)
	$(TEST_ENV) go test -count=1 -v -timeout 60m -run TestSoak ./test/e2e -soak $(SEED:%=-soak.seed=%)

# Runs Karpenter's regression suite against Joiner, in this many sandboxes at once. FOCUS='Drift Budgets' selects specs.
SANDBOXES ?= 6
upstream:
	go test -count=1 -v -timeout 4h -run TestRegressionSuite ./test/upstream \
		-upstream.logs=$(CURDIR)/bin/upstream -upstream.sandboxes=$(SANDBOXES) -upstream.focus='$(FOCUS)'

# The linter's cache holds absolute paths, so one that is shared between clones gives false findings.
lint: export GOLANGCI_LINT_CACHE ?= $(TOOLS)/lint-cache
lint: $(GOLANGCI_LINT)
	set -e; for module in $(MODULES); do \
		(cd $$module && go vet ./... && $(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...); \
	done

generate: $(CONTROLLER_GEN)
	set -e; raw=$$(mktemp -d); trap 'rm -r "$$raw"' EXIT; \
	$(CONTROLLER_GEN) object crd:allowDangerousTypes=true paths=./api/... output:crd:dir="$$raw"; \
	go -C hack/tighten run . "$$raw" $(CURDIR)/api/crds
	rm -f charts/joiner/files/*.yaml && cp api/crds/*.yaml charts/joiner/files
	go generate ./hack/openapi ./hack/reference

bench:
	go run ./bench $(BENCHFLAGS)

# Races Joiner against Karpenter's controllers, for about a quarter of an hour a script and seed. RACEFLAGS=--help lists the choices.
RACE_BIN ?= $(TOOLS)/race-$(KUBERNETES_VERSION)/bin
bench-live: $(RACE_BIN)/kube-apiserver
	go build -o bin/race/joiner ./cmd/joiner
	go -C bench/peer build -o $(CURDIR)/bin/race/rival ./rival
	go run ./bench -data bin/race/none -only web-500 -write bin/race
	PATH="$(RACE_BIN):$$PATH" $(RACE_BIN)/python -B bench/race/race.py --inputs bin/race $(RACEFLAGS)

# Measures moves with default settings: in a cluster that is halved, in four busy pools, and with pods that are slow to stop. About 25 minutes.
bench-moves: $(TEST_TOOLS)
	$(TEST_ENV) JOINER_LIVE=1 go test -count=1 -v -timeout 45m \
		-run 'TestAHalvedClusterSettles|TestMovesFinishUnderMovingDemand|TestStatefulSetsRoll|TestAReplacementWaits' ./test/e2e

# Measures the controller under a burst of 10,000 pods and in a cluster of 1,000 nodes, at these percentages of that size. Linux only.
LOAD_SIZES ?= 10 100
load: $(TEST_TOOLS)
	$(TEST_ENV) JOINER_LOAD='$(LOAD_SIZES)' go test -count=1 -v -timeout 60m -parallel 1 -run '^TestLoad' ./test/e2e

# Installs the last commit with go install and from a GoReleaser snapshot, and runs each with its clone gone.
release-check: $(TOOLS)/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser
	PATH="$(<D):$$PATH" JOINER_RELEASE=1 go test -count=1 -v -timeout 90m ./test/release

$(TOOLS)/controller-gen: hack/tighten/go.mod
	go -C hack/tighten build -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen

$(TOOLS)/golangci-lint-%/bin/golangci-lint:
ifdef MICROMAMBA
	$(CONDA) $(TOOLS)/golangci-lint-$* golangci-lint=$*
else
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*
endif

$(TOOLS)/moto-%/bin/moto_server:
	$(CONDA) $(TOOLS)/moto-$* moto=$* flask flask-cors

# The tests run the commands of the guides, which also use kubectl and jq.
$(TOOLS)/helm-%/bin/helm:
	$(CONDA) $(TOOLS)/helm-$* kubernetes-helm=$* kubernetes-client=$(KUBERNETES_VERSION) jq

$(TOOLS)/prometheus-%/bin/prometheus:
	$(CONDA) $(TOOLS)/prometheus-$* prometheus=$*

$(TOOLS)/race-%/bin/kube-apiserver:
	$(if $(MICROMAMBA),,$(error The race needs micromamba, to install its control plane and Python))
	$(CONDA) $(TOOLS)/race-$* kubernetes-server=$* kubernetes-client=$* etcd openssl python=3.12 pyyaml

$(TOOLS)/goreleaser-%/bin/goreleaser:
	$(CONDA) $(TOOLS)/goreleaser-$* goreleaser=$*
