"""Bundles: exporting them, and damaging them in every way."""

import io
import re
import shlex
from pathlib import Path

import cbor2
import pytest
from support import client
from support.auditor import SOURCES, auditor_fixture  # noqa: F401
from support.dishonest_log import History, bundle, bundle_items, flipped

FIXTURES = Path(__file__).parents[1] / "fixtures" / "verify"


@pytest.fixture
def history(auditor):
    history = History()
    auditor.trusting(history.policy)
    return history.add(*history.night())


def items_of(data):
    stream = io.BytesIO(data)
    return [cbor2.load(stream) for _ in iter(lambda: stream.tell() < len(data), False)]


@pytest.mark.parametrize("kind", SOURCES)
def test_export_writes_the_specified_bytes(auditor, history, home, kind):
    text = auditor.text("export", "latest", "--out", "it's.bundle", *auditor.source(kind, history))
    path = home.work / "it's.bundle"
    assert path.read_bytes() == bundle(bundle_items(history))
    assert path.stat().st_mode & 0o077 == 0
    assert "prompts" in text and "source code" in text
    command = shlex.split(re.search(r"^  nightlog-verify (.*)", text, re.MULTILINE)[1])
    assert "all tidy" in home.run("verify", *command).ok().stdout


def test_no_blobs_shares_the_facts_alone(auditor, history, home):
    auditor.json("export", "night", "--out", "b", "--no-blobs", *auditor.source("dir", history))
    assert b"tidy" not in (home.work / "b").read_bytes()
    report = auditor.json("run", "night", "--bundle", "b", status=3)
    assert (report["missing"], report["status"], report["steps"]) == (5, "done", 2)


def test_a_bundle_is_no_log_to_audit(auditor, history):
    assert "one run" in auditor.json("audit", *auditor.source("bundle", history), status=2)["error"]


def test_a_failed_export_leaves_the_old_file_and_nothing_else(auditor, history, home):
    history.blobs = dict.fromkeys(history.blobs, bytes(20))
    source = auditor.source("log", history)
    out = auditor.file("an older bundle")
    before = sorted(home.work.iterdir())
    auditor.failure("export", "night", "--out", out, *source)
    assert (out.read_text(), sorted(home.work.iterdir())) == ("an older bundle", before)


def test_an_open_run_is_exported_as_incomplete(auditor, history):
    source = auditor.source("dir", history.add(*history.night("open")[:2]))
    auditor.json("export", "open", "--out", "b", *source, status=3)
    assert auditor.json("run", "open", "--bundle", "b", status=3)["commits"] == 2


def test_since_travels_in_the_bundle(auditor, history):
    since = auditor.file(history.checkpoint())
    fork = History(key=history.key)
    forked = auditor.file(fork.add(*fork.night()).checkpoint())
    source = auditor.source("dir", history.add(*history.night("later")))
    auditor.json("export", "night", "--out", "plain", *source)
    auditor.json("export", "night", "--out", "linked", *source, "--since", since)
    auditor.json("run", "night", "--bundle", "linked", "--since", since)
    assert "--since" in auditor.failure("run", "night", "--bundle", "linked", "--since", forked)
    text = auditor.text("run", "night", "--bundle", "plain", "--since", since, status=2)
    assert "no consistency proof for size 7" in text


def test_the_largest_blobs_stream_through_a_pipe(auditor, history, home):
    run, size = history.run("big"), 8 * 1024 * 1024
    commits = [run.commit("result", blobs={"stdout": bytes([65 + n]) * size}) for n in range(3)]
    history.add(*commits, run.seal())
    auditor.json("export", "big", "--out", "b", *auditor.source("dir", history))
    data = (home.work / "b").read_bytes()
    assert auditor.json("run", "big", "--bundle", "-", stdin=data)["commits"] == 4


def test_a_bundle_out_of_shape_fails(auditor, history):
    items = bundle_items(history)
    seal = len(items) - 3
    cases = [(items[:n], "") for n in range(len(items))] + [
        ([*items, "end"], "follow"),
        ([*items[:4], "end"], "no commit of the run"),
        ([*items[:seal], "end"], "last commit comes with no proof"),
        ([*items[:-1], b"smuggled", "end"], "expected a commit"),
        ([*items[:-2], "end"], "expected a blob"),
        ([*items[:4], items[4][:1], *items[5:]], "no proof"),
        ([*items[:3], *items[4:-1], items[3], "end"], "not granted"),
        ([items[0], items[1], *items[1:]], "expected a commit"),
    ]
    for damaged, cause in cases:
        assert cause in auditor.failure("run", "night", "--bundle", auditor.file(bundle(damaged)))
    huge = bundle(items[:2]) + bytes.fromhex("9a08000000")
    assert "offset" in auditor.failure("run", "night", "--bundle", auditor.file(huge))


def test_commits_that_cannot_all_be_in_the_log_fail(auditor):
    history = History()
    night = history.night()
    items = bundle_items(history.add(night[0], night[4]))
    items[-3:-3] = [[night[1].entry], None, [night[2].entry], None, None, [night[3].entry]]
    auditor.trusting(history.policy)
    assert "cannot all lie" in auditor.failure(
        "run", "night", "--bundle", auditor.file(bundle(items))
    )


@pytest.mark.parametrize(
    ("stride", "bits"), [(23, [1]), pytest.param(1, [1, 0x20, 0x80, 0xFF], marks=pytest.mark.long)]
)
def test_no_flipped_byte_verifies(auditor, home, stride, bits):
    history = History()
    history.witnesses = [client.Key("a"), client.Key("b")]
    lines = "".join(f"witness {key.name} {key.witness_vkey}\n" for key in history.witnesses)
    auditor.trusting(f"log {history.key.vkey}\n{lines}group g any a b\nquorum g\n")
    run = history.run("night")
    history.add(run.commit("task", blobs={"task": b"t"}), run.commit("step"), run.seal())
    data = bundle(bundle_items(history))
    auditor.json("run", "night", "--bundle", auditor.file(data))
    version_at = len(bundle([["nightlog-bundle", 1]])) - 1
    for at in range(0, len(data), stride):
        for bit in bits:
            (home.work / "b").write_bytes(flipped(data, at, bit))
            result = home.run("verify", "run", "night", "--bundle", "b", *auditor.trust)
            assert result.status == 1 or (at, result.status) == (version_at, 2), (at, bit, result)


def test_stored_files_of_version_1_still_verify(auditor):
    auditor.trust = ["--policy", FIXTURES / "policy"]
    flags = ["--bundle", FIXTURES / "v1.bundle", "--since", FIXTURES / "v1.monitor-state"]
    report = auditor.json("run", "night", *flags)
    assert (report["commits"], report["erased"], report["answer"]) == (5, 1, "all tidy")


def test_a_newer_bundle_is_refused_as_such(auditor):
    auditor.trust = ["--policy", FIXTURES / "policy"]
    items = items_of((FIXTURES / "v1.bundle").read_bytes())
    newer = auditor.file(bundle([["nightlog-bundle", 2, "more"], *items[1:]]))
    assert "version 2 is newer" in auditor.text("run", "night", "--bundle", newer, status=2)
