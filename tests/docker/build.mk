# make test-docker
# Runs every test under tests/docker/ on an engine of its own, as root. It is not part of `make test`.
# It needs dockerd and Docker Compose 2 or later, and builds an image from Debian's packages.
.PHONY: test-docker

test-docker:
	@.ci/packages build test docker
	@PATH="$$PATH:/usr/sbin" command -v dockerd >/dev/null || { \
		echo "There is no dockerd. Install it: apt-get install docker.io" >&2; exit 2; }
	@$(MAKE) $(SUBMAKE) all
	NIGHTLOG_TEST_BIN=$(abspath $(BUILD)/bin) PYTHONPATH=tests/e2e:tests/e2e/agent \
		$(PYTHON) -B -m pytest -c tests/pytest.ini tests/docker
