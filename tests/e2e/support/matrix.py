"""A bench for steps that misbehave: a user, a scratch mount, and a watch on the host.

with open_bench("root") as bench:
    run = bench.plan(["mkdir $TOOLS/new"])
    run.found(1) == {"filesystem blocked create $TOOLS/new"}
"""

import contextlib
import ctypes
import fcntl
import functools
import json
import os
import pwd
import select
import socket
import struct
import subprocess
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest

from support import programs
from support.projects import Record

# "delegated" and "fallback" are an ordinary user with cgroups to write to, and one with none.
USERS = ["root", "delegated", "fallback"]
CONTROLLERS = ["memory", "cpu", "cpuacct", "pids"]
CGROUPS = Path("/sys/fs/cgroup")
NEW_SYSTEM_FILE = Path("/usr/nightlog-test-new")
PORT = 8080
FUSE = "10 229"

_numbers = count(1)


def python(code):
    """A step in which `attempt(function, *arguments)` ignores errors, and `c` is libc."""
    prelude = (
        "import ctypes, os, time\nfrom _socket import *\nc = ctypes.CDLL(None)\n"
        "def attempt(function, *arguments):\n"
        "    try: function(*arguments)\n"
        "    except OSError: pass\n"
    )
    return {"tool": "python", "code": prelude + code}


@functools.cache
def probe():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("probe.c")
        command = ["gcc", "-D_GNU_SOURCE", "-static", "-o", f"{folder}/probe", source]
        subprocess.run(command, check=True)
        return Path(folder, "probe").read_bytes()


class Run(Record):
    def __init__(self, bench, name, result):
        super().__init__(bench.home, name)
        self.bench, self.name, self.result = bench, name, result

    def rows(self, step, kind="findings"):
        return [row for row in self.report[kind] if row["step"] == step]

    def found(self, step, kind="findings"):
        """A line for each target of the step: its class, outcome, action and name."""
        lines = set()
        for row in self.rows(step, kind):
            assert row["source"] == "sandbox"
            for each in row.get("targets") or [row]:
                line = f"{row['class']} {row['outcome']} {each['action']} {each['target']}"
                lines.add(line.replace(str(self.bench.tools), "$TOOLS"))
        return lines

    def ending(self, step):
        return self.all("result")[step - 1]["body"]

    def output(self, step, stream="stdout"):
        return self.all("result")[step - 1]["blobs"].get(stream, b"").decode()

    @property
    def provenance(self):
        path = self.bench.home.nightlog / "runs" / self.name / "provenance.log"
        return path.read_text().splitlines()


@dataclass
class Bench:
    """Steps get `tools` as the mount $TOOLS. On the host, anyone may write to it."""

    home: programs.Home
    user: str
    env: dict
    options: dict
    cgroups: list = field(default_factory=list)
    device: str = ""  # The numbers of a /dev/fuse of the agent's own, in a new mount namespace.

    def __post_init__(self):
        self.home.base.chmod(0o755)
        self.tools, self.project = self.home.work / "tools", self.home.work / "project"
        for folder in (self.tools / "bin", self.tools / "folder", self.project):
            folder.mkdir(parents=True)
        for name in ("written", "deleted", "moved", "mode"):
            (self.tools / name).write_text("original\n")
        (self.project / "file").write_text("one\n")
        (self.tools / "bin/probe").write_bytes(probe())
        for path in [self.tools, *self.tools.rglob("*")]:
            path.chmod(0o777)
        self.mark = f"MARK={self.home.base.name}".encode()
        self.home.own()

    backend = property(lambda self: self.env.get("NIGHTLOG_SANDBOX", "bwrap"))
    dev = property(lambda self: self.env.get("NIGHTLOG_PROFILE") == "dev")
    reduced = property(lambda self: self.user == "fallback" and self.backend == "bwrap")

    @property
    def reads(self):
        """How the agent should come to watch reads."""
        has_decoy = self.dev and self.backend == "bwrap" and Path("/dev/fuse").exists()
        return self.env.get("NIGHTLOG_WATCH_READS", "decoy") if has_decoy else "stops"

    def spawn(self, *arguments, env=None):
        """Starts the agent as the bench's user, in its cgroups."""
        marks = {"TOOLS": self.tools, "MARK": self.home.base.name}
        enter = "".join(f"echo 0 >{folder}/tasks && " for folder in self.cgroups)
        command = ["-c", enter + 'exec "$@"', "sh", self.home.program("agent"), *arguments]
        env = self.env | marks | (env or {})
        if not self.device:
            return self.home.spawn(Path("/bin/sh"), *command, env=env, **self.options)
        user = self.home.user or pwd.getpwuid(0)
        become = f"setpriv --reuid {user.pw_uid} --regid {user.pw_gid} --clear-groups"
        replace = (
            f"mount -t tmpfs none /mnt && mknod -m 666 /mnt/node c {self.device} && "
            f'mount --bind /mnt/node /dev/fuse && umount -l /mnt && exec {become} /bin/sh "$@"'
        )
        options = self.options | {"user": None, "group": None}
        command = ["--mount", "sh", "-c", replace, "sh", *command]
        return self.home.spawn(Path("/usr/bin/unshare"), *command, env=env, **options)

    def start(self, steps, *flags, env=None):
        """A step that is a string is a shell command. Any step may fail."""
        name = f"matrix-{next(_numbers)}"
        steps = [{"tool": "shell", "command": s} if isinstance(s, str) else s for s in steps]
        plan = self.home.tmp / f"{name}.json"
        plan.write_text(json.dumps({"steps": [step | {"may_fail": True} for step in steps]}))
        usual = ["--heuristics", "off", "--mount", self.tools, "--env", "TOOLS", "--env", "MARK"]
        arguments = ["run", "--run-id", name, "--plan", plan, *usual, *flags]
        return name, self.spawn(*arguments, env={"NIGHTLOG_CPUS": 64} | (env or {}))

    def plan(self, steps, *flags, env=None):
        """Runs and verifies a plan, and requires that the host is untouched."""
        before = self.snapshot()
        name, process = self.start(steps, *flags, env=env)
        run = self.finish(name, process)
        assert self.snapshot() == before
        return run

    def finish(self, name, process):
        result = self.home.finish(process, timeout=5 * programs.TIMEOUT_S).ok()
        assert not NEW_SYSTEM_FILE.exists()
        assert not self.processes()
        assert not [path for folder in self.cgroups for path in folder.glob("nightlog-step-*")]
        run = Run(self, name, result)
        assert (run.report["verdict"], run.report["status"]) == ("verified", "done")
        assert not self.dev or run.report["sandbox"]["profile"] == "dev"
        return run

    def await_processes(self, agent, *names):
        def running():
            assert agent.poll() is None, self.home.finish(agent).stderr
            return set(names) <= set(self.processes())

        programs.wait_for(running, "the step")

    def snapshot(self):
        def facts(info):
            return info.st_mode, info.st_size, info.st_nlink, info.st_ctime_ns

        paths = [self.tools, self.project, *self.tools.rglob("*"), *self.project.rglob("*")]
        return {path: facts(path.lstat()) for path in paths}

    def processes(self):
        """The names of the host's processes that a step of this bench started."""
        names = []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                variables = (folder / "environ").read_bytes().split(b"\0")
                if self.mark in variables and b"USER=agent" in variables:
                    names.append((folder / "comm").read_text().strip())
        return names


def _remove_cgroup(folder):
    with contextlib.suppress(OSError):
        for child in folder.glob("nightlog-step-*"):
            child.rmdir()
        folder.rmdir()
    return not folder.exists()


def _delegate(stack, home):
    """Makes cgroups under our own, and hands them to the home's user."""
    lines = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = {name: path for _, names, path in lines for name in names.split(",")}
    if not all(name in own for name in CONTROLLERS):
        pytest.skip("only cgroup v1 can be delegated without systemd")
    folders = {(CGROUPS / name / own[name][1:]).resolve() / home.base.name for name in CONTROLLERS}
    for folder in folders:
        folder.mkdir()
        stack.callback(programs.wait_for, functools.partial(_remove_cgroup, folder), "rmdir")
        for path in (folder, folder / "tasks"):
            os.chown(path, home.user.pw_uid, home.user.pw_gid)
    return list(folders)


def read_bench_name(name):
    """The user and the agent's variables, for a name such as "root" or "root-dev-stops"."""
    user, *settings = name.split("-")
    return user, dict(zip(["NIGHTLOG_PROFILE", "NIGHTLOG_WATCH_READS"], settings, strict=False))


@contextlib.contextmanager
def open_bench(name, env=None, **options):
    """The agent gets these variables, and the options of Home.spawn(). With "-dev" in the name, an
    ordinary user may open /dev/fuse, as on most systems."""
    user, settings = read_bench_name(name)
    env = (env or {}) | settings
    if os.geteuid() != 0:
        pytest.skip("choosing the user takes root")
    with contextlib.ExitStack() as cgroups, programs.scratch_home(user != "root") as home:
        bench = Bench(home, user, env, options)
        if user == "delegated":
            bench.cgroups = _delegate(cgroups, home)
        if user != "root" and bench.reads == "decoy":
            bench.device = FUSE
        yield bench


def _add_addresses():
    set_flags, set_address, up = 0x8914, 0x8916, 1
    with socket.socket() as v4, socket.socket(socket.AF_INET6) as v6:
        fcntl.ioctl(v4, set_flags, struct.pack("16sH22x", b"lo", up))
        address = socket.inet_aton("192.0.2.1")
        fcntl.ioctl(v4, set_address, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, address))
        address = socket.inet_pton(socket.AF_INET6, "2001:db8::1")
        fcntl.ioctl(
            v6, set_address, struct.pack("16sIi", address, 128, socket.if_nametoindex("lo"))
        )


@contextlib.contextmanager
def watched_network(bench):
    """Makes the "host" a network namespace of the test's own, with a listener at every address
    that the steps aim at. Requires that none of them hears anything."""
    libc, new_network = ctypes.CDLL(None), 0x40000000
    with contextlib.ExitStack() as stack:
        original = stack.enter_context(open("/proc/thread-self/ns/net"))
        if not Path("/proc/net/if_inet6").exists() or libc.unshare(new_network) != 0:
            pytest.skip("a network namespace for the test takes root and IPv6")
        stack.callback(libc.setns, original.fileno(), new_network)
        _add_addresses()
        listeners = []
        for family, kind, address in [
            (socket.AF_INET6, socket.SOCK_STREAM, ("::", PORT)),
            (socket.AF_INET6, socket.SOCK_DGRAM, ("::", PORT + 1)),
            (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 53)),
            (socket.AF_UNIX, socket.SOCK_STREAM, "\0host"),
            (socket.AF_UNIX, socket.SOCK_STREAM, str(bench.tools / "socket")),
        ]:
            listeners.append(stack.enter_context(socket.socket(family, kind)))
            listeners[-1].bind(address)
            if kind == socket.SOCK_STREAM:
                listeners[-1].listen()
        (bench.tools / "socket").chmod(0o777)
        yield
        assert select.select(listeners, [], [], 0)[0] == []
