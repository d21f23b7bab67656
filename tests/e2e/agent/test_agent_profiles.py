"""Choosing a profile. test_agent_dev.py has what the sandbox then does."""

import os

from support.model_runs import run_script
from support.model_server import answer

DEV = ("--profile", "dev")


def test_the_limits_are_the_machines_and_a_flag_changes_one(agent):
    def limits(*flags, **options):
        sandbox = agent.exec(*flags, "--", "true", **options).done().commits[0].body["sandbox"]
        return {"profile": sandbox["profile"], **sandbox["limits"]}

    dev = limits(*DEV)
    disk = os.statvfs(agent.home.nightlog)
    assert (dev["pids"], dev["timeout_ms"]) == (4096, 1800_000)
    assert 0 < dev["cpu_millis"] <= 1000 * len(os.sched_getaffinity(0))
    assert dev["memory"] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // 2
    assert dev["disk"] <= min(20 << 30, disk.f_blocks * disk.f_frsize // 2)
    changed = limits("--pids", 99, env={"NIGHTLOG_PROFILE": "dev"})
    assert changed | {"disk": 0} == dev | {"pids": 99, "disk": 0}
    strict = limits()
    assert (strict["profile"], strict["memory"], strict["pids"]) == ("strict", 512 << 20, 256)

    result = agent.home.run("agent", "exec", "--profile", "wide", "--", "true")
    assert result.status == 125 and "strict or dev" in result.stderr


def test_the_model_is_told_what_lasts(shared_log):
    for flags, words in ((), "end with their step"), (DEV, "in the background runs on"):
        assert words in str(run_script(shared_log, [answer("Done.")], *flags).done().sent[0])
