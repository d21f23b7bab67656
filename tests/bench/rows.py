"""What is compared with what, and the targets."""

import math
from dataclasses import dataclass
from functools import partial

from bench import (
    copies,
    floods,
    ours,
    page,
    postgres,
    sandboxes,
    steps,
    tessera_store,
    work,
    wrapping,
)
from bench.copies import Case
from bench.logs import MILLION, MILLION_RUNS, NIGHT, TEN_MILLION
from bench.ours import PAST_A_FLUSH, Appends
from bench.rig import Measure


@dataclass(frozen=True)
class Side:
    measure: Measure
    peer: bool = False  # Not Nightlog.
    once: bool = False  # Takes so long that one round is enough.


@dataclass(frozen=True)
class Row:
    """A ratio is side / against. With nothing against it, the target bounds the worst figure."""

    name: str
    work: str
    side: str
    against: str | None = None
    metric: str = "rate"
    at_least: float = -math.inf
    at_most: float = math.inf
    beside: tuple[str, ...] = ()  # More sides to hold against `against`, named "ROW: WHAT".


def _peer(measure: Measure) -> Side:
    return Side(measure, peer=True)


def _bound(name: str, what: str, side: str, metric: str, at_most: float) -> Row:
    return Row(name, what, side, metric=metric, at_most=at_most)


# The sides of a group take turns, in this order and in its reverse.
Groups = list[dict[str, Side]]


@dataclass
class Section:
    """One table of the README. It can be measured by itself."""

    groups: Groups
    rows: list[Row]


def _sandbox() -> Section:
    section = Section([], [])

    def add_work(
        name: str, what: str, recipe: work.Recipe, at_most: float, is_long: bool = False
    ) -> None:
        def in_peer(sandbox: sandboxes.Sandbox, once: bool = is_long) -> Side:
            return Side(partial(work.elsewhere, recipe, sandbox), peer=True, once=once)

        sides = {
            f"{name}: sandbox-runtime": in_peer(sandboxes.sandbox_runtime),
            f"{name}: bubblewrap": in_peer(sandboxes.bubblewrap),
            f"{name}: outside": in_peer(sandboxes.outside, once=False),
            name: Side(partial(work.as_step, recipe, "decoy")),
        }
        if not is_long:
            sides[f"{name}: ours with stops"] = Side(
                partial(work.as_step, recipe, "stops"), once=True
            )
        against = f"{name}: outside"
        beside = tuple(sorted(sides.keys() - {name, against}))
        section.groups.append(sides)
        section.rows.append(
            Row(name, what, name, against, "seconds", at_most=at_most, beside=beside)
        )

    def add_pair(row: Row, side: Side, against: Side) -> None:
        section.groups.append({row.side: side, str(row.against): against})
        section.rows.append(row)

    def add_start(name: str, what: str, case: Case, at_most: float = math.inf) -> None:
        add_pair(
            Row(name, what, name, f"{name}: `cp -a`, `rm -r`", "seconds", at_most=at_most),
            Side(partial(copies.start_and_end, case), once=case.on_xfs),
            Side(partial(copies.copy_and_remove, case), peer=True, once=case.on_xfs),
        )

    def add_disk(name: str, what: str, case: Case, at_most: float = math.inf) -> None:
        add_pair(
            Row(name, what, name, f"{name}: its size", "disk_mib", at_most=at_most),
            Side(partial(copies.peak_disk, case), once=True),
            Side(partial(copies.project_size, case), once=True),
        )

    add_work("compile", "Compiling this project on all cores", work.compiling, 1.1, is_long=True)
    add_work("grep", "`grep -r` over 50,000 files, two at a time", work.searching, 1.15)
    add_work("python", "Flask's tests", work.python_tests, 1.1)
    add_work("node", "The tests of find-my-way, Fastify's router", work.node_tests, 1.1)
    add_work("processes", "3,000 short processes", work.short_processes, 1.6)

    few, many, bare = "among 100", "among 100,000", "starting bubblewrap"
    section.groups += [
        {
            bare: _peer(steps.bubblewrap_starts),
            few: Side(partial(steps.true_steps, False)),
            many: Side(partial(steps.true_steps, True)),
        },
        {"a strict step": Side(steps.strict_steps), "docker run": _peer(steps.docker_run)},
        {"the gateway": Side(wrapping.first_byte), "a held step": Side(wrapping.held_step)},
    ]
    section.rows += [
        Row("step", "A logged step of `true`", few, bare, "each_ms", at_most=1.5),
        Row("step-files", "That step among 100,000 files", many, few, "each_ms", at_most=1.5),
        Row(
            "step-strict",
            "A step under `strict`",
            "a strict step",
            "docker run",
            "each_ms",
            at_most=0.1,
        ),
        _bound("hold", "Added to a wrapped agent's step", "a held step", "added_ms", 10),
        _bound("gateway", "Added before a reply, 200 kB asked", "the gateway", "added_ms", 10),
    ]

    add_start("start", "Start and end of a run on 100,000 files", Case(True), 0.8)
    add_start("start-plain", "The same in no repository", Case(False), 0.8)
    add_start("start-xfs", "The repository on XFS", Case(True, on_xfs=True))
    add_start("start-plain-xfs", "No repository, on XFS", Case(False, on_xfs=True))
    add_disk("disk", "Disk for a run on a repository of 2 GB", Case(True), 1.1)
    add_disk("disk-plain", "The same in no repository", Case(False))
    add_disk("disk-xfs", "The repository on XFS", Case(True, on_xfs=True))
    add_disk("disk-plain-xfs", "No repository, on XFS", Case(False, on_xfs=True))
    add_pair(
        Row(
            "memory",
            "The agent's memory after 10,000 steps",
            "memory",
            "after 1,000",
            "peak_mib",
            at_most=1.5,
        ),
        Side(partial(steps.memory_after, 10_000), once=True),
        Side(partial(steps.memory_after, 1_000), once=True),
    )
    return section


CHECK_GROUPS: Groups = [
    {
        # The short ones stand next to the limit, since a machine's speed drifts.
        "run --log": Side(ours.morning_over_http),
        "the limit": _peer(ours.limit),
        "run --dir": Side(ours.morning_from_folder),
        "audit": Side(partial(ours.audit, MILLION, [])),
        "audit, a night": Side(partial(ours.audit, NIGHT, []), once=True),
    },
    {
        "audit --tree-only": Side(partial(ours.audit, MILLION, ["--tree-only"])),
        "Tessera's fsck": _peer(tessera_store.fsck),
    },
    {
        "list": Side(ours.list_from_home),
        "list --log": Side(ours.list_over_http),
        "list --dir": Side(ours.list_from_folder),
    },
    {"a run's page": Side(page.long_run), "the page's list": Side(page.list_of_runs)},
]

CHECK_ROWS = [
    _bound("morning-time", "Verifying a run of 100,000 commits", "run --dir", "seconds", 30),
    Row("morning", "Its rate, with `run --dir`", "run --dir", "the limit", at_least=0.65),
    Row("morning-http", "The same with `--log`", "run --log", "the limit"),
    _bound("list", "`list`, the newest 50 runs of 5,000", "list", "seconds", 1),
    _bound("list-http", "The same with `--log`", "list --log", "seconds", 1),
    _bound("list-dir", "The same with `--dir`", "list --dir", "seconds", 1),
    _bound(
        "page-summary", "The page shows a run of 2,000 steps", "a run's page", "summary_seconds", 1
    ),
    _bound("page-verdict", "The page verifies a run of 2,000 steps", "a run's page", "seconds", 3),
    _bound("page-list", "The page checks 50 runs of 20 steps", "the page's list", "seconds", 2),
    Row("audit", "`audit --dir`, 1 million commits", "audit", "the limit", at_least=0.75),
    Row("tree", "`audit --tree-only` of those", "audit --tree-only", "Tessera's fsck"),
    Row("audit-night", "`audit --dir` of one long night's log", "audit, a night"),
]

SLOW_1, SLOW_64 = Appends(1, slow_sync=True), Appends(64, slow_sync=True)
LONG_64 = Appends(64, commits=PAST_A_FLUSH)

LOG_GROUPS: Groups = [
    {
        "Tessera, 1": _peer(partial(tessera_store.appends, Appends(1))),
        "ours, 1": Side(partial(ours.appends, Appends(1))),
        "PostgreSQL, 1": _peer(partial(postgres.inserts, Appends(1))),
    },
    {
        "PostgreSQL, 64": _peer(partial(postgres.inserts, Appends(64))),
        "Tessera, 64": _peer(partial(tessera_store.appends, LONG_64)),
        "ours, 64": Side(partial(ours.appends, LONG_64)),
    },
    {
        "Tessera, 512": _peer(partial(tessera_store.appends, Appends(512))),
        "ours, 512": Side(partial(ours.appends, Appends(512))),
        "ours, 64, short": Side(partial(ours.appends, Appends(64))),
        "ours, 64, blobs": Side(partial(ours.appends, Appends(64, blobs=True))),
    },
    {
        "ours, 1, slow": Side(partial(ours.appends, SLOW_1)),
        "PostgreSQL, 1, slow": _peer(partial(postgres.inserts, SLOW_1)),
        "ours, 64, slow": Side(partial(ours.appends, SLOW_64)),
        "PostgreSQL, 64, slow": _peer(partial(postgres.inserts, SLOW_64)),
        "Tessera, slow": _peer(tessera_store.slow_appends),
    },
    {
        "ours, batches": Side(partial(ours.appends, Appends(8, batch=100, commits=PAST_A_FLUSH))),
        "batch: the limit": _peer(ours.limit),
    },
    {
        "proofs": Side(partial(ours.proofs, MILLION, ours.PROOF_CLIENTS)),
        "an empty handler": _peer(ours.empty_handler),
    },
    {
        "a flood of blobs": Side(partial(floods.small_reads, None)),
        "a flood of lists": Side(partial(floods.small_reads, "/v1/runs?limit=1000")),
    },
    {"an agent's run": Side(steps.bytes_on_disk, once=True)},
]

LOG_ROWS = [
    Row("append-1", "Single appends, 1 client", "ours, 1", "Tessera, 1", at_least=6),
    Row("append-64", "Single appends, 64 clients", "ours, 64", "Tessera, 64", at_least=1.4),
    Row("append-64-p99", "Their p99", "ours, 64", "Tessera, 64", "p99_ms", at_most=1),
    Row("append-512", "Single appends, 512 clients", "ours, 512", "ours, 64, short", at_least=0.9),
    Row("tessera-512", "Single appends, 512 clients", "ours, 512", "Tessera, 512"),
    Row("postgres-1", "Single appends, 1 client", "ours, 1", "PostgreSQL, 1"),
    Row("postgres-64", "Single appends, 64 clients", "ours, 64", "PostgreSQL, 64", at_least=0.6),
    Row("batch", "Batches of 100, 8 clients", "ours, batches", "batch: the limit", at_least=0.65),
    Row("slow-1", "2 ms sync, 1 client", "ours, 1, slow", "PostgreSQL, 1, slow"),
    Row("slow-64", "2 ms sync, 64 clients", "ours, 64, slow", "PostgreSQL, 64, slow"),
    Row("slow-tessera", "2 ms sync, 64 clients", "ours, 64, slow", "Tessera, slow"),
    Row("blobs", "A blob of 1 KB each, 64 clients", "ours, 64, blobs", "ours, 64, short"),
    Row("proofs", "Inclusion proofs, 1 million entries", "proofs", "an empty handler"),
    _bound(
        "flood-blob",
        "The slowest small read while 64 clients fetch 8 MiB",
        "a flood of blobs",
        "worst_ms",
        100,
    ),
    _bound(
        "flood-runs", "The same while they list 1,000 runs", "a flood of lists", "worst_ms", 100
    ),
    Row("stored", "On disk for each commit of an agent's run", "an agent's run", metric="bytes"),
    Row("stored-commit", "Of that, the commit", "an agent's run", metric="segments_bytes"),
    Row("stored-blobs", "Of that, its blobs", "an agent's run", metric="blobs_bytes"),
]

SIZES = {"1M": MILLION, "10M": TEN_MILLION}
SHAPES = SIZES | {"1M runs": MILLION_RUNS}

# The audits come after the appends, and so check those too.
SCALE_GROUPS: Groups = [
    {f"start, {name}": Side(partial(ours.start_up, shape)) for name, shape in SIZES.items()},
    {f"proofs, {name}": Side(partial(ours.proofs, shape, 1)) for name, shape in SIZES.items()},
    {f"appends, {name}": Side(partial(ours.busy_daemon, shape)) for name, shape in SHAPES.items()},
    {f"audit, {n}": Side(partial(ours.audit, shape, []), once=True) for n, shape in SHAPES.items()},
    {"run --dir": Side(ours.morning_from_folder)},
]


def _steady(name: str, work: str, side: str, metric: str) -> Row:
    return Row(name, f"{work}, 10 million", f"{side}, 10M", f"{side}, 1M", metric, 1 / 1.5, 1.5)


def _memory(name: str, work: str, side: str, mib: int) -> Row:
    return Row(name, work, side, metric="peak_mib", at_most=mib)


SCALE_ROWS = [
    _steady("append", "Single appends, 64 clients", "appends", "rate"),
    _steady("proof", "An inclusion proof, 1 client", "proofs", "each_ms"),
    _steady("start", "Start-up", "start", "each_ms"),
    _memory("memory-1m", "The daemon's memory, 1 million commits", "appends, 1M", 128),
    _memory("memory-10m", "The daemon's memory, 10 million commits", "appends, 10M", 128),
    _memory("memory-runs", "The daemon's memory, 1 million runs", "appends, 1M runs", 128),
    _steady("audit", "Commits audited", "audit", "rate"),
    _memory("audit-memory", "The audit's memory, 10 million commits", "audit, 10M", 256),
    _memory("audit-runs", "The audit's memory, 1 million runs", "audit, 1M runs", 256),
    _memory("run-memory", "Memory to verify a run of 100,000", "run --dir", 256),
]

SUITES = {
    "bench": {
        "sandbox": _sandbox(),
        "check": Section(CHECK_GROUPS, CHECK_ROWS),
        "log": Section(LOG_GROUPS, LOG_ROWS),
    },
    "bench-scale": {"scale": Section(SCALE_GROUPS, SCALE_ROWS)},
}

# The rows that the project's README shows, by section.
HEADLINES = {
    "sandbox": ["compile", "grep", "python", "node", "processes", "step", "start", "disk"],
    "check": ["morning-time", "list", "page-verdict"],
    "log": ["append-1", "append-64"],
}
