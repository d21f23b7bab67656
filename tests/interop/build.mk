# make test-interop [GO_JOBS=1] checks the programs against others' (tests/interop/README.md).
# The peers do not depend on how Nightlog is compiled, so every BUILD shares them.
PEERS := $(abspath build/peers)
GO_MODULE := tests/interop/go
GO_SOURCES := $(shell find $(GO_MODULE) -type f)
GO_JOBS ?= $(JOBS)
# -modcacherw lets `make clean` remove the cache.
GO := GOMODCACHE=$(PEERS)/modules GOCACHE=$(PEERS)/cache GOWORK=off CGO_ENABLED=0 \
	GOFLAGS='-mod=readonly -modcacherw -buildvcs=false -p=$(GO_JOBS)' go -C $(GO_MODULE)

.PHONY: peers test-interop

peers: $(PEERS)/go.built $(PEERS)/python.built

# Builds each command of the module, and each `tool` of its go.mod.
$(PEERS)/go.built: $(GO_SOURCES) tests/interop/build.mk
	@$(GO) list -m >/dev/null || { \
		echo "The peers need Go 1.24 or later on PATH: see https://go.dev/doc/install"; exit 2; } >&2
	@echo "Building the Go peers into build/peers/bin/"
	changes=$$("$$($(GO) env GOROOT)/bin/gofmt" -d $(GO_MODULE)) && test -z "$$changes" || { \
		echo "$$changes"; echo "Run: gofmt -w $(GO_MODULE)"; exit 1; } >&2
	$(GO) build -o $(PEERS)/bin/ ./... tool
	$(GO) vet ./...
	touch $@

$(PEERS)/python.built: tests/interop/requirements.txt
	$(PYTHON) -m venv --clear --system-site-packages $(PEERS)/python
	$(PEERS)/python/bin/pip install -q --ignore-installed --require-hashes -r $<
	touch $@

test-interop:
	@.ci/packages build test
	@$(MAKE) $(SUBMAKE) all peers
	NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) NIGHTLOG_TEST_PEERS=$(PEERS)/bin PYTHONPATH=tests/e2e \
		$(PEERS)/python/bin/python -B -m pytest -c tests/pytest.ini -n $(JOBS) --dist loadfile tests/interop
