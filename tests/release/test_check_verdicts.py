"""A release's verifier knows nothing of --check, and still gives such a run the same verdict."""

import pytest
from test_verdicts import DEMANDS, agent, judge, sources  # noqa: F401


@pytest.mark.parametrize(("check", "statuses"), [("touch b", [0, 0, 0]), ("false", [0, 0, 4])])
def test_a_run_with_a_check(agent, judge, check, statuses):  # noqa: F811
    folder = agent.folder("w", {".gitignore": "a\n"})
    run = agent.plan(["touch a"], "--workspace", folder, "--check", check)
    assert run.of_kind("check")[0].body["outside_patch"] == 1
    for source in sources(agent, run.name):
        for flags, status in zip(DEMANDS, statuses, strict=True):
            assert judge(run.name, source, *flags) == (status, "verified"), (source, flags)
