"""Has the agent follow a plan, and reads the verified record of it."""

import json
from dataclasses import dataclass
from typing import Any

from bench.logs import Log
from bench.processes import SYSTEM_PATH, await_processes_of, require, run, timed
from bench.rig import Sample, sample_of, sync

DEV = ["--profile=dev"]


@dataclass(frozen=True)
class Run:
    figures: Sample  # Of the whole command, its start and its seal included.
    report: dict[str, Any]
    steps: list[dict[str, Any]]

    def seconds_of(self, first: int, last: int) -> float:
        """From the signing of step `first` until the step after `last` starts its program. By then
        all that these steps did is recorded, and the agent holds the log's receipt for it."""
        milliseconds: int = self.steps[last]["programs"][0]["time"] - self.steps[first - 1]["time"]
        return milliseconds / 1e3

    def changed(self, step: int) -> list[str]:
        return [change["path"] for change in self.steps[step - 1]["changes"]]


def step_results(log: Log) -> list[dict[str, Any]]:
    """The signed `result` of each step of the latest run."""
    check = [log.rig.program("verify"), "run", "latest", "--json", "--steps", "--dir", log.data]
    timeline = json.loads(run([*check, *log.trust]))["timeline"]
    return [row["body"] for row in timeline if row["kind"] == "result"]


def follow_plan(log: Log, commands: list[str], flags: list[object]) -> Run:
    """Returns once all that the agent left in the background has ended."""
    rig, plan, home = log.rig, log.folder / "plan.json", log.folder / "home"
    calls = [{"tool": "shell", "command": command} for command in commands]
    plan.write_text(json.dumps({"task": "A benchmark", "steps": calls}))
    sync(log.folder)
    with log.served(wrap=False) as server:
        command = [rig.program("agent"), "run", "--plan", plan, "--quiet", "--sandbox=bwrap"]
        command += ["--home", home, "--log", server.url, "--key", log.key, *log.trust]
        before = server.cpu_seconds()
        timing = timed([*rig.wrap, *command, *flags], env={"PATH": SYSTEM_PATH})
        figures = sample_of(timing, len(commands), server.cpu_seconds() - before)
    await_processes_of(home)

    verify, source = rig.program("verify"), ["latest", "--json", "--dir", log.data, *log.trust]
    report = json.loads(run([verify, "run", *source, "--require-done"]))
    steps = json.loads(run([verify, "steps", *source]))["steps"]
    require([step["command"] for step in steps] == commands, "the record lacks steps")
    require(all(step["programs"] for step in steps), "the record lacks programs")
    require(not report["unseen_changes"], "a change was not seen in its step")
    require(not report["findings"], f"honest work made a finding: {report['findings'][:1]}")
    return Run(figures, report, steps)
