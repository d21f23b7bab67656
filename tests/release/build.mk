# make test-release [RELEASES=COMMIT] [PYTEST_FLAGS="-k hook"] (tests/release/README.md)
RELEASES ?= $(shell sed 's/\#.*//' tests/release/releases.txt)
RELEASE_PYTEST = NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) $(PYTHON) -B -m pytest -n $(JOBS) \
	$(PYTEST_FLAGS)

.PHONY: test-release test-release-data test-release-suite

# A release's sources and programs. Its build takes none of this one's settings.
$(BUILD)/release/%/built:
	@git cat-file -e '$*^{commit}' 2>/dev/null || { \
		echo "The released commit $* is not in this checkout's git history." >&2; \
		echo "In a shallow clone, run: git fetch --unshallow. A tarball has no history: use a clone." >&2; \
		exit 2; }
	@echo "Building the release $* into $(@D)/"
	@rm -rf $(@D) && mkdir -p $(@D)
	@git archive --output $(@D).tar $* && tar -xf $(@D).tar -C $(@D) && rm $(@D).tar
	@env -i PATH="$$PATH" HOME="$$HOME" make $(SUBMAKE) -C $(@D) all
	@touch $@

$(BUILD)/release/%/data.run: $(BUILD)/release/%/built all
	NIGHTLOG_TEST_RELEASE=$(abspath $(@D)) PYTHONPATH=tests/e2e \
		$(RELEASE_PYTEST) -c tests/pytest.ini tests/release
$(BUILD)/release/%/suite.run: $(BUILD)/release/%/built all
	cd $(@D) && PYTHONPATH=$(abspath tests/release) \
		$(RELEASE_PYTEST) -c tests/pytest.ini -p released_suite -m 'not long' tests/e2e

test-release-data: $(RELEASES:%=$(BUILD)/release/%/data.run)
test-release-suite: $(RELEASES:%=$(BUILD)/release/%/suite.run)

test-release:
	@.ci/packages build test
	@$(MAKE) $(SUBMAKE) $(RELEASES:%=$(BUILD)/release/%/built)
	@$(MAKE) $(SUBMAKE) all
	@$(MAKE) $(SUBMAKE) -j1 -k test-release-data test-release-suite
