from support.client import b64

from vectors.admission import Run
from vectors.common import MAX_INT, ORIGIN, key

CLASSES = (
    "filesystem network resource privilege persistence user timeout tool-drift injection secret"
)
WARNING = {"class": "resource", "source": "sandbox", "outcome": "noted"}


def case(name, kind, body, weight, malformed=False, reported_run=False):
    commit = Run(key("agent.example"), ORIGIN, "night").draft(kind, body)
    inputs = {"entry": b64(commit.entry), "reported_run": reported_run}
    return {"name": name} | inputs | {"weight": weight, "malformed": malformed}


def shown(fields):
    return {"evidence": {"target": "", "step": 0, "count": 1} | fields}


def without(name):
    return {field: value for field, value in WARNING.items() if field != name}


def wrapped(body):
    return {"kind": "evidence", "body": body}


def well_formed():
    for name, change, weight in [
        ("blocked", {"outcome": "blocked"}, "finding"),
        ("killed", {"outcome": "killed"}, "finding"),
        ("throttled", {"outcome": "throttled"}, "warning"),
        *((f"the class {name}", {"class": name}, "warning") for name in CLASSES.split()),
        *(
            (f"the source {name}", {"source": name}, "warning")
            for name in ("heuristic", "reported")
        ),
        ("every field", {"target": "/etc/\u591c", "step": 4, "count": MAX_INT}, "warning"),
        ("a target over 128 bytes", {"target": "a" * 129}, "warning"),
    ]:
        yield case(name, "evidence", WARNING | change, weight) | shown(WARNING | change)
    yield case("an unknown field", "evidence", WARNING | {"new": []}, "warning") | shown(WARNING)


def malformed():
    yield "an empty body", {}
    for name in WARNING:
        yield f"no {name}", without(name)
        for title, value in {
            "unknown": "other",
            "in upper case": WARNING[name].upper(),
            "followed by U+0000": WARNING[name] + "\0",
            "bytes": WARNING[name].encode(),
            "in an array": [WARNING[name]],
            "a name that JavaScript objects have": "constructor",
        }.items():
            yield f"the {name} is {title}", WARNING | {name: value}
    for value in (None, 1, b"a"):
        yield f"the target {value!r}", WARNING | {"target": value}
    for name in ("step", "count"):
        for value in (0, -1, "1", True, None):
            yield f"the {name} {value!r}", WARNING | {name: value}
    yield "the fields under __proto__", {"__proto__": WARNING}


def reported():
    as_reported = shown(WARNING | {"source": "reported"})
    for title, body in {
        "claims the sandbox": WARNING,
        "has no source": without("source"),
        "has an unknown source": WARNING | {"source": 7},
    }.items():
        yield case(f"a reported line {title}", "reported", wrapped(body), "warning") | as_reported
        name = f"evidence in a reported run {title}"
        yield case(name, "evidence", body, "warning", reported_run=True) | as_reported
    blocked = WARNING | {"outcome": "blocked"}
    finding = case("a reported finding", "reported", wrapped(blocked), "finding")
    yield finding | shown(blocked | {"source": "reported"})
    yield case("a reported line with no body", "reported", {"kind": "evidence"}, "finding", True)
    yield case("a reported line with text as body", "reported", wrapped("noted"), "finding", True)
    yield case("a reported step", "reported", {"kind": "step", "body": blocked}, "none")
    yield case("a reported line with no kind", "reported", {"body": blocked}, "none")
    twice = {"kind": "reported", "body": wrapped(blocked)}
    yield case("a line that is reported twice over", "reported", twice, "none")
    yield case("a step with the fields of evidence", "step", blocked, "none")
    yield case("a step with the fields of a reported line", "step", wrapped(blocked), "none")
    yield case("a kind that begins with evidence", "evidence.x", blocked, "none")


def cases():
    yield from well_formed()
    yield from (case(name, "evidence", body, "finding", True) for name, body in malformed())
    yield from reported()
