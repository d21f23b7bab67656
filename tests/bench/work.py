"""Measures real work as a step, and the same work elsewhere."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import projects
from bench.logs import new_log
from bench.plans import DEV, follow_plan, step_results
from bench.processes import require, run
from bench.rig import Rig, Sample, read_through, scratch_folder, sync
from bench.sandboxes import Sandbox

SEARCHED_FILES = 50_000
SHORT_PROCESSES = 3_000


@dataclass(frozen=True)
class Work:
    project: Path
    script: str
    proof: str  # A pattern that its output matches only if the work was done.
    programs: int  # The record has at least so many.
    writes: bool = False  # In the project.
    repeats: int = 1  # For work that is too short to time once.

    def figures(self, seconds: float, cpu_seconds: float | None, output: str) -> Sample:
        """If the work's own CPU time rises with its time, it ran slower and did not wait more."""
        proofs = len(re.findall(self.proof, output, re.MULTILINE))
        require(proofs == self.repeats, f"the work was not done: {output[-300:]}")
        totals = {"seconds": seconds, "work_cpu_seconds": cpu_seconds}
        return {name: total / self.repeats for name, total in totals.items() if total is not None}


Recipe = Callable[[Rig], Work]


def compiling(rig: Rig) -> Work:
    goal = "all" if rig.size >= 1 else "build/bin/nightlog-verify"
    script = f"make -s -j{len(os.sched_getaffinity(0))} {goal} && ls build/bin"
    return Work(projects.nightlog(rig), script, "^nightlog-verify$", 100, writes=True)


def searching(rig: Rig) -> Work:
    files = rig.scaled(SEARCHED_FILES)
    matches = len(range(0, files, projects.FILES_IN_A_FOLDER))
    script = f"ls | xargs -P2 -n5 grep -r {projects.NEEDLE} | wc -l"
    return Work(projects.tree(rig, files), script, f"^{matches}$", 5, repeats=10)


def python_tests(rig: Rig) -> Work:
    script = "PYTHONDONTWRITEBYTECODE= .venv/bin/python -m pytest -q tests"
    return Work(projects.flask(rig), script, r"^\d{3} passed", 2, writes=True)


def node_tests(rig: Rig) -> Work:
    script = "node --test --test-reporter=tap test/*.test.js"
    return Work(projects.find_my_way(rig), script, r"^# pass \d{3}", 60)


def short_processes(rig: Rig) -> Work:
    count = rig.scaled(SHORT_PROCESSES)
    script = f"set -e; for i in {{1..{count}}}; do /usr/bin/true $i; done; echo $i"
    return Work(projects.tree(rig, 100), script, f"^{count}$", count)


def as_step(recipe: Recipe, watch_reads: str, rig: Rig) -> Sample:
    """The first step opens the sandbox. The last shows that changes were being looked for."""
    work = recipe(rig)
    commands = ["true", *[work.script] * work.repeats, "echo new >new.txt"]
    with scratch_folder() as folder:
        flags = [*DEV, "--watch-reads", watch_reads, "--workspace", work.project]
        log = new_log(rig, folder)
        done = follow_plan(log, commands, flags)
        results = step_results(log)[1:-1]
    if watch_reads == "decoy":  # The agent falls back to stops where it cannot have one.
        method = done.report["sandbox"]["reads"]
        first_method = rig.notes.setdefault("Reads watched by", method)
        require(method == first_method, f"reads were watched by {method}, not by {first_method}")
    timed_steps = done.steps[1:-1]
    for step in timed_steps:
        require(len(step["programs"]) >= work.programs, "the record lacks programs")
        require(step["folders"] or not work.writes, "the record lacks the work's changes")
    require(done.changed(len(commands)) == ["new.txt"], "the record lacks a change")
    output = "".join(step["stdout"] for step in timed_steps)
    cpu_seconds = sum(result["cpu_ms"] for result in results) / 1e3
    throttled_seconds = sum(result.get("throttled_ms", 0) for result in results) / 1e3
    return work.figures(done.seconds_of(2, work.repeats + 1), cpu_seconds, output) | {
        "throttled_seconds": throttled_seconds / work.repeats,
        "whole_run_seconds": done.figures["seconds"],
    }


def elsewhere(recipe: Recipe, sandbox: Sandbox, rig: Rig) -> Sample:
    """On a fresh copy, as a step has. The agent has read that once, to keep its starting state."""
    work = recipe(rig)
    with scratch_folder() as folder:
        project, home = folder / "project", folder / "home"
        home.mkdir()
        sync(folder)
        run(["cp", "-a", work.project, project])
        read_through(project)
        return work.figures(*sandbox(rig, work.script, work.repeats, project, home))
