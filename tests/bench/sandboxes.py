"""Runs a shell command with no sandbox, or in one that only contains."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from bench.processes import SYSTEM_PATH, Command, Unavailable, timed
from bench.projects import NPM_INSTALL, download, require_node
from bench.rig import Rig, kept

BUBBLEWRAP = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/"]
BUBBLEWRAP += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"]
RUNTIME, RUNTIME_VERSION = "@anthropic-ai/sandbox-runtime", "0.0.78"  # The last one for Node 20.
ONLY_LOOPBACK = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
]

# Of all repeats: the seconds, those of CPU, and the output. Bubblewrap does not wait for the first
# process of its sandbox, so the CPU time of what runs in it never reaches us.
Outcome = tuple[float, float | None, str]
Sandbox = Callable[[Rig, str, int, Path, Path], Outcome]


def repeated(command: Command, repeats: int) -> Command:
    return ["bash", "-ec", f'for _ in {{1..{repeats}}}; do "$@"; done', "bash", *command]


def _environment(home: Path) -> dict[str, str]:
    return {"PATH": SYSTEM_PATH, "HOME": str(home), "TMPDIR": str(home)}


def _time(prefix: Command, script: str, repeats: int, project: Path, home: Path) -> Outcome:
    command = repeated([*prefix, "bash", "-c", script], repeats)
    timing = timed(command, env=_environment(home), cwd=project)
    return timing.seconds, timing.cpu_seconds, timing.output


def outside(_: Rig, script: str, repeats: int, project: Path, home: Path) -> Outcome:
    return _time([], script, repeats, project, home)


def bubblewrap(_: Rig, script: str, repeats: int, project: Path, home: Path) -> Outcome:
    writable = ["--bind", project, project, "--bind", home, home]
    seconds, _cpu, output = _time([*BUBBLEWRAP, *writable], script, repeats, project, home)
    return seconds, None, output


def sandbox_runtime(rig: Rig, script: str, repeats: int, project: Path, home: Path) -> Outcome:
    """As a library, so that Node's start and that of its proxies are not timed."""
    require_node()
    if missing := [name for name in ("socat", "rg", "ip") if not shutil.which(name)]:
        raise Unavailable(f"sandbox-runtime needs {missing[0]}")
    install = kept(
        rig,
        f"sandbox-runtime-{RUNTIME_VERSION}",
        lambda folder: download(
            [*NPM_INSTALL, "--prefix", folder, f"{RUNTIME}@{RUNTIME_VERSION}"], folder
        ),
    )
    rig.notes["sandbox-runtime"] = RUNTIME_VERSION
    driver = ["node", Path(__file__).with_name("sandbox_runtime.mjs")]
    driver += [install / "node_modules" / RUNTIME / "dist/index.js", script, repeats]
    environment = _environment(home) | {"CLAUDE_CODE_TMPDIR": str(home)}
    timing = timed([*ONLY_LOOPBACK, "sh", *driver], env=environment, cwd=project)
    outcome = json.loads(timing.output)
    return outcome["seconds"], None, outcome["output"]
