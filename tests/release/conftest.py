"""Fixtures for the tests that use a release's programs and today's side by side."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import programs  # noqa: E402 (it must follow the line above)


@pytest.fixture(scope="session")
def release():
    """The release's tree, with its programs in build/bin."""
    assert "NIGHTLOG_TEST_RELEASE" in os.environ, "run these tests with `make test-release`"
    return Path(os.environ["NIGHTLOG_TEST_RELEASE"])


@pytest.fixture
def home():
    with programs.scratch_home() as made:
        yield made
