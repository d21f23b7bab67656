"""Measures Tessera's POSIX store, through tessera/main.go."""

import functools
import os
import re
import signal
from pathlib import Path

from bench.logs import MILLION, Log, kept_log, large_log, new_log, require_room
from bench.ours import Appends
from bench.processes import Unavailable, require, run, serving, timed
from bench.rig import REPOSITORY, Rig, Sample, drafted, sample_of, say, scratch_folder

TRIAL_SHARE = 0.2  # Of a round's duration, for each setting that is tried.


def _program(rig: Rig) -> Path:
    if not rig.tessera.exists():
        raise Unavailable("Tessera was not built; it needs Go 1.24 or later")
    pins = (REPOSITORY / "tests/interop/go/go.mod").read_text()
    rig.notes["Tessera"] = re.findall(r"/tessera (\S+)", pins)[0]
    return rig.tessera


def _head(checkpoint: str) -> list[str]:
    return checkpoint.splitlines()[1:3]


@functools.cache
def _key_source(rig: Rig) -> Log:
    return new_log(rig, rig.lasting_folder())


def _append(rig: Rig, load: Appends, settings: str, trial: bool = False) -> Sample:
    with scratch_folder() as store:
        command = [_program(rig), "serve", "-dir", store, *settings.split()]
        flags = load.flags(rig, _key_source(rig), TRIAL_SHARE if trial else 1)
        with serving(command, stop=signal.SIGKILL if trial else signal.SIGTERM) as server:
            figures = rig.load(server, "append", "--bare-index", *flags)
        if not trial:
            size = int(_head(run([_program(rig), "fsck", "-dir", store]))[0])
            require(size == figures["operations"], "the size of Tessera's log is wrong")
    return figures


@functools.cache
def _best_batching(rig: Rig, clients: int) -> str:
    """A batch cannot outgrow the clients, and one of a single entry never waits."""
    sizes = sorted({max(1, clients // 4), max(1, clients // 2), clients})
    ages = ["1ms", "4ms", "20ms"] if clients > 1 else ["1ms"]
    choices = [f"-batch-size={size} -batch-age={age}" for size in sizes for age in ages]
    load = Appends(clients)
    rates = {choice: _append(rig, load, choice, trial=True)["rate"] for choice in choices}
    finalists = sorted(rates, key=rates.__getitem__)[-2:]
    best = max(finalists, key=lambda c: rates[c] + _append(rig, load, c, trial=True)["rate"])
    rig.notes[f"Tessera's best batching at {clients}"] = best
    return best


def appends(load: Appends, rig: Rig) -> Sample:
    return _append(rig, load, _best_batching(rig, load.clients))


def slow_appends(_: Rig) -> Sample:
    raise Unavailable("Go does not sync through libc, so the shim cannot slow Tessera")


def _copy_of_million(rig: Rig) -> Path:
    program, kept = _program(rig), kept_log(rig, MILLION)
    store = kept.folder / "tessera"
    if not store.exists():
        say(f"building {store}")
        with drafted(store) as draft, large_log(rig, MILLION).served(wrap=False) as server:
            require_room(draft, kept.size())
            run([program, "copy", "-dir", draft, "-from", server.url, "-entries", kept.size()])
    return store


def _fsck(rig: Rig, workers: int) -> Sample:
    log = kept_log(rig, MILLION)
    timing = timed([_program(rig), "fsck", "-dir", _copy_of_million(rig), "-workers", workers])
    require(_head(timing.output) == log.head(), "Tessera's tree is not ours")
    return sample_of(timing, log.size())


@functools.cache
def _best_workers(rig: Rig) -> int:
    cores = len(os.sched_getaffinity(0))
    best = max([4 * cores, cores, 1], key=lambda workers: _fsck(rig, workers)["rate"])
    rig.notes["Tessera's best number of fsck workers"] = best
    return best


def fsck(rig: Rig) -> Sample:
    return _fsck(rig, _best_workers(rig))
