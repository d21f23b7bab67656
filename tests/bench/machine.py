"""What the figures were measured on."""

import os
import platform
import re
import tempfile
from pathlib import Path

from bench.processes import Failure, run
from bench.rig import REPOSITORY

LIBRARIES = ["libsodium", "libcrypto", "libmicrohttpd", "libzstd", "sqlite3"]


def _ask(*command: object) -> str:
    try:
        return run(command, cwd=REPOSITORY).strip()
    except (Failure, FileNotFoundError):
        return "unknown"


def _file_system(folder: str) -> str:
    """Without a journal, ext4 syncs sooner, and makes files slowly after many were deleted."""
    kind = _ask("findmnt", "-n", "-f", "-o", "FSTYPE", "-T", folder)
    device = os.stat(folder).st_dev
    name = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().name
    journal = Path("/sys/fs/ext4", name, "journal_task")
    has_none = journal.exists() and journal.read_text().strip() == "<none>"
    return kind + " without a journal" * has_none


def describe() -> dict[str, str]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = _file_system(tempfile.gettempdir())
    versions = [f"{name} {_ask('pkg-config', '--modversion', name)}" for name in LIBRARIES]
    versions += [f"gcc {_ask('gcc', '-dumpfullversion')}", _ask("bwrap", "--version")]
    versions += [_ask("go", "env", "GOVERSION")]
    changed = _ask("git", "diff", "HEAD", "--name-only", "--", ":!*.md")  # Not by bench-readme.
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {(models or [platform.machine()])[0]}"
        f", {memory:.0f} GiB, {file_system}; load average {os.getloadavg()[0]:.1f} at the start",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}",
        "Nightlog": _ask("git", "describe", "--always") + "-dirty" * bool(changed),
        "With": ", ".join(versions),
    }
