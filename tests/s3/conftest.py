import contextlib
import tempfile

import pytest

pytest.register_assert_rewrite("support")

from seaweed import Seaweed  # noqa: E402 (it must follow the line above)
from support import fleet, programs  # noqa: E402


@pytest.fixture(scope="session")
def store():
    with tempfile.TemporaryDirectory(prefix="nightlog-s3-") as folder:
        seaweed = Seaweed(folder)
        try:
            yield seaweed.start()
        finally:
            seaweed.stop(kill=True)


@pytest.fixture
def make_fleet(store):
    with contextlib.ExitStack() as stack:

        def make(*flags):
            home = stack.enter_context(programs.scratch_home())
            return stack.enter_context(contextlib.closing(fleet.Fleet(home, store, flags)))

        yield make
