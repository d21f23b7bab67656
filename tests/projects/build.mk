# make test-projects [PYTEST_FLAGS="-k rust"] (tests/projects/README.md)
.PHONY: test-projects

test-projects:
	@.ci/packages build test projects
	@$(MAKE) $(SUBMAKE) all
	NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tests/e2e \
		$(PYTEST) $(PYTEST_FLAGS) tests/projects
