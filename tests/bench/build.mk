# make bench, make bench-scale and make bench-readme (tests/bench/README.md).
BENCH_TESSERA := $(PEERS)/bench-tessera
BENCH_SETTINGS := ONLY ROUNDS SIZE DURATION ALONE OTHERS WRAP OUT LOGS SCRATCH
# Only from the command line: `make lint` has an ONLY of its own, and the names are common ones.
bench_flag = $(if $(filter command line,$(origin $1)),--$(shell echo $1 | tr A-Z a-z)="$$$1")
BENCH := PYTHONPATH=tests:tests/e2e:tests/docker $(PYTHON) -B -m bench

$(BUILD)/bench/nightlog-bench: $(call objects,$(call sources,tests/bench/tool)) \
		$(BUILD)/logd.a $(BUILD)/base.a
	$(call link,$(LOGD_PACKAGES))

$(BUILD)/bench/slow_sync.so: tests/bench/slow_sync.c
	@mkdir -p $(@D)
	$(CC) $(call source_flags,$<) $(WARNINGS) -O2 -shared -fPIC -o $@ $<

# Without it, its rows say so and the others are measured.
$(BENCH_TESSERA): tests/bench/tessera/main.go $(GO_MODULE)/go.mod
	@rm -f $@
	$(GO) build -o $@ $(abspath $<) || echo "Tessera was not built; it needs Go 1.24 or later" >&2

.PHONY: bench bench-scale bench-programs bench-readme

bench-programs: all $(BUILD)/bench/nightlog-bench $(BUILD)/bench/slow_sync.so

bench bench-scale:
	@.ci/packages build bench
	@$(MAKE) $(SUBMAKE) $(if $(filter bench,$@),$(BENCH_TESSERA)) bench-programs
	@$(BENCH) $@ --build=$(BUILD) --tessera=$(BENCH_TESSERA) \
		$(foreach name,$(BENCH_SETTINGS),$(call bench_flag,$(name)))

bench-readme:
	@$(BENCH) readme --build=$(BUILD)
