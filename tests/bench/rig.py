"""What all measurements share: the settings, the scratch folder and the shape of a sample."""

import contextlib
import fcntl
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.processes import Server, Timing, run

REPOSITORY = Path(__file__).resolve().parents[2]
STARTED = time.monotonic()

Sample = dict[str, float]  # One side's figures from one round, by metric.


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


@dataclass(eq=False)
class Rig:
    build: Path
    tessera: Path
    logs: Path
    size: float
    duration_s: float
    wrap: list[str]
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    notes: dict[str, Any] = field(default_factory=dict)  # Versions, and what searches found.

    def program(self, name: str) -> Path:
        return self.build / ("bench" if name == "bench" else "bin") / f"nightlog-{name}"

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.size))

    def lasting_folder(self) -> Path:
        return self.cleanup.enter_context(scratch_folder())

    def milliseconds(self, share: float = 1) -> str:
        return f"--milliseconds={max(1, round(1000 * self.duration_s * share))}"

    def load(self, server: Server, command: str, *flags: object) -> Sample:
        """Puts a load on a server. Its CPU time includes what it does in the background."""
        before = server.cpu_seconds()
        figures: Sample = json.loads(
            run([self.program("bench"), command, "--log", server.url, *flags])
        )
        return figures | sample(
            figures["operations"], figures["seconds"], server.cpu_seconds() - before
        )


Measure = Callable[[Rig], Sample]


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        yield Path(name)


@contextlib.contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A folder that gets its name only once it is whole."""
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    draft.rename(folder)


def kept(rig: Rig, name: str, build: Callable[[Path], None]) -> Path:
    """A folder that is built once, and kept between runs."""
    folder = rig.logs / name
    rig.logs.mkdir(parents=True, exist_ok=True)
    with open(rig.logs / f"{name}.lock", "w") as lock:  # Several checkouts may share them.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            say(f"building {folder}")
            with drafted(folder) as draft:
                build(draft)
            sync(folder)
    return folder


def sync(folder: Path) -> None:
    """Writes out its file system now, and not while something is being measured."""
    run(["sync", "--file-system", folder])


def read_through(folder: Path) -> None:
    """Puts its files in the page cache. A file's first read also writes its access time."""
    run(["sh", "-c", "tar -c . | wc -c"], cwd=folder)


def sample(operations: float, seconds: float, cpu_seconds: float) -> Sample:
    return {
        "operations": operations,
        "seconds": seconds,
        "rate": operations / seconds,
        "each_ms": 1e3 * seconds / operations,
        "cpu_us": 1e6 * cpu_seconds / operations,
    }


def sample_of(timing: Timing, operations: float, other_cpu_seconds: float = 0) -> Sample:
    figures = sample(operations, timing.seconds, timing.cpu_seconds + other_cpu_seconds)
    return figures | {"peak_mib": timing.peak_mib}
