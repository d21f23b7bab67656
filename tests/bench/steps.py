"""Measures what each step costs in time, memory and the log's disk, and the same step in Docker."""

import functools
import os
import shutil

from engine import Engine, running_engine

from bench import projects
from bench.logs import Log, new_log
from bench.plans import DEV, follow_plan
from bench.processes import Unavailable, require, timed, tree_cpu_seconds
from bench.rig import Rig, Sample, sample_of, scratch_folder
from bench.sandboxes import BUBBLEWRAP, repeated

TRUE_STEPS = 100
DOCKER_RUNS = 5
LIMITS = ["--memory=512m", "--cpus=0.5"]
IMAGE = "nightlog-bench:true"
WORK_ON_A_FILE = ["cat {}", "grep -n 'error_' {} | head -40", "gcc -Iverify -MM {}", "wc {}"]
FILES_WORKED_ON = 25
FEW_FILES = 100
MANY_FILES = 100_000


def true_steps(many_files: bool, rig: Rig) -> Sample:
    """The last step changes a file, to show that changes were being looked for."""
    project = projects.tree(rig, rig.scaled(MANY_FILES) if many_files else FEW_FILES)
    commands = ["true"] * (TRUE_STEPS + 2) + ["echo new >new.txt"]
    with scratch_folder() as folder:
        done = follow_plan(new_log(rig, folder), commands, [*DEV, "--workspace", project])
    require(done.changed(len(commands)) == ["new.txt"], "the record lacks a change")
    return {"each_ms": 1e3 * done.seconds_of(2, TRUE_STEPS + 1) / TRUE_STEPS}


def bubblewrap_starts(_: Rig) -> Sample:
    timing = timed(repeated([*BUBBLEWRAP, "/usr/bin/true"], TRUE_STEPS))
    return {"each_ms": 1e3 * timing.seconds / TRUE_STEPS}


def memory_after(steps: int, rig: Rig) -> Sample:
    """Each step is distinct, starts a program and prints. One in ten changes a file."""
    commands = [
        f"seq {number} {number + 20}" + f" | tee note{number % 1000}.txt" * (number % 10 == 0)
        for number in range(rig.scaled(steps))
    ]
    flags = [*DEV, "--workspace", projects.tree(rig, FEW_FILES)]
    with scratch_folder() as folder:
        done = follow_plan(new_log(rig, folder), commands, flags)
    changes = sum(len(step["changes"]) for step in done.steps)
    require(changes == len(commands[::10]), f"the record has {changes} changes")
    return done.figures


def strict_steps(rig: Rig) -> Sample:
    with scratch_folder() as folder:
        done = follow_plan(new_log(rig, folder), ["true"] * TRUE_STEPS, [*LIMITS, "--pids=256"])
    if done.report["sandbox"]["level"] != "full":
        raise Unavailable("without a cgroup, the sandbox does not have Docker's limits")
    return done.figures


def _docker_true(engine: Engine) -> Sample:
    flags = ["--rm", "--network=none", "--read-only", "--cap-drop=ALL", "--pull=never"]
    flags += ["--security-opt=no-new-privileges", "--log-driver=none", "--user=65534:65534"]
    flags += [*LIMITS, "--memory-swap=512m", "--pids-limit=256"]
    before = tree_cpu_seconds(engine.process.pid)
    timing = timed(["docker", "run", *flags, IMAGE, "true"], env=engine.environment())
    return sample_of(timing, 1, tree_cpu_seconds(engine.process.pid) - before)


@functools.cache
def _engine(rig: Rig) -> Engine:
    if not shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin"):
        raise Unavailable("Docker's engine is not installed")
    if os.geteuid() != 0:
        raise Unavailable("starting a Docker engine takes root")
    try:
        engine: Engine = rig.cleanup.enter_context(running_engine())
    except AssertionError as error:
        raise Unavailable(f"Docker's engine does not start: {str(error)[-200:]}") from error
    engine.import_image(IMAGE, ["coreutils"])
    rig.notes["Docker"] = engine.docker("version", "--format={{.Server.Version}}").strip()
    return engine


def docker_run(rig: Rig) -> Sample:
    """The median of a few."""
    samples = [_docker_true(_engine(rig)) for _ in range(DOCKER_RUNS)]
    return sorted(samples, key=lambda figures: figures["seconds"])[DOCKER_RUNS // 2]


def _stored(log: Log) -> dict[str, int]:
    parts = ["segments", "blobs", "index"]
    return {part: sum(f.stat().st_size for f in (log.data / part).iterdir()) for part in parts}


def bytes_on_disk(rig: Rig) -> Sample:
    """How much a log grows when the agent reads, searches and preprocesses our own sources."""
    project = projects.nightlog(rig)
    files = sorted(path.relative_to(project) for path in project.glob("verify/core/*.c"))
    commands = [work.format(file) for file in files[:FILES_WORKED_ON] for work in WORK_ON_A_FILE]
    with scratch_folder() as folder:
        log = new_log(rig, folder)
        before = _stored(log)
        commits = follow_plan(log, commands, [*DEV, "--workspace", project]).report["commits"]
        parts = {f"{part}_bytes": (n - before[part]) / commits for part, n in _stored(log).items()}
    return parts | {"bytes": sum(parts.values()), "commits": commits}
