"""Measures what the workspace's copy costs: the wait at a run's start and end, and the disk."""

import contextlib
import ctypes
import functools
import os
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import projects
from bench.logs import Log, new_log
from bench.plans import DEV, follow_plan
from bench.processes import Failure, Unavailable, require, run, timed
from bench.rig import Rig, Sample, read_through, sample_of, scratch_folder, sync
from bench.steps import MANY_FILES

CLONE_NEWNS = 0x20000
IMAGE_BYTES = 16 << 30  # Sparse.
POLL_S = 0.005
LEFT_AT_MOST = 100  # Files in the agent's home after a run. More are the remains of a copy.


@functools.cache
def _xfs(rig: Rig) -> Path:
    """This process moves to a mount namespace of its own, so the mount cannot outlive it."""
    mkfs = shutil.which("mkfs.xfs", path=f"{os.environ['PATH']}:/usr/sbin")
    if not mkfs:
        raise Unavailable("mkfs.xfs is not installed")
    if ctypes.CDLL(None).unshare(CLONE_NEWNS) != 0:
        raise Unavailable("mounting XFS takes root")
    folder = rig.lasting_folder()
    folder.chmod(0o711)
    image, mount = folder / "image", folder / "xfs"
    with open(image, "w") as file:
        file.truncate(IMAGE_BYTES)
    mount.mkdir()
    try:
        run(["mount", "--make-rprivate", "/"])
        run([mkfs, "-q", "-m", "reflink=1", image])
        run(["mount", "-o", "loop", image, mount])
    except Failure as error:
        raise Unavailable(f"XFS cannot be mounted: {str(error).partition(': ')[2]}") from error
    rig.cleanup.callback(run, ["umount", mount])
    return mount


@dataclass(frozen=True)
class Case:
    repository: bool
    on_xfs: bool = False

    def place(self, rig: Rig, project: Path) -> tuple[Path, Path | None]:
        """The project, read into the page cache, and the folder to copy it into."""
        parent = _xfs(rig) if self.on_xfs else None
        if parent:
            if not (parent / project.name).exists():
                run(["cp", "-a", project, parent])
            project = parent / project.name
        if self.repository:  # Its user has run git since the files were written.
            run(["git", "-C", project, "status", "--short"])
        read_through(project)
        return project, parent


def _short_run(log: Log, project: Path) -> Sample:
    done = follow_plan(log, ["echo new >new.txt"], [*DEV, "--workspace", project])
    patched = [file["path"] for file in done.report["files"]]
    require(done.changed(1) == patched == ["new.txt"], "the record lacks a change")
    left = sum(len(files) for _, _, files in os.walk(log.folder / "home"))
    require(left <= LEFT_AT_MOST, f"the run left {left} files behind")
    return done.figures


def start_and_end(case: Case, rig: Rig) -> Sample:
    project, parent = case.place(rig, projects.tree(rig, rig.scaled(MANY_FILES), case.repository))
    with scratch_folder(parent) as folder:
        return _short_run(new_log(rig, folder), project)


def copy_and_remove(case: Case, rig: Rig) -> Sample:
    project, parent = case.place(rig, projects.tree(rig, rig.scaled(MANY_FILES), case.repository))
    with scratch_folder(parent) as folder:
        sync(folder)
        script = 'cp -a "$1" copy && rm -rf copy'
        return sample_of(timed(["sh", "-c", script, "sh", project], cwd=folder), 1)


@contextlib.contextmanager
def _free_space(folder: Path) -> Iterator[list[int]]:
    """Readings of its file system. Unlike du, they count shared blocks once, and deleted files."""
    sync(folder)
    readings, finished = [shutil.disk_usage(folder).free], threading.Event()

    def poll() -> None:
        while not finished.wait(POLL_S):
            readings.append(shutil.disk_usage(folder).free)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield readings
    finally:
        finished.set()
        thread.join()


def peak_disk(case: Case, rig: Rig) -> Sample:
    project, parent = case.place(rig, projects.bulk(rig, case.repository))
    with scratch_folder(parent) as folder:
        log = new_log(rig, folder)
        with _free_space(folder) as readings:
            seconds = _short_run(log, project)["seconds"]
    return {"disk_mib": (readings[0] - min(readings)) / 2**20, "seconds": seconds}


def project_size(case: Case, rig: Rig) -> Sample:
    size = run(["du", "-s", "--block-size=1", projects.bulk(rig, case.repository)]).split()[0]
    return {"disk_mib": int(size) / 2**20}
