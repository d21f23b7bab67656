"""Rows that take several commits, and what the report says of steps: unfinished, fed input that is
not recorded, or leaving processes behind."""

import json

import pytest
from support import checks, client
from support.auditor import SOURCES, auditor_fixture  # noqa: F401
from support.dishonest_log import History

NOTED = {"class": "network", "source": "sandbox", "outcome": "noted", "step": 1}
BLOCKED = NOTED | {"outcome": "blocked"}


def continuing(first, body, target, slot, count=1, **more):
    listed = [{"target": target, "slot": slot, "count": count}]
    return (
        body | {"continues": first.id, "target": target, "count": count, "targets": listed} | more
    )


def growing_night(run):
    """One finding that began as a warning and takes three commits, and one warning."""
    commits = [run.commit("step", {"step": 1})]
    commits.append(first := run.commit("evidence", NOTED | {"target": "a:1"}, time=1000))
    return [
        *commits,
        run.commit("evidence", NOTED | {"class": "resource", "target": "cpu"}),
        run.commit("evidence", continuing(first, BLOCKED, "b:2", 1, escalates=True)),
        run.commit("result", {"step": 1, "exit": 0}),
        run.commit("evidence", continuing(first, BLOCKED, "b:2", 1, 7)),
        run.seal(),
    ]


def counts(item):
    return item["findings"], item["warnings"]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_row_of_several_commits_is_one_row(auditor, kind):
    history = History()
    commits = growing_night(history.run("night"))
    source = auditor.source(kind, history.add(*commits))
    report = auditor.json("run", "night", *source, "--fail-on-findings", "--steps", status=4)
    targets = [{"target": "a:1", "count": 1}, {"target": "b:2", "count": 8}]
    first = {"time": 1000, "commit": client.hash_text(commits[1].id), "malformed": False}
    assert report["findings"] == [
        BLOCKED | first | {"target": "b:2", "count": 9, "targets": targets}
    ]
    assert [warning["target"] for warning in report["warnings"]] == ["cpu"]
    assert len(report["timeline"]) == len(commits)
    text = auditor.text("run", "night", *source, "--steps")
    assert "1 finding, 1 warning\n" in text and text.count("(continued)") == 2
    assert f"blocked by sandbox  a:1, b:2 \u00d78  sha256:{commits[1].id.hex()[:12]}" in text
    if kind != "bundle":
        assert counts(auditor.json("audit", *source)["runs"][0]) == (1, 1)


def test_a_false_continuation_hides_no_finding(auditor):
    history = History()
    day, night = history.run("day"), history.run("night")
    theirs = day.commit("evidence", BLOCKED | {"target": "theirs"})
    ours = night.commit("evidence", BLOCKED | {"target": "ours"})
    history.add(
        theirs,
        ours,
        night.commit("evidence", continuing(theirs, BLOCKED, "another run", 0)),
        night.commit("evidence", continuing(ours, BLOCKED | {"step": 2}, "another step", 0)),
        night.seal(),
    )
    source = auditor.source("dir", history)
    findings = auditor.json("run", "night", *source)["findings"]
    assert [finding["target"] for finding in findings] == ["ours", "another run", "another step"]
    assert [counts(run) for run in auditor.json("audit", *source)["runs"]] == [(1, 0), (3, 0)]


def test_the_log_counts_rows_and_never_none_for_a_finding(log):
    liar = log.run("liar")
    log.client.append(*growing_night(log.run("night")))
    log.client.append(liar.commit("evidence", BLOCKED | {"continues": bytes(32)}))
    listed = [json.loads(log.client.get(f"/v1/runs/{run}").ok().body) for run in ("night", "liar")]
    assert [counts(run) for run in listed] == [(1, 1), (1, 0)]


@pytest.mark.long
def test_rows_are_joined_across_more_than_memory_holds(auditor):
    history, count = History(), 20000
    run = history.run("night")
    firsts = [run.commit("evidence", NOTED | {"target": str(n)}) for n in range(count)]
    later = [continuing(first, BLOCKED, str(n), 0) for n, first in enumerate(firsts)]
    history.add(*firsts, *(run.commit("evidence", body) for body in later), run.seal())
    source = auditor.source("dir", history)
    findings = auditor.json("run", "night", *source)["findings"]
    assert [(f["target"], f["count"]) for f in findings] == [(str(n), 2) for n in range(count)]
    assert counts(auditor.json("audit", *source)["runs"][0]) == (count, 0)


def step(number, **more):
    return "step", {"step": number} | more


def result(number, **more):
    return "result", {"step": number} | more


@pytest.mark.parametrize(
    "commits, seal, unfinished, status",
    [
        ([step(1), result(1), step(2)], "interrupted", [2], 4),
        ([step(1), result(1)], "interrupted", [], 0),
        ([step(1), result(1, refused=True)], "done", [], 0),
        ([step(1), step(2), step(3), result(2), step(4), result(4)], "done", [1, 3], 4),
        ([result(1), step(1), step(1)], "done", [1], 4),
        ([step(1)], None, [1], 3),
        (
            [("task", {"reported": True}), ("reported", {"kind": "step", "body": {"step": 1}})],
            "done",
            [],
            0,
        ),
        ([("step", {}), step("1"), step(0)], "done", [], 0),
    ],
    ids=[
        "killed",
        "between",
        "refused",
        "overlapping",
        "disordered",
        "open",
        "reported",
        "no number",
    ],
)
def test_a_step_with_no_result_is_unfinished(auditor, commits, seal, unfinished, status):
    history = History()
    run = history.run("night")
    history.add(*(run.commit(*commit) for commit in commits), *([run.seal(seal)] if seal else []))
    source = auditor.source("dir", history)
    report = auditor.json("run", "night", *source, "--fail-on-findings", status=status)
    assert (report["unfinished_steps"], report["findings"]) == (unfinished, [])
    text = auditor.text("run", "night", *source, status=0 if seal else 3)
    assert ("evidence may be cut short" in text) == bool(unfinished)


def test_input_that_is_not_recorded_and_the_profile_are_reported(auditor):
    history = History()
    run = history.run("night")
    sandbox = {"backend": "bwrap", "level": "full", "profile": "dev"}
    commits = [("task", {"sandbox": sandbox}), step(1), result(1), step(2, stdin=True), result(2)]
    source = auditor.source("dir", history.add(*(run.commit(*c) for c in commits), run.seal()))
    report = auditor.json("run", "night", *source, "--fail-on-findings")
    assert (report["unrecorded_input"], report["sandbox"], report["leftovers"]) == (
        [2],
        sandbox,
        [],
    )
    text = auditor.text("run", "night", *source, "--steps")
    assert "Step 2 had input that is not recorded.\n" in text and "level full, profile dev" in text
    assert "step 2  [step]  (input not recorded)" in text and text.count("(input not") == 1


def test_killed_background_processes_are_listed(auditor):
    history = History()
    run = history.run("night")
    server = {"program": "/usr/bin/node", "command": "node app.js"}
    evil = {"program": "x\x1b[2J", "command": "y\nverified  run z"}
    blobs = [json.dumps([server, evil]), "[secret", "{}", json.dumps([7, {"command": ["a"]}]), "[]"]
    commits = [
        run.commit("background", {"step": n, "killed": 2}, {"processes": blob.encode()})
        for n, blob in enumerate(blobs, 1)
    ]
    history.add(*commits, run.commit("background", {"step": 6}), run.seal())
    history.add(history.admin.erase([commits[4].blob_hashes["processes"]], "private"))
    source = auditor.source("dir", history)
    report = auditor.json("run", "night", *source, "--fail-on-findings")
    unknown = [{"step": n, "program": None, "command": None} for n in (2, 3, 4, 4, 5)]
    assert report["leftovers"] == [server | {"step": 1}, evil | {"step": 1}, *unknown]
    assert (report["leftover_count"], report["warnings"]) == (10, [])
    text = auditor.text("run", "night", *source, "--steps")
    assert "Background processes killed (10)\n  | step 1  /usr/bin/node  node app.js\n" in text
    assert "  | step 5  (program unknown)\n  3 not listed here\n" in text
    assert "step 1  [background]  killed 2  node app.js; y\\nverified" in text
    assert text.replace("\n", "").isprintable() and "\nverified  run z" not in text


@pytest.mark.parametrize("commits, word", checks.CASES.values(), ids=checks.CASES)
def test_only_the_outcome_of_the_last_step_is_the_checks(auditor, commits, word):
    history = History()
    run = history.run("night")
    source = auditor.source("dir", history.add(*(run.commit(*c) for c in commits), run.seal()))
    status = 0 if word == "passed" else 4
    check = auditor.json("run", "night", *source, "--require-check", status=status)["check"]
    assert (check and (check["command"], check["passed"])) == (word and ("make test", not status))
    first = auditor.text("run", "night", *source).splitlines()[0]
    assert f"check {word}" in first if word else "check" not in first
