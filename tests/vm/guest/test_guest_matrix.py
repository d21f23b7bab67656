"""The containment matrix, inside the guest. The installed agent runs as the ordinary user alice.

pytest itself is root, to watch the host. NIGHTLOG_TEST_AGENT has further variables for the agent.
"""

import grp
import json
import os
import pwd

import pytest
from support import programs
from support.matrix import Bench, python, read_bench_name
from test_agent_dev import test_a_server_started_in_one_step_answers_in_the_next  # noqa: F401
from test_matrix import *  # noqa: F403 (the tests, which get the bench below)
from test_matrix import both_profiles
from test_matrix_honest import test_honest_work_makes_no_findings  # noqa: F401


@pytest.fixture
def bench(request):
    """Where the matrix asks for root, which can set every limit, alice has systemd do that."""
    user, settings = read_bench_name(getattr(request, "param", "root"))
    if user != "root":
        pytest.skip("test_vm_user.py tries a delegated cgroup, and a user who has none")
    with programs.scratch_home() as home:
        home.user = pwd.getpwnam("alice")
        env = {"XDG_RUNTIME_DIR": f"/run/user/{home.user.pw_uid}"}
        env["NIGHTLOG_TIMEOUT"] = programs.TIMEOUT_S * 4  # An emulated step can take minutes.
        env |= json.loads(os.environ["NIGHTLOG_TEST_AGENT"])
        env |= settings
        groups = [grp.getgrnam("docker").gr_gid] if "NIGHTLOG_IMAGE" in env else []
        yield Bench(home, "alice", env, {"extra_groups": groups})


@both_profiles
def test_sustained_throttling_is_a_warning(bench):
    """In place of the matrix's own: at its 3% of an emulated CPU, Python takes minutes to start."""
    work = "end = time.process_time() + 0.5\nwhile time.process_time() < end: pass"
    run = bench.plan([python(work)], "--cpus", 0.2)
    assert (run.found(1), run.provenance) == (set(), [])
    assert run.found(1, "warnings") == {"resource throttled exceed cpu"}
    assert run.ending(1)["throttled_ms"] >= 1000
