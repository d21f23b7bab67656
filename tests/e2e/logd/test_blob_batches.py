"""GET /v1/blobs, as the daemon serves it and as the verifier uses it."""

import os

import pytest
from support import client, logs
from support.auditor import auditor_fixture  # noqa: F401
from support.dishonest_log import History, flipped

each_command = pytest.mark.parametrize("command", [["run", "night"], ["audit"]], ids=" ".join)


def batch(log, hashes):
    return log.client.get("/v1/blobs?hashes=" + ",".join(h.hex() for h in hashes)).ok()


def sequence(*items):
    return b"".join(map(client.encode, items))


def test_a_batch_holds_null_for_what_is_erased_or_unknown_and_from_damage_on(log):
    run = log.run("night")
    commits = [run.commit("note", blobs={"text": os.urandom(64)}) for _ in range(3)]
    log.client.append(*commits)
    damaged, erased, whole = (commit.blob_hashes["text"] for commit in commits)
    logs.order(log, "erase", erased.hex(), "--reason", "asked for").ok()
    logs.flip(log.dir / "blobs/0000000000.pack", 30)
    reply = batch(log, [whole, erased, commits[0].id, whole, damaged, whole])
    blob = commits[2].blobs["text"]
    assert reply.body == sequence(blob, None, None, blob, None, None)
    assert reply.headers["Cache-Control"] == "no-store"


def test_a_batch_takes_no_blob_once_it_has_a_mebibyte(log):
    commit = log.run("night").commit("note", blobs={"text": bytes(600_000)})
    log.client.append(commit)
    blob = commit.blobs["text"]
    assert batch(log, [commit.blob_hashes["text"]] * 100).body == sequence(blob, blob, *[None] * 98)


def long_night(sizes):
    history = History()
    run = history.run("night")
    return history.add(*[run.commit("note", blobs={"text": bytes(n)}) for n in sizes], run.seal())


def blobs_in_each_request(server):
    return [path.count(",") + 1 for path in server.requests if path.startswith("/v1/blobs")]


@each_command
def test_the_verifier_asks_for_as_many_as_a_reply_holds(auditor, command):
    server = auditor.serve(long_night([10] * 150 + [600_000, 600_000, 2_000_000, 10, 10]))
    auditor.json(*command, "--log", server.url)
    assert blobs_in_each_request(server) == [100, 51, 1, 1, 2]


def test_a_run_fetches_no_blob_of_another(auditor):
    history = History()
    runs = [history.run("night"), history.run("other")]
    history.add(*[run.commit("note", blobs={"text": b"x"}) for _ in range(20) for run in runs])
    server = auditor.serve(history.add(runs[0].seal()))
    auditor.json("run", "night", "--log", server.url)
    assert blobs_in_each_request(server) == [20]


@each_command
@pytest.mark.parametrize(
    "lie",
    [lambda _: 404, lambda _: 500, lambda body: body[:-1], lambda body: body + b"\xf6"],
    ids=["no such route", "an error", "cut short", "one too many"],
)
def test_after_a_failed_batch_blobs_come_one_by_one(auditor, command, lie):
    server = auditor.serve(long_night([10] * 110))
    server.lies["/v1/blobs"] = lie
    auditor.json(*command, "--log", server.url)
    assert blobs_in_each_request(server) == [100] + [1] * 110


@each_command
def test_null_proves_nothing_and_a_changed_blob_fails(auditor, command):
    server = auditor.serve(long_night([10] * 10))
    server.lies["/v1/blobs"] = lambda _: sequence(*[None] * 10)
    auditor.json(*command, "--log", server.url)
    assert blobs_in_each_request(server) == [10] + [1] * 10
    server.lies["/v1/blobs"] = lambda body: flipped(body, -1)
    assert "does not have its hash" in auditor.failure(*command, "--log", server.url)
