# `make lint ONLY="logd tests/unit/logd"` checks just those folders or files.
ONLY := verify web logd agent tests fuzz .ci
lint_files = $(sort $(shell find $(ONLY) -type f \( $1 \) 2>/dev/null))
LINT_C := $(call lint_files,-name '*.c')
LINT_FORMAT := $(call lint_files,-name '*.[ch]')
LINT_SHELL := $(call lint_files,-name '*.sh' -o -path '.ci/*' -perm -u+x)
LINT_PYTHON := $(call lint_files,-name '*.py')

RUFF_VERSION := 0.17.8
RUFF := build/ruff-$(RUFF_VERSION)/bin/ruff

.PHONY: lint-c

$(RUFF):
	$(PYTHON) -m venv build/ruff-$(RUFF_VERSION)
	build/ruff-$(RUFF_VERSION)/bin/pip install -q ruff==$(RUFF_VERSION)

# Through its object, a file is compiled with -Werror and checked again when a header changes.
$(BUILD)/obj/%.tidy: %.c $(BUILD)/obj/%.o .clang-tidy
	clang-tidy --quiet $< -- $(call source_flags,$<) >$@.log 2>&1 || { cat $@.log; exit 1; }
	touch $@
lint-c: $(LINT_C:%.c=$(BUILD)/obj/%.tidy)

lint:
	@.ci/packages build lint
	@$(MAKE) $(SUBMAKE) $(RUFF)
	@$(if $(LINT_FORMAT),clang-format --dry-run --Werror $(LINT_FORMAT))
	@$(MAKE) $(SUBMAKE) -k BUILD=$(BUILD)/lint WERROR=1 lint-c
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL))
	@$(if $(LINT_PYTHON),$(RUFF) check -q $(LINT_PYTHON) && $(RUFF) format -q --diff $(LINT_PYTHON))
	@echo "lint: clean"

format: $(RUFF)
	@$(if $(LINT_FORMAT),clang-format -i $(LINT_FORMAT))
	@$(if $(LINT_PYTHON),$(RUFF) format -q $(LINT_PYTHON) && $(RUFF) check -q --select I --fix $(LINT_PYTHON))
