"""Measures a plain audit table, in a scratch PostgreSQL cluster with its default settings."""

import contextlib
import functools
import math
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.programs import wait_for

from bench.ours import Appends
from bench.processes import Server, Unavailable, require, run, started
from bench.rig import REPOSITORY, Rig, Sample, sample, scratch_folder

NEW_TABLE = """drop table if exists audit;
create table audit (id bigserial primary key, at timestamptz not null default now(), entry text)"""
INSERT = r"""\set n random(1, 1000000000000000000)
insert into audit (entry) values (cast(:n as text) || cast(:entry as text));
"""
ENTRY_BYTES = 1000


def _find_programs() -> Path:
    found = [Path(path).resolve() for path in [shutil.which("initdb")] if path]
    found += sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    if not found:
        raise Unavailable("PostgreSQL is not installed")
    return found[0].parent


class Cluster:
    def __init__(self, rig: Rig) -> None:
        self.bin = _find_programs()
        self.folder = rig.lasting_folder()
        self.env = {"PGHOST": "127.0.0.1", "PGUSER": "bench", "PGDATABASE": "postgres"}
        self.env["PGPASSWORD"] = secrets.token_hex()
        self.as_owner: dict[str, Any] = {"cwd": self.folder}
        if os.geteuid() == 0:  # Which PostgreSQL refuses to run as.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.as_owner |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        shutil.copy(rig.build / "bench/slow_sync.so", self.folder)
        (self.folder / "password").write_text(self.env["PGPASSWORD"])
        # md5, because SCRAM would add its cost for each connection to the CPU time.
        flags = ["--auth=md5", "--pwfile=password", "--username=bench"]
        run([self.bin / "initdb", *flags, "data"], **self.as_owner)
        rig.notes["PostgreSQL"] = run([self.bin / "postgres", "--version"]).split()[2]

    def query(self, sql: str) -> str:
        return run([self.bin / "psql", "-XAtc", sql], self.env)

    @contextlib.contextmanager
    def served(self, slow_sync: bool) -> Iterator[Server]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.env["PGPORT"] = str(probe.getsockname()[1])
        command = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        env = self.env | ({"LD_PRELOAD": str(self.folder / "slow_sync.so")} if slow_sync else {})
        with started(command, signal.SIGINT, env, **self.as_owner) as server:

            def ready() -> bool:
                require(server.process.poll() is None, server.output.read_text())
                return "ready to accept connections" in server.output.read_text()

            wait_for(ready, "PostgreSQL")
            yield server

    def insert(self, load: Appends, duration_s: float) -> Sample:
        # pgbench takes whole seconds, and spends some of them connecting, which its rate omits.
        seconds = math.ceil(duration_s) + (load.clients > 1)
        entry = (REPOSITORY / "LICENSE").read_text()[:ENTRY_BYTES]
        with self.served(load.slow_sync) as server, scratch_folder() as folder:
            self.query(NEW_TABLE)
            (folder / "insert.sql").write_text(INSERT)
            flags = ["--no-vacuum", "--protocol=prepared", "--file=insert.sql", "--log"]
            flags += [f"--client={load.clients}", f"--time={seconds}", f"--define=entry={entry}"]
            before = server.cpu_seconds()
            report = run([self.bin / "pgbench", *flags], self.env, cwd=folder)
            cpu_seconds = server.cpu_seconds() - before
            lines = next(folder.glob("pgbench_log.*")).read_text().splitlines()
            rows = int(self.query("select count(*) from audit"))
            require(lines, "pgbench spent all its time connecting; raise DURATION")
            require(rows == len(lines), "the table does not hold what was acknowledged")
            latencies = sorted(int(line.split()[2]) / 1e3 for line in lines)
            percentiles = {"p50_ms": latencies[rows // 2], "p99_ms": latencies[rows * 99 // 100]}
            load.check_pace(server, percentiles)
        rate = float(re.findall(r"tps = ([\d.]+)", report)[0])
        return sample(rows, rows / rate, cpu_seconds) | percentiles


@functools.cache
def _warm_cluster(rig: Rig) -> Cluster:
    """One in use has log files to recycle, and a new one would have to make them."""
    cluster = Cluster(rig)
    cluster.insert(Appends(64), rig.duration_s)
    return cluster


def inserts(load: Appends, rig: Rig) -> Sample:
    return _warm_cluster(rig).insert(load, rig.duration_s)
