"""Fixtures for the tests that need a real Docker engine. One engine serves them all."""

import pytest

pytest.register_assert_rewrite("support", "test_matrix", "test_matrix_honest")

from engine import running_engine  # noqa: E402 (it must follow the line above)


@pytest.fixture(scope="session")
def engine():
    with running_engine() as running:
        yield running
