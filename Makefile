GOLANGCI_LINT_VERSION := v2.12.2
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sexton
GOLANGCI_LINT ?= $(CACHE)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
# Suites that need programs from outside Go have a build tag each.
TAGS := openstack,prometheus,browser,deploy,chaos
# RACE=1 runs the tests, and the binary under test, with the race detector.
GO_TEST := go test -count=1 -timeout 40m $(if $(RACE),-race)

.PHONY: build controlplane demo docs test test-race test-openstack test-prometheus test-browser test-deploy chaos mutants fuzz bench dist image lint vet

build:
	go build -o bin/sexton ./cmd/sexton

controlplane:
	@test/controlplane/build.sh etcd kube-apiserver >/dev/null

demo: controlplane
	@go run ./test/demo $(if $(KEEP),-keep)

# Rewrites the reference pages that come from the code, and the files that pages include.
docs:
	go test -count=1 ./cmd/sexton -run TestGeneratedDocsAreCurrent -update

test: controlplane
	@test/controlplane/build.sh kube-controller-manager >/dev/null
	@test/controlplane/build.sh kubectl >/dev/null
	$(GO_TEST) ./...

# The unit tests, and the suites that change the most at once, with the race detector. Under it, the
# skipped test decodes its megabytes too slowly for the search's own timeout; "make test" runs that one.
test-race: controlplane
	$(GO_TEST) -race -skip TestPagesOfLargeEvents ./cmd/... ./events/... ./internal/... ./services/... ./test/e2e/safety ./test/e2e/reload

test-openstack: controlplane
	test/openstack/run.sh $(GO_TEST) -tags openstack ./test/openstack/...

test-prometheus: controlplane
	$(GO_TEST) -tags prometheus ./test/prometheus/...

test-browser: controlplane
	$(GO_TEST) -tags browser ./test/browser/...

test-deploy: controlplane
	test/deploy/run.sh $(GO_TEST) -tags deploy ./test/deploy/...

# SEED, FAULTS and CLEANUPS shape the run; see docs/chaos.md. With -p 1 its progress shows at once.
chaos: controlplane
	@test/controlplane/build.sh etcd etcdutl >/dev/null
	$(GO_TEST) -timeout 4h -p 1 -v -tags chaos ./test/chaos/...

mutants: controlplane
	MUTANTS=1 $(GO_TEST) -v -parallel 4 ./test/mutants

FUZZTIME ?= 30s
fuzz:
	go test -run '^$$' -fuzz FuzzConfig -fuzztime $(FUZZTIME) ./cmd/sexton
	go test -run '^$$' -fuzz FuzzEvent -fuzztime $(FUZZTIME) ./events
	go test -run '^$$' -fuzz FuzzRequestBody -fuzztime $(FUZZTIME) ./services/api

dist:
	deploy/dist.sh

# An OCI layout in dist/image. PUSH=REGISTRY/NAME:TAG also pushes it.
image:
	rm -rf dist/image
	go run ./deploy/image -version "$${VERSION:-$$(git describe --tags --always --dirty)}" -arch "$${ARCH:-amd64,arm64}" -push "$${PUSH:-}"

bench: controlplane
	go test -p 1 -timeout 90m -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -count $(or $(COUNT),1) ./test/bench/...

# The linter's cache holds findings with their paths, and another checkout's would escape the exclusions.
lint: $(GOLANGCI_LINT)
	GOLANGCI_LINT_CACHE="$(CACHE)/lint$(CURDIR)" $(GOLANGCI_LINT) run --build-tags $(TAGS) $(or $(PACKAGES),./...)

vet:
	go vet -tags $(TAGS) ./...

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
