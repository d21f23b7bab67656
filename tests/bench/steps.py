"""Measures the agent's steps, and the same work in Docker or with no sandbox."""

import functools
import json
import os
import shutil
from pathlib import Path

from engine import Engine, running_engine

from bench.logs import Log, new_log
from bench.processes import Unavailable, require, run, timed, tree_cpu_seconds
from bench.rig import REPOSITORY, Rig, Sample, sample_of, scratch_folder

TRUE_STEPS = 100
DOCKER_RUNS = 5
LIMITS = ["--memory=512m", "--cpus=0.5"]
NO_LIMITS = ["--memory=8g", "--cpus=4096", "--pids=4096", "--timeout=3600"]
IMAGE = "nightlog-bench:true"
WORK_ON_A_FILE = ["cat {}", "grep -n 'error_' {} | head -40", "gcc -Iverify -MM {}", "wc {}"]
FILES_WORKED_ON = 25


def _copy_project(folder: Path) -> Path:
    ignore = shutil.ignore_patterns("build", ".git", ".env", "__pycache__", ".*_cache")
    return shutil.copytree(REPOSITORY, folder / "project", symlinks=True, ignore=ignore)


@functools.cache
def _project(rig: Rig) -> Path:
    """One snapshot for all rounds and both sides."""
    return _copy_project(rig.lasting_folder())


def _follow_plan(log: Log, commands: list[str], flags: list[object]) -> Sample:
    """Times the whole run, its start and its seal included, and then verifies it."""
    rig, plan = log.rig, log.folder / "plan.json"
    steps = [{"tool": "shell", "command": command} for command in commands]
    plan.write_text(json.dumps({"task": "A benchmark", "steps": steps}))
    with log.served(wrap=False) as server:
        command = [rig.program("agent"), "run", "--plan", plan, "--quiet", "--sandbox=bwrap"]
        command += ["--home", log.folder / "home", "--log", server.url, "--key", log.key]
        before = server.cpu_seconds()
        timing = timed([*rig.wrap, *command, *log.trust, *flags])
        figures = sample_of(timing, len(steps), server.cpu_seconds() - before)
    check = [rig.program("verify"), "run", "latest", "--json", "--require-done"]
    record = json.loads(run([*check, "--dir", log.data, *log.trust]))
    require(record["commits"] > 2 * len(steps), "the record lacks steps")
    limited = record["sandbox"]["level"] == "full"
    return figures | {"commits": record["commits"], "limited": int(limited)}


def true_steps(rig: Rig) -> Sample:
    with scratch_folder() as folder:
        figures = _follow_plan(new_log(rig, folder), ["true"] * TRUE_STEPS, [*LIMITS, "--pids=256"])
    if not figures["limited"]:
        raise Unavailable("without a cgroup, the sandbox does not have Docker's limits")
    return figures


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


def _make(goal: str) -> str:
    return f"make -s -j{len(os.sched_getaffinity(0))} {goal}"


def compile_as_step(goal: str, rig: Rig) -> Sample:
    with scratch_folder() as folder:
        flags = ["--workspace", _project(rig), *NO_LIMITS]
        return _follow_plan(new_log(rig, folder), [_make(goal)], flags)


def compile_outside(goal: str, rig: Rig) -> Sample:
    with scratch_folder() as folder:
        project = shutil.copytree(_project(rig), folder / "project", symlinks=True)
        path = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        return sample_of(timed(["bash", "-c", _make(goal)], env=path, cwd=project), 1)


def _stored(log: Log) -> dict[str, int]:
    parts = ["segments", "blobs", "index"]
    return {part: sum(f.stat().st_size for f in (log.data / part).iterdir()) for part in parts}


def bytes_on_disk(rig: Rig) -> Sample:
    """How much a log grows when the agent reads, searches and preprocesses our own sources."""
    project = _project(rig)
    files = sorted(path.relative_to(project) for path in project.glob("verify/core/*.c"))
    commands = [work.format(file) for file in files[:FILES_WORKED_ON] for work in WORK_ON_A_FILE]
    with scratch_folder() as folder:
        log = new_log(rig, folder)
        before = _stored(log)
        commits = _follow_plan(log, commands, ["--workspace", project, *NO_LIMITS])["commits"]
        parts = {f"{part}_bytes": (n - before[part]) / commits for part, n in _stored(log).items()}
    return parts | {"bytes": sum(parts.values()), "commits": commits}
