# make            build the three programs into build/bin/
# make run        install what is missing, run a task in the sandbox and verify its record
# make serve      start the agent as a service, and print a link to its console; flags go in ARGS
# make install    into PREFIX (/usr/local), under DESTDIR if set; `make uninstall` undoes it
# make deb        a Debian package, in build/
# make apparmor   with sudo, on Ubuntu: lets the programs in build/ start a sandbox
# make test       the unit tests, and the end-to-end tests of the three programs
# make test-web   the page's tests, in Chromium
# make test-sanitized  unit tests, the fuzzers' seeds and most end-to-end tests, under ASan and UBSan
# make test-quick the unit tests but one, and a selection of the end-to-end tests
# make test-firefox  the browser tests in Debian's firefox-esr
# make test-long  the soaks
# make test-release  the released commits' tests, data and verifier against today's programs
# make test-interop  checks against programs that others wrote; needs Go
# make test-projects  `init`, a build and tests on a small project of each toolchain; downloads
# make test-agents  Claude Code, Codex, Gemini CLI and opencode under `wrap`; downloads
# make test-model tasks against a real llama.cpp server, with MODEL_FILE=model.gguf
# make test-docker the tests that need a Docker engine, as root
# make test-debian  `make test` in a fresh Debian 13, as root; downloads
# make test-vm    the package under Debian's kernel and systemd in QEMU, as root; downloads
# make test-s3    fail-over on a real SeaweedFS, with WEED=path/to/weed
# make bench      what the sandbox costs, the morning's check and the log, beside the peers
# make bench-scale the log with 10 million commits
# make fuzz       every fuzz target, 3 minutes each
# make lint       formatting, clang-tidy, warnings as errors, shellcheck, ruff, mypy, the layers
# make format     rewrite the sources in the project's format

BUILD ?= build
PYTHON := /usr/bin/python3
JOBS := $(shell nproc)
SUBMAKE := --no-print-directory -s -j$(JOBS)

include verify/flags.mk
LOGD_PACKAGES := $(VERIFY_PACKAGES) libmicrohttpd libseccomp zlib expat
AGENT_PACKAGES := $(VERIFY_PACKAGES) libmicrohttpd libpcre2-8 libseccomp expat fuse3
ALL_PACKAGES := $(sort $(LOGD_PACKAGES) $(AGENT_PACKAGES))
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags $(ALL_PACKAGES)))

# Where headers are looked for. Which folder may use which is in .ci/layers.py.
includes_verify := -Iverify
includes_web := -Iverify -Iweb
includes_logd := -Iverify -Iweb -Ilogd
includes_agent := -Iverify -Iweb -Iagent
includes_tests := -Iverify -Iweb -Ilogd -Iagent -Itests
includes_fuzz := $(includes_tests)
source_flags = -std=c17 -D_GNU_SOURCE $(includes_$(firstword $(subst /, ,$1))) $(PACKAGE_FLAGS)

sources = $(sort $(shell find $1 -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$1)
link = mkdir -p $(@D) && $(CC) $(MODE_FLAGS) $(LINK_FLAGS) $(LDFLAGS) -pthread -o $@ \
	-Wl,--start-group $^ -Wl,--end-group $$(pkg-config --libs $1)

.PHONY: all run serve test test-long lint format clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/bin/nightlog-verify $(BUILD)/bin/nightlog-logd $(BUILD)/bin/nightlog-agent

# Sets AGENT_SOURCES, and builds what the agent carries inside itself.
include agent/build.mk $(wildcard agent/*/build.mk)
include web/build.mk

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(call source_flags,$<) $(WARNINGS) $(MODE_FLAGS) $(OBJECT_FLAGS) $(CPPFLAGS) $(CFLAGS) \
		-fPIE -pthread -MMD -MP -c -o $@ $<

$(BUILD)/base.a: $(call objects,$(call sources,verify/core verify/base))
$(BUILD)/verify.a: $(call objects,$(filter-out %/main.c,$(call sources,verify/source verify/cli)))
$(BUILD)/server.a: $(call objects,$(call sources,web/server))
$(BUILD)/logd.a: $(call objects,$(filter-out %/main.c,$(call sources,logd)))
$(BUILD)/agent.a: $(call objects,$(filter-out %/main.c,$(AGENT_SOURCES)))
$(BUILD)/%.a:
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/nightlog-verify: $(BUILD)/obj/verify/cli/main.o $(BUILD)/verify.a $(BUILD)/base.a
	$(call link,$(VERIFY_PACKAGES))
$(BUILD)/bin/nightlog-logd: $(BUILD)/obj/logd/main.o $(BUILD)/logd.a $(BUILD)/verify.a \
		$(BUILD)/server.a $(BUILD)/base.a
	$(call link,$(LOGD_PACKAGES))
$(BUILD)/bin/nightlog-agent: $(BUILD)/obj/agent/main.o $(BUILD)/agent.a $(BUILD)/verify.a \
		$(BUILD)/server.a $(BUILD)/base.a
	$(call link,$(AGENT_PACKAGES))

# The task travels in the environment, unexpanded, so that no shell or make syntax in it is run.
unexport TASK
run: export NIGHTLOG_DEMO_TASK = $(value TASK)
run:
	@.ci/packages build
	@echo "Building into $(BUILD)/bin/"
	@$(MAKE) $(SUBMAKE) all
	@agent/examples/demo.sh $(BUILD)/bin

serve:
	@.ci/packages build
	@echo "Building into $(BUILD)/bin/"
	@$(MAKE) $(SUBMAKE) all
	@exec $(BUILD)/bin/nightlog-agent serve $(ARGS)

include tests/build.mk tests/model/build.mk tests/interop/build.mk tests/docker/build.mk
include tests/bench/build.mk tests/s3/build.mk tests/release/build.mk tests/projects/build.mk
include tests/agents/build.mk tests/vm/build.mk tests/debian/build.mk fuzz/build.mk
include .packaging/build.mk
include .ci/lint.mk

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
