"""Puts a home on a small disk of its own, in a mount namespace that only this thread is in.

with small_disk(home, "64m") as disk:
    disk.fill()  # As some other program might.
"""

import contextlib
import ctypes
import os
import subprocess

import pytest

CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
MIB = 1 << 20


class Disk:
    def __init__(self, path):
        self.path, self.filler = path, path / "filler"

    def free(self):
        info = os.statvfs(self.path)
        return info.f_bavail * info.f_frsize

    def fill(self):
        with self.filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(MIB))


@contextlib.contextmanager
def small_disk(home, size, *options):
    libc = ctypes.CDLL(None, use_errno=True)
    home.nightlog.mkdir()
    with open("/proc/thread-self/ns/mnt") as outer, contextlib.chdir("."):
        if libc.unshare(CLONE_NEWNS) != 0:
            pytest.skip("mounting a small disk takes root")
        try:
            owner = [f"uid={home.user.pw_uid}"] if home.user else []
            flags = ",".join([f"size={size}", "mode=700", *owner, *options])
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", flags, "none", home.nightlog], check=True)
            yield Disk(home.nightlog)
        finally:
            for process in home.processes:
                process.kill()
            home.stop_daemon()
            reports = home.sanitizer_reports()
            # setns() refuses a thread that shares its root and working folder with another. Those
            # started in here share them, and live on for a moment even after join().
            left = libc.unshare(CLONE_FS) == 0 and libc.setns(outer.fileno(), CLONE_NEWNS) == 0
            assert left, os.strerror(ctypes.get_errno())
        assert not reports, reports
