"""Several daemons on one bucket, the load on them, and the faults that they must survive."""

import contextlib
import http.client
import itertools
import os
import shutil
import signal
import threading
import time
from types import SimpleNamespace

from support import client, logs, programs
from support.bucket_store import BUCKET, CREDENTIALS, Gate, head_fields, refusal
from support.programs import wait_for

ORIGIN = "log.invalid/fleet"
STEPS = (
    "put batch",
    "commit",
    "beat",
    "read head",
    "read part",
    "claim",
    "put merged",
    "put catalog",
    "install",
    "list",
    "delete",
)


class Impatient(client.Client):
    """Soon gives up on a daemon that is paused."""

    def connect(self):
        connection = super().connect()
        connection.timeout = 1
        return connection


class Daemon(programs.Log):
    """A Log whose folder is a cache, with a gate of its own to the store."""

    def __init__(self, fleet, name):
        self.fleet, self.home, self.origin, self.writer = fleet, fleet.home, ORIGIN, fleet.writer
        self.dir = self.home.work / name
        self.policy = self.dir / "policy"
        self.root_key_file = self.home.work / "root.key"
        self.output_file = self.home.work / f"{name}.out"
        self.gate = Gate(fleet.store)
        self.env = CREDENTIALS | {"AWS_ENDPOINT_URL": self.gate.url}
        self.process = self.url = self.client = None
        self.paused = False

    vkey = property(lambda self: self.fleet.vkey)

    def logd(self, command, *flags, env=None):
        return self.home.run("logd", command, "--dir", self.dir, *flags, env=self.env | (env or {}))

    def start(self, *flags):
        key = [] if (self.dir / "log.key").exists() else ["--key", self.fleet.key_file]
        flags = ["--store", self.fleet.url, *key, *self.fleet.flags, *flags]
        return super().start(*flags, env=self.env, same_port=self.url is not None)

    def writes(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            alive = self.process and not self.paused
            return alive and Impatient(self.url).get("/health").status == 200

    def pause(self, paused=True):
        self.paused = paused
        self.process.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)


class Fleet:
    def __init__(self, home, store, flags=()):
        self.home, self.store, self.flags, self.daemons = home, store, flags, []
        self.prefix = f"logs/{os.urandom(4).hex()}/"
        self.url = f"s3://{BUCKET}/{self.prefix}"
        self.writer = client.Key("writer")
        self.writer_key_file = self.writer.save(home.work / "writer.key")
        self.key_file, self.policy = home.work / "log.key", home.work / "policy"
        self.receipts, self.checkpoints, self.vkey = {}, set(), None

    def add(self):
        self.daemons.append(Daemon(self, f"cache-{len(self.daemons)}"))
        return self.daemons[-1]

    def init(self, in_bucket=True):
        first = self.add()
        flags = ["--origin", ORIGIN, "--grant", self.writer.vkey, "--root-key", first.root_key_file]
        first.logd("init", *flags, *(["--store", self.url] if in_bucket else [])).ok()
        shutil.copy(first.dir / "log.key", self.key_file)
        shutil.copy(first.policy, self.policy)
        self.vkey = client.policy_log_vkey(self.policy.read_text())
        return first

    def start(self, count):
        self.init().start()
        for _ in range(count - 1):
            self.add().start()
        return self

    def leader(self):
        return wait_for(lambda: next((d for d in self.daemons if d.writes()), None), "a writer")

    def contents(self):
        return self.store.contents(self.prefix)

    def head(self):
        return head_fields(self.contents()[f"{self.prefix}head"])

    def log_flags(self):
        urls = [flag for daemon in self.daemons if daemon.url for flag in ("--log", daemon.url)]
        return [*urls, "--policy", self.policy]

    def run(self, name):
        return client.Run(self.writer, ORIGIN, name)

    def append(self, *commits):
        """Tries each daemon in turn until one gives a receipt, and keeps that."""

        def attempt():
            for daemon in [d for d in self.daemons if d.process and not d.paused]:
                with contextlib.suppress(OSError, http.client.HTTPException):
                    reply = Impatient(daemon.url).post(client.append_body(commits))
                    if reply.status != 503:
                        return reply.ok()

        receipt = client.check_receipt(wait_for(attempt).text, commits[-1].id, self.vkey)
        self.receipts[commits[-1].id] = receipt
        return receipt

    def watch(self):
        for daemon in [d for d in self.daemons if d.process and not d.paused]:
            with contextlib.suppress(OSError, http.client.HTTPException):
                seen = Impatient(daemon.url, self.vkey).checkpoint()
                self.checkpoints.add((seen.size, seen.root))

    def await_receipts(self, count):
        wanted = len(self.receipts) + count
        wait_for(lambda: len(self.receipts) >= wanted, "more receipts")

    @contextlib.contextmanager
    def load(self, writers=2, pause_s=0.01):
        """Meanwhile threads append, and collect every daemon's checkpoints."""
        stop, failures = threading.Event(), []

        def write():
            run = self.run(f"load-{os.urandom(4).hex()}")
            try:
                for step in itertools.takewhile(
                    lambda _: not stop.wait(pause_s), itertools.count()
                ):
                    self.append(run.commit("step", {"step": step}, {"output": os.urandom(300)}))
                    if step % 4 == 0:
                        self.watch()
            except Exception as failure:
                failures.append(failure)

        threads = [threading.Thread(target=write, daemon=True) for _ in range(writers)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
        for thread in threads:
            thread.join()
        assert not failures

    def check(self):
        """A new machine has every receipt and checkpoint, and every cache ends up the same."""
        self.append(self.run(f"last-{len(self.daemons)}").commit("task"))
        fresh = self.add().start()
        final = fresh.client.checkpoint()
        logs.assert_kept(fresh, self.receipts)
        leaves = [client.leaf_hash(entry) for entry in fresh.client.entries()]
        seen = {
            leaves[size - 1]: SimpleNamespace(
                index=size - 1, checkpoint=SimpleNamespace(size=size, root=root)
            )
            for size, root in self.checkpoints
        }
        assert len(seen) == len(self.checkpoints), "two roots were signed for one size"
        logs.assert_kept(fresh, seen)
        for daemon in [d for d in self.daemons if d.process]:
            wait_for(lambda d=daemon: d.client.checkpoint() == final, "a cache to catch up")
            assert logs.audit(daemon)["verdict"] == "verified"

    def close(self):
        for daemon in self.daemons:
            print(daemon.dir.name, daemon.output[-3000:] if daemon.output_file.exists() else "")
            daemon.gate.meddle = None
            if daemon.process:
                if daemon.paused:
                    daemon.pause(False)
                daemon.stop()
            daemon.gate.close()


class Trap:
    """Hands the next request of that step, from whichever daemon, to act(forward)."""

    def __init__(self, fleet, step, act):
        self.daemon, lock = None, threading.Lock()

        def meddle(daemon, request, forward):
            with lock:
                caught = request.step == step and self.daemon is None
                self.daemon = daemon if caught else self.daemon
            return act(forward) if caught else forward()

        for daemon in fleet.daemons:
            daemon.gate.meddle = lambda *args, daemon=daemon: meddle(daemon, *args)


def provoke(fleet, step, trap):
    """Waits for the trap, under load. A claim needs a vacancy, and a beat a quiet moment."""
    if step == "claim":
        leaving = fleet.leader()
        leaving.stop()
        wait_for(lambda: trap.daemon, "a claim")
        leaving.start()
    return wait_for(lambda: trap.daemon, f"the step {step}")


# A 403 is not tried again, so the daemon learns nothing more of that request.
FAILURES = {
    "refused": lambda forward: refusal(403, "AccessDenied"),
    "throttled": lambda forward: refusal(503, "SlowDown"),
    "lost": lambda forward: None,
    "done, and the reply lost": lambda forward: forward() and None,
    "done, and reported as failed": lambda forward: forward() and refusal(403, "AccessDenied"),
}


def traffic(fleet, step, **options):
    return contextlib.nullcontext() if step == "beat" else fleet.load(**options)


def fail_step(fleet, step, failure):
    with traffic(fleet, step):
        provoke(fleet, step, Trap(fleet, step, FAILURES[failure]))
    fleet.append(fleet.run(f"after-{os.urandom(4).hex()}").commit("task"))


def pause_at_step(fleet, step, done_first, receipts=10):
    """Stops a daemon with that request in flight, and lets it go on once another has written.

    Unless `done_first`, the store gets the request only then.
    """
    release, delivered = threading.Event(), threading.Event()

    def hold(forward):
        reply = forward() if done_first else None
        release.wait(programs.TIMEOUT_S)
        reply = reply or forward()
        delivered.set()
        return reply

    with contextlib.ExitStack() as stack:
        stack.callback(release.set)
        with traffic(fleet, step):
            caught = provoke(fleet, step, Trap(fleet, step, hold))
            caught.pause()
            with fleet.load():
                fleet.await_receipts(receipts)
                release.set()
                assert delivered.wait(programs.TIMEOUT_S)
                caught.pause(False)
                fleet.await_receipts(receipts)


def time_take_over(fleet, end):
    """Seconds from end(the writer) to the next receipt, and the daemon that was the writer."""
    leader = fleet.leader()
    began = time.monotonic()
    end(leader)
    fleet.append(fleet.run(f"after-{os.urandom(4).hex()}").commit("task"))
    return time.monotonic() - began, leader


def race(first, second, step="move"):
    """Runs two commands, each a (daemon, command, flags...), and returns their Results.

    The second runs from start to end while the first is about to store the head, or at `step`.
    """
    results = []

    def overtake(request, forward):
        if request.step == step and not results:
            results.append(None)  # The request may be sent again meanwhile.
            results[0] = second[0].logd(*second[1:])
            finished.set()
        return (not results or finished.wait(programs.TIMEOUT_S)) and forward()

    finished = threading.Event()
    first[0].gate.meddle = overtake
    result = first[0].logd(*first[1:])
    first[0].gate.meddle = None
    return result, results[0]
