import pytest

pytest.register_assert_rewrite("support", "peers")

from support import agent_runs, client, logs, programs  # noqa: E402 (it must follow the line above)


@pytest.fixture
def home():
    with programs.scratch_home() as home:
        yield home


@pytest.fixture
def log():
    with programs.scratch_log() as log:
        yield log.start()


@pytest.fixture(scope="session")
def signed_in_c():
    """The commits of a log that only nightlog-agent and nightlog-logd wrote to."""
    with programs.scratch_log() as log:
        agent = agent_runs.Agent(log.home, log.start())
        failing = {"tool": "shell", "command": "touch /usr/bin/x", "may_fail": True}
        agent.plan(["echo é >new", failing], "--workspace", agent.folder("project"))
        erased = next(digest for c in log.client.commits() for digest in c.blob_hashes.values())
        logs.order(log, "erase", erased.hex(), "--reason", "asked").ok()
        logs.order(log, "revoke", log.writer.vkey).ok()
        logs.order(log, "root", client.Key("second-root").vkey).ok()
        commits = log.client.commits()
    kinds = {commit.kind for commit in commits}
    assert kinds >= {"genesis", "grant", "erase", "revoke", "root"}
    assert kinds >= {"task", "step", "result", "patch", "seal"}
    return commits
