# make test-s3 [WEED=path/to/weed]
# Runs three daemons on a real SeaweedFS, 4.18 or later. It is not part of `make test`.
WEED ?= weed

.PHONY: test-s3

test-s3: export WEED := $(WEED)
test-s3:
	@command -v "$$WEED" >/dev/null || { \
		echo "There is no $$WEED. Install SeaweedFS, and name it:"; \
		echo "  micromamba create -y -p build/seaweedfs -c conda-forge 'seaweedfs>=4.18'"; \
		echo "  make test-s3 WEED=build/seaweedfs/bin/weed"; exit 2; } >&2
	@.ci/packages build test
	@$(MAKE) $(SUBMAKE) all
	NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tests/e2e \
		$(PYTHON) -B -m pytest -c tests/pytest.ini -rP --show-capture=stderr tests/s3
