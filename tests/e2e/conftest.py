"""Fixtures for all end-to-end tests. A sanitizer's report fails a test when its home is closed."""

import contextlib
import importlib
import json
import os

import pytest

pytest.register_assert_rewrite("support")

from support import programs, selection  # noqa: E402 (it must follow the line above)
from support.agent_runs import agent, shared_log  # noqa: E402, F401 (fixtures)


@pytest.hookimpl(tryfirst=True)  # Before -m reads the markers.
def pytest_collection_modifyitems(items):
    for item in items:
        for marker in selection.markers_for(item.path, item.originalname):
            item.add_marker(marker)


@pytest.fixture
def make_home():
    """make_home(ordinary=False) returns a further programs.Home."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(programs.scratch_home(**options))


@pytest.fixture
def home(make_home):
    return make_home()


@pytest.fixture
def user_home(make_home):
    """A home whose programs run as an ordinary user."""
    return make_home(ordinary=True)


@pytest.fixture
def make_log():
    """make_log(origin=..., init_flags=..., ordinary=False) returns a programs.Log to start()."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(programs.scratch_log(**options))


@pytest.fixture
def log(make_log):
    """A running log, in which log.writer is granted."""
    return make_log().start()


@pytest.fixture(scope="session")
def sanitized():
    return programs.sanitized()


@pytest.fixture(scope="session")
def shared_vectors():
    """shared_vectors("commits.json") returns that file, parsed."""
    folder = programs.REPOSITORY.parent / "shared" / "vectors"
    if not folder.is_dir():
        pytest.skip("there is no shared/vectors folder beside the checkout")
    return lambda name: json.loads((folder / name).read_text())


@pytest.fixture(scope="session")
def browser():
    """The module support.browser. Only tests that use it pay for importing Selenium."""
    return importlib.import_module("support.browser")


@pytest.fixture(scope="session")
def chromium(browser):
    if not os.path.exists(browser.PROGRAM):
        pytest.skip(f"there is no {browser.PROGRAM}, which Debian's chromium package has")
    with browser.chromium() as driver:
        yield driver


@pytest.fixture
def viewer(chromium, browser):
    """A browser.Viewer that has nothing stored."""
    with contextlib.closing(browser.Viewer(chromium)) as driven:
        yield driven
