"""Nightlog's logs: empty ones, and large ones that are built once and kept."""

import contextlib
import fcntl
import functools
import os
import shutil
import signal
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench.processes import Server, require, run, serving
from bench.rig import Rig, kept

ORIGIN = "log.invalid/bench"
DISK_BYTES_PER_COMMIT = 1500  # Generous: with the index, a blob or Tessera's copy, and a clone.


@dataclass(frozen=True)
class Log:
    rig: Rig
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "log"

    @property
    def key(self) -> Path:
        return self.folder / "writer.key"

    @property
    def trust(self) -> list[object]:
        return ["--policy", self.data / "policy"]

    def head(self) -> list[str]:
        """The size and the root, as of the last shutdown."""
        return (self.data / "head").read_text().splitlines()[1:3]

    def size(self) -> int:
        return int(self.head()[0])

    @contextlib.contextmanager
    def served(self, env: dict[str, str] | None = None, wrap: bool = True) -> Iterator[Server]:
        command = [self.rig.program("logd"), "serve", "--dir", self.data, "--listen=127.0.0.1:0"]
        with serving((self.rig.wrap if wrap else []) + command, env=env) as server:
            server.pid = int((self.data / "lock").read_text())
            yield server

    def stop_embedded_daemon(self) -> None:
        """The one that a command has started, if any, with this folder as its home."""
        with open(self.data / "lock", "r+") as lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.kill(int(lock.read()), signal.SIGTERM)
                fcntl.lockf(lock, fcntl.LOCK_EX)

    def audit(self) -> None:
        run([self.rig.program("verify"), "audit", "--dir", self.data, *self.trust])


def get(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return bytes(reply.read())


def new_log(rig: Rig, folder: Path) -> Log:
    """With one granted writer."""
    log = Log(rig, folder)
    vkey = run([rig.program("agent"), "keygen", "--name=writer", "--out", log.key]).strip()
    run([rig.program("logd"), "init", "--dir", log.data, "--origin", ORIGIN, "--grant", vkey])
    return log


@dataclass(frozen=True)
class Shape:
    """Of a large log, at SIZE=1."""

    runs: int
    run_length: int
    blobs: bool = False
    group: int = 1_000  # Commits under each checkpoint.

    def scaled(self, rig: Rig) -> "Shape":
        if self.runs == 1:
            return replace(self, run_length=max(2, rig.scaled(self.run_length)))
        return replace(self, runs=rig.scaled(self.runs))


MILLION = Shape(1_000, 1_000)
TEN_MILLION = Shape(10_000, 1_000)
MILLION_RUNS = Shape(1_000_000, 1)
NIGHT = Shape(1, 100_000, blobs=True, group=1)  # An agent waits for each receipt.
MANY_NIGHTS = Shape(5_000, 24, blobs=True, group=1)


def require_room(folder: Path, commits: int) -> None:
    need, free = commits * DISK_BYTES_PER_COMMIT, shutil.disk_usage(folder).free
    require(free > need, f"{folder} has {free / 1e9:.1f} GB free, and needs {need / 1e9:.1f}")


def kept_log(rig: Rig, shape: Shape) -> Log:
    """Only for reading with --dir: a daemon would change it."""
    shape = shape.scaled(rig)

    def build(folder: Path) -> None:
        require_room(folder, shape.runs * shape.run_length)
        log = new_log(rig, folder)
        flags = [f"--runs={shape.runs}", f"--run-length={shape.run_length}"]
        flags += [f"--group={shape.group}", *["--blobs"] * shape.blobs]
        run([rig.program("bench"), "fill", "--dir", log.data, "--key", log.key, *flags])

    name = f"{shape.runs}x{shape.run_length}-by-{shape.group}{'-blobs' * shape.blobs}"
    return Log(rig, kept(rig, name, build))


@functools.cache
def large_log(rig: Rig, shape: Shape) -> Log:
    """A clone of the kept log. Closed segments never change, so they are linked if possible."""
    original = kept_log(rig, shape)
    clone = Log(rig, rig.lasting_folder())
    closed = {str(path) for path in sorted((original.data / "segments").iterdir())[:-1]}
    require_room(clone.folder, original.size() // 2)

    def copy(source: str, target: str) -> None:
        if source in closed:
            with contextlib.suppress(OSError):
                return os.link(source, target)
        shutil.copy(source, target)
        with open(target) as file:
            os.fsync(file.fileno())  # Now, and not while something is being measured.

    shutil.copy(original.key, clone.key)
    shutil.copytree(original.data, clone.data, copy_function=copy)
    return clone
