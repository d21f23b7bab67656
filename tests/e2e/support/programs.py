"""Runs the programs under test in scratch homes.

result = home.run("agent", "run", "task", env={"NAME": "value"})  # status, stdout, stderr
log.client.append(log.run("night-1").commit("task"))
"""

import contextlib
import fcntl
import functools
import os
import pwd
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support import client

REPOSITORY = Path(__file__).resolve().parents[3]
TIMEOUT_S = 120  # Reached only by a hang, however loaded the machine is.
SANITIZER_STATUS = 97
SANITIZER_REPORT = re.compile(r"==ERROR: \w+Sanitizer|\.[ch]:\d+:\d+: runtime error: ")
# LeakSanitizer says this of a program that is killed during its last check. It is no finding.
KILLED_NOTICE = re.compile(r"^==\d+==Unable to get registers from thread \d+\.\n", re.MULTILINE)


def bin_dir():
    assert "NIGHTLOG_TEST_BIN" in os.environ, "set NIGHTLOG_TEST_BIN to the programs' folder"
    return Path(os.environ["NIGHTLOG_TEST_BIN"]).resolve()


@functools.cache
def sanitized():
    return any(b"__asan_init" in path.read_bytes() for path in bin_dir().glob("nightlog-*"))


def wait_for(condition, what="a condition", timeout=TIMEOUT_S):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


def start_of(pid):
    """In clock ticks since boot, or None if the process has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else int(fields[18])


def is_running(pid):
    return start_of(pid) is not None


def is_locked(path):
    """Asks without taking the lock, which could turn away a daemon that is starting."""
    layout = "hhqqi0q"  # struct flock
    try:
        with open(path) as file:
            wanted = struct.pack(layout, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            found = fcntl.fcntl(file, fcntl.F_OFD_GETLK, wanted)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return struct.unpack(layout, found)[0] != fcntl.F_UNLCK


def lock_holder(path):
    """The pid in a daemon's lock file, or None if nothing holds the lock."""

    def running_pid():  # For a moment after the lock is taken, the file has the last one's pid.
        text = Path(path).read_text().strip()
        return int(text) if text.isdigit() and is_running(text) else None

    wait_for(lambda: not is_locked(path) or running_pid(), "the daemon's pid")
    return running_pid() if is_locked(path) else None


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    def ok(self):
        assert self.status == 0, f"exit {self.status}\n{self.stdout}\n{self.stderr}"
        return self


def reserve_port(port=0):
    """Until the socket is closed, the kernel gives its port to nobody who asks for any free one. It
    refuses connections, and a server that names the port and sets SO_REUSEADDR can listen there."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", port))
    return reserved


class Home:
    """A scratch HOME (path), NIGHTLOG_HOME (nightlog) and working folder (work).

    With ordinary=True the programs do not run as root: if the tests do, they run as `nobody` from
    a copy, and own() hands that user the files that a test has made.
    """

    def __init__(self, ordinary=False):
        # pytest's own folders are closed to other users.
        self.base = Path(tempfile.mkdtemp(prefix="nightlog-test-")).resolve()
        self.path, self.work, self.tmp, self.reports = (
            self.base / name for name in ("home", "work", "tmp", "reports")
        )
        for folder in (self.path, self.work, self.tmp, self.reports):
            folder.mkdir()
        self.nightlog = self.path / "nightlog"
        self.bin = bin_dir()
        self.user = pwd.getpwnam("nobody") if ordinary and os.geteuid() == 0 else None
        self.processes = []
        self.reserved_ports = {}
        if self.user:
            self.bin = Path(shutil.copytree(self.bin, self.base / "bin"))
            self.own()

    def own(self):
        for path in [self.base, *self.base.rglob("*")] if self.user else []:
            os.lchown(path, self.user.pw_uid, self.user.pw_gid)

    def program(self, name):
        """name is "agent", "logd" or "verify", with or without "nightlog-", or a Path."""
        if isinstance(name, Path):
            return name
        return self.bin / f"nightlog-{name.removeprefix('nightlog-')}"

    def environment(self, extra=None):
        """Nothing but PATH is inherited. None as a value in extra removes the variable."""
        report = f"log_path={self.reports}/report:exitcode={SANITIZER_STATUS}"
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": self.path,
            "NIGHTLOG_HOME": self.nightlog,
            "TMPDIR": self.tmp,
            "TZ": "UTC",
            "LANG": "C.UTF-8",
            # GCC's UBSan may write to stderr whatever log_path says, so it aborts and ASan reports.
            "ASAN_OPTIONS": f"{report}:handle_abort=1",
            "UBSAN_OPTIONS": f"{report}:abort_on_error=1:print_stacktrace=1",
        } | (extra or {})
        return {name: str(value) for name, value in variables.items() if value is not None}

    def spawn(self, program, *args, env=None, cwd=None, **options):
        """A Popen, by default with text pipes for its output. close() kills it if it still runs."""
        defaults = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "encoding": "utf-8",
            "errors": "surrogateescape",
        }
        if self.user:
            defaults |= {"user": self.user.pw_uid, "group": self.user.pw_gid, "extra_groups": []}
        process = subprocess.Popen(
            [self.program(program), *(a if isinstance(a, bytes) else str(a) for a in args)],
            env=self.environment(env),
            cwd=cwd or self.work,
            **(defaults | options),
        )
        self.processes.append(process)
        return process

    def finish(self, process, stdin=None, timeout=TIMEOUT_S):
        """Waits for a process from spawn(), and returns its Result."""
        stdout, stderr = process.communicate(stdin, timeout)
        result = Result(process.returncode, stdout or "", stderr or "")
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        assert result.status != SANITIZER_STATUS, result.stderr + self.sanitizer_reports()
        return result

    def run(self, program, *args, stdin=None, timeout=TIMEOUT_S, **options):
        """stdin is text or bytes. The options are those of spawn()."""
        if isinstance(stdin, bytes):
            stdin = stdin.decode(errors="surrogateescape")
        source = subprocess.DEVNULL if stdin is None else subprocess.PIPE
        return self.finish(self.spawn(program, *args, stdin=source, **options), stdin, timeout)

    def daemon_pid(self):
        return lock_holder(self.nightlog / "log" / "lock")

    def stop_daemon(self, signal_number=signal.SIGTERM):
        """Stops the embedded daemon, if one runs, and waits until it is gone.

        Send no SIGCONT to a program that may be exiting. LeakSanitizer stops it for its last
        check, a SIGCONT can cancel that stop, and both then wait for ever.
        """
        if pid := self.daemon_pid():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal_number)
            wait_for(lambda: not is_running(pid), "the embedded daemon to exit")

    def sanitizer_reports(self):
        texts = [path.read_text(errors="replace") for path in self.reports.iterdir()]
        reports = [KILLED_NOTICE.sub("", text) for text in texts]
        logs = [*self.nightlog.glob("*.log"), *self.nightlog.glob("log/*.log")]
        outputs = [path.read_text(errors="replace") for path in logs if path.is_file()]
        return "".join(reports + [text for text in outputs if SANITIZER_REPORT.search(text)])

    def reserve_port(self, port=0):
        """Keeps this port, or a free one, until the home is closed. Returns its number."""
        if port not in self.reserved_ports:
            reserved = reserve_port(port)
            port = reserved.getsockname()[1]
            self.reserved_ports[port] = reserved
        return port

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
        for reserved in self.reserved_ports.values():
            reserved.close()
        self.stop_daemon()
        reports = self.sanitizer_reports()
        shutil.rmtree(self.base, ignore_errors=True)
        assert not reports, reports


class Log:
    """A real log, initialised with one granted writer, and the daemon that serves it."""

    def __init__(self, home, origin="log.invalid/test", init_flags=()):
        self.home = home
        self.origin = origin
        self.dir = home.work / "log"
        self.policy = self.dir / "policy"
        self.root_key_file = home.work / "log.root-key"
        self.output_file = home.work / "logd.out"
        self.writer = client.Key("writer")
        self.writer_key_file = self.writer.save(home.work / "writer.key")
        self.process = self.url = self.client = None
        home.own()
        flags = ["--dir", self.dir, "--origin", origin, "--grant", self.writer.vkey, *init_flags]
        home.run("logd", "init", *flags).ok()
        self.vkey = client.policy_log_vkey(self.policy.read_text())

    key = property(lambda self: client.Key.load(self.dir / "log.key"))
    root_key = property(lambda self: client.Key.load(self.root_key_file))
    output = property(lambda self: self.output_file.read_text(errors="replace"))

    def run(self, name, key=None):
        """A writer for a new run."""
        return client.Run(key or self.writer, self.origin, name)

    def admin(self):
        """A writer at the head of the run `admin`."""
        return self.client.resume(client.Admin(self.root_key, self.origin))

    def start(self, *flags, same_port=False, **options):
        """Serves on a free port, or the one it had before. The options are those of spawn()."""
        assert self.process is None, "the daemon is already running"
        url_file = self.dir / "url"
        url_file.unlink(missing_ok=True)
        listen = self.url.removeprefix("http://") if same_port else "127.0.0.1:0"
        with self.output_file.open("a") as output:
            arguments = ["serve", "--dir", self.dir, "--listen", listen, *flags]
            self.process = self.home.spawn(
                "logd", *arguments, stdout=output, stderr=output, **options
            )

        def ready():
            assert self.process.poll() is None, f"the daemon exited:\n{self.output}"
            return url_file.exists() and url_file.read_text().strip()

        self.url = wait_for(ready, "the daemon's URL").rstrip("/")
        self.client = client.Client(self.url, self.vkey)
        return self

    def wait(self):
        """Waits for the daemon to exit, and returns its status."""
        process, self.process = self.process, None
        status = process.wait(TIMEOUT_S)
        if self.url:  # For start(same_port=True), and for tests that expect no answer there.
            with contextlib.suppress(OSError):
                self.home.reserve_port(int(self.url.rpartition(":")[2]))
        assert not SANITIZER_REPORT.search(self.output), self.output
        return status

    def stop(self):
        """Stops the daemon, if it was started, and requires a clean exit."""
        if self.process:
            self.process.terminate()
            status = self.wait()
            assert status == 0, f"exit {status}\n{self.output}{self.home.sanitizer_reports()}"

    def kill(self):
        self.process.kill()
        self.wait()

    def restart(self, *flags, **options):
        self.stop()
        return self.start(*flags, **options)


@contextlib.contextmanager
def scratch_home(ordinary=False):
    with contextlib.closing(Home(ordinary)) as home:
        yield home


@contextlib.contextmanager
def scratch_log(ordinary=False, **options):
    """A Log that is not yet started, in a home of its own. It suits fixtures of any scope."""
    with scratch_home(ordinary) as home:
        log = Log(home, **options)
        yield log
        log.stop()
