"""Runs the other projects' programs, which `make peers` builds."""

import itertools
import os
from pathlib import Path

from support import client

# Each side of the borders of a tile at levels 0 and 1.
SIZES = [2, 255, 256, 257, 512, 700, 65535, 65536, 65537]

_numbers = itertools.count()


def program(name):
    assert "NIGHTLOG_TEST_PEERS" in os.environ, "run these tests with `make test-interop`"
    return Path(os.environ["NIGHTLOG_TEST_PEERS"]) / name


def file(home, content):
    """A new file that holds this text or these bytes."""
    path = home.tmp / f"input-{next(_numbers)}"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def peer(home, *args):
    """Runs go/peer. Each argument of type bytes is passed as a file."""
    args = [file(home, arg) if isinstance(arg, bytes) else arg for arg in args]
    return home.run(program("peer"), *args)


def assert_refused(result, words):
    assert result.status == 1 and words in result.stdout + result.stderr, result


def flipped(data, offset=-1):
    changed = bytearray(data)
    changed[offset] ^= 1
    return bytes(changed)


def hash_lines(hashes):
    return "".join(f"{client.b64(digest)}\n" for digest in hashes).encode()


def entry(index):
    """What a TesseraLog holds at that index, unless it is a fork."""
    return f"entry {index}".encode()


class TesseraLog:
    """A log that Tessera's POSIX store writes. Its origin is the key's name."""

    def __init__(self, home, key):
        self.home, self.key, self.size = home, key, 0
        self.dir = home.work / f"tessera-{next(_numbers)}"

    def grow(self, size, policy=b"quorum none\n", content=entry):
        entries = b"\n".join(map(content, range(self.size, size)))
        peer(self.home, "append", self.key.private_text.encode(), self.dir, entries, policy).ok()
        self.size = size
        return self

    def files(self):
        """The log as it is now, for a support.file_server.FileServer."""
        paths = [self.dir / "checkpoint", *(self.dir / "tile").rglob("*")]
        return {
            f"/{path.relative_to(self.dir)}": ("application/octet-stream", path.read_bytes())
            for path in paths
            if path.is_file()
        }
