"""Runs whose evidence takes several commits, each with the rows that a report must show."""

from support import client

from vectors.admission import Run
from vectors.common import MAX_INT, ORIGIN, digest, key

BASE = {"class": "network", "source": "sandbox", "step": 1}
NOTED, BLOCKED = BASE | {"outcome": "noted"}, BASE | {"outcome": "blocked"}
FULL = [{"target": f"t{n}", "count": 2} for n in range(20)]


def target(name, count=1, **more):
    return {"target": name, "count": count} | more


def later(body, *targets, first=0, **more):
    """`first` is the number of a commit in the case, which stands for its ID."""
    count = sum(item["count"] for item in targets) + more.get("unlisted", 0) or 1
    listed = {"target": targets[0]["target"], "targets": list(targets)} if targets else {}
    return body | {"continues": first, "count": count} | listed | more


def row(first, weight, fields=None):
    return {"first": first, "weight": weight, "fields": fields}


def case(name, bodies, rows, counted=None, reported_run=False, with_match=None):
    """`counted` is what a reader with no memory of rows gets, if that differs from the rows."""
    run, commits = Run(key("agent.example"), ORIGIN, "night"), []
    for number, body in enumerate(bodies):
        if isinstance(body.get("continues"), int):
            body = body | {"continues": commits[body["continues"]].id}
        commits.append(
            run.commit("evidence", body, {"match": b"x"} if number == with_match else {})
        )
    weights = [item["weight"] for item in rows]
    findings, warnings = counted or (weights.count("finding"), weights.count("warning"))
    return {
        "name": name,
        "entries": [client.b64(commit.entry) for commit in commits],
        "reported_run": reported_run,
        "rows": rows,
        "bodies": [client.b64(client.encode(r["fields"])) if r["fields"] else "" for r in rows],
        "counted": {"findings": findings, "warnings": warnings},
    }


def merged(name, bodies, fields, **options):
    weight = "finding" if fields["outcome"] in ("blocked", "killed") else "warning"
    return case(name, bodies, [row(0, weight, fields)], **options)


def honest():
    first = BLOCKED | target("a", errno="EPERM")
    yield merged("a repeat", [first, later(BLOCKED, target("a", 4, slot=0))], first | {"count": 5})
    yield merged(
        "a second target, and then the first again",
        [
            first,
            later(BLOCKED, target("b", 2, slot=1)),
            later(BLOCKED, target("a", slot=0, note="n")),
        ],
        first | {"count": 4, "targets": [target("a", 2, note="n"), target("b", 2)]},
    )
    yield merged(
        "two targets that are cut to the same text",
        [first, later(BLOCKED, target("a", slot=1)), later(BLOCKED, target("a", 2, slot=1))],
        first | {"count": 4, "targets": [target("a", errno="EPERM"), target("a", 3)]},
    )
    yield merged(
        "a warning becomes a finding",
        [
            NOTED | target("a", note="gone"),
            later(BLOCKED, target("b", slot=1), call="bind", escalates=True),
        ],
        BLOCKED | target("b", 2, call="bind", targets=[target("a", note="gone"), target("b")]),
    )
    yield merged(
        "a milder attempt leaves the outcome",
        [first, later(NOTED, target("b", slot=1))],
        first | {"count": 2, "targets": [target("a", errno="EPERM"), target("b")]},
    )
    for mild, grave in [("noted", "throttled"), ("blocked", "killed")]:
        bodies = [BASE | target("a", outcome=mild), later(BASE, target("a", slot=0), outcome=grave)]
        yield merged(f"{grave} is graver than {mild}", bodies, BASE | target("a", 2, outcome=grave))
    full = NOTED | target("t0", 41, targets=FULL, unlisted=1)
    yield merged(
        "further targets", [full, later(NOTED, unlisted=6)], full | {"count": 47, "unlisted": 7}
    )
    yield merged(
        "a graver target displaces one",
        [full, later(BLOCKED, target("x", slot=19, displaces=True), escalates=True)],
        BLOCKED | target("x", 42, targets=[*FULL[:19], target("x")], unlisted=3),
    )
    other = NOTED | target("a", step=2)
    yield case(
        "two rows grow in turn",
        [
            first,
            other,
            later(BLOCKED, target("a", slot=0)),
            later(other, target("a", 2, slot=0), first=1),
        ],
        [row(0, "finding", first | {"count": 2}), row(1, "warning", other | {"count": 3})],
    )


def careless():
    first, both = BLOCKED | target("a"), {"count": 2, "targets": [target("a"), target("b")]}
    for name, body in {
        "a slot that holds another target": later(BLOCKED, target("b", slot=0)),
        "displacing while there is room": later(BLOCKED, target("b", slot=0, displaces=True)),
        "a slot far past the last": later(BLOCKED, target("b", slot=MAX_INT)),
        "a negative slot": later(BLOCKED, target("b", slot=-1)),
        "no slot": later(BLOCKED, target("b")),
        "a target at the top alone": later(BLOCKED, target="b"),
    }.items():
        yield merged(name, [first, body], first | both)
    yield merged("a repeat at the top alone", [first, later(first, count=3)], first | {"count": 4})
    yield merged(
        "no escalates",
        [NOTED | target("a"), later(BLOCKED, target("a", slot=0))],
        first | {"count": 2},
        counted=(1, 1),
    )
    bodies = [first, later(BLOCKED, target("a", slot=0), escalates=True)]
    yield merged("a false escalates", bodies, first | {"count": 2}, counted=(2, 0))
    most = first | {"count": MAX_INT}
    yield merged("counts that overflow", [most, later(BLOCKED, target("a", MAX_INT, slot=0))], most)
    full = BLOCKED | target("t0", 40, targets=FULL)
    bodies = [full, later(BLOCKED, target("x", 3, slot=20))]
    yield merged("a twenty-first slot", bodies, full | {"count": 43, "unlisted": 3})
    yield merged(
        "targets that are no maps",
        [first | {"targets": [None]}, later(BLOCKED, target="b", targets=7)],
        first | {"count": 2, "targets": [{"count": 1}, target("b")]},
    )


def apart():
    first, second = NOTED | target("a"), later(BLOCKED, target("b", slot=1))
    rows = [row(0, "warning"), row(1, "finding")]
    for name, change in {
        "an unknown commit": {"continues": digest(0)},
        "an ID that is too short": {"continues": b"x"},
        "an ID as text": {"continues": "x" * 32},
        "a null ID": {"continues": None},
        "another class": {"class": "filesystem"},
        "another source": {"source": "heuristic"},
        "another step": {"step": 2},
        "a malformed continuation": {"outcome": "noted", "count": 0},
    }.items():
        yield case(name, [first, second | change], rows)
    yield case("a reported run", [first, second], rows, reported_run=True)
    yield case(
        "reported evidence", [body | {"source": "reported"} for body in (first, second)], rows
    )
    for number in (0, 1):
        yield case(f"commit {number} quotes a match", [first, second], rows, with_match=number)
    two = [row(0, "finding"), row(1, "finding")]
    yield case("a malformed first commit", [first | {"count": 0}, second], two, counted=(1, 0))
    orphan = second | {"continues": digest(0)}
    yield case("two that name one unknown commit", [orphan, orphan], two, counted=(1, 0))
    yield case("one that names a row that is no first", [orphan, second], two, counted=(1, 0))
    yield case(
        "one that names a continuation",
        [first, later(NOTED, target("a", slot=0)), second | {"continues": 1}],
        [row(0, "warning", first | {"count": 2}), row(2, "finding")],
    )


def cases():
    yield from honest()
    yield from careless()
    yield from apart()
