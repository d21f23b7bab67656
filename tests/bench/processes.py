"""Runs the programs that are measured, and reads their CPU time and memory."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[object]
STOP_TIMEOUT_S = 120
BACKGROUND_TIMEOUT_S = 600
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


class Failure(Exception):
    """A measurement went wrong, and so has no figure."""


class Unavailable(Exception):
    """A peer cannot be had on this machine."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def _environment(extra: dict[str, str] | None) -> dict[str, str]:
    """No setting of the caller's, such as NIGHTLOG_LOG or MAKEFLAGS, reaches a program."""
    scratch = tempfile.gettempdir()
    basics = {"PATH": os.environ["PATH"], "HOME": scratch, "TMPDIR": scratch, "LANG": "C.UTF-8"}
    return basics | (extra or {})


def run(command: Command, env: dict[str, str] | None = None, **options: Any) -> str:
    """Returns stdout. Any exit status but 0 is a Failure."""
    words = [str(word) for word in command]
    done: subprocess.CompletedProcess[str] = subprocess.run(
        words,
        env=_environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )
    said = (done.stderr + done.stdout).strip()[:600]
    require(done.returncode == 0, f"{' '.join(words)[:300]}: exit {done.returncode}: {said}")
    return done.stdout


@dataclass(frozen=True)
class Timing:
    output: str
    seconds: float
    cpu_seconds: float
    peak_mib: float


def timed(command: Command, **options: Any) -> Timing:
    """GNU time reads the peak memory, because a child of ours would inherit our own peak."""
    with tempfile.NamedTemporaryFile("r") as peak:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        output = run(["/usr/bin/time", "-f", "%M", "-o", peak.name, *command], **options)
        seconds, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return Timing(output, seconds, cpu_seconds, int(peak.read()) / 1024)


def tree_cpu_seconds(root: int) -> float:
    """Of a process and its descendants, living or waited for."""
    table = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            fields = (path / "stat").read_text().rpartition(")")[2].split()
            table[int(path.name)] = (int(fields[1]), sum(map(int, fields[11:15])))
    family = [root]
    for member in family:
        family += [pid for pid, (parent, _) in table.items() if parent == member]
    return sum(table[pid][1] for pid in family) / os.sysconf("SC_CLK_TCK")


def await_processes_of(folder: Path) -> None:
    """Until no process names the folder in its arguments, its environment or its own folder."""

    def is_busy(process: Path) -> bool:
        with contextlib.suppress(OSError):
            named = [(process / part).read_bytes() for part in ("cmdline", "environ")]
            return any(
                bytes(folder) in text for text in [*named, bytes((process / "cwd").readlink())]
            )
        return False

    deadline = time.monotonic() + BACKGROUND_TIMEOUT_S
    while busy := [path.name for path in Path("/proc").glob("[0-9]*") if is_busy(path)]:
        require(time.monotonic() < deadline, f"process {busy[0]} still works in {folder}")
        time.sleep(0.05)


@dataclass
class Server:
    process: subprocess.Popen[str]
    pid: int  # Not that of `process` if a profiler wraps it.
    output: Path
    url: str = ""
    start_seconds: float = 0

    def cpu_seconds(self) -> float:
        return tree_cpu_seconds(self.pid)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@contextlib.contextmanager
def started(
    command: Command,
    stop: signal.Signals = signal.SIGTERM,
    env: dict[str, str] | None = None,
    **options: Any,
) -> Iterator[Server]:
    """At the end the server gets `stop`, and must exit 0 or die of just that."""
    with tempfile.NamedTemporaryFile("r") as output:
        with open(output.name, "w") as stderr:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=_environment(env),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                **options,
            )
        server = Server(process, process.pid, Path(output.name))
        with process:
            try:
                yield server
            finally:
                if process.poll() is None:
                    os.kill(server.pid, stop)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_TIMEOUT_S)
                process.kill()
        status = process.returncode
        require(status in (0, -stop), f"{command[0]}: exit {status}: {output.read()[-600:]}")


@contextlib.contextmanager
def serving(command: Command, **options: Any) -> Iterator[Server]:
    """For a server that prints its URL once it is ready."""
    start = time.monotonic()
    with started(command, **options) as server:
        assert server.process.stdout
        server.url = server.process.stdout.readline().strip().rstrip("/")
        server.start_seconds = time.monotonic() - start
        require(server.url, f"{command[0]} did not start: {server.output.read_text()[-600:]}")
        yield server
