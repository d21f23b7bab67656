"""Appending to the real daemon, with a client that knows only spec/formats.md."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import client, programs
from support.client import append_body
from vectors import admission
from vectors import commits as commit_vectors

MIB = 1024 * 1024
STATUS_OF = {
    "malformed": 400,
    "newer": 400,
    "invalid": 403,
    "denied": 403,
    "conflict": 409,
    "too-big": 413,
}
RUN_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def shared_log():
    """For tests that keep to runs of their own."""
    with programs.scratch_log() as log:
        yield log.start()


@pytest.fixture
def api(shared_log):
    return shared_log.client


@pytest.fixture
def run(shared_log):
    return shared_log.run(f"run-{next(RUN_NUMBERS)}")


def refused(api, body, status, cause="", name=""):
    """Requires a problem document and an unchanged log, and returns the document."""
    before = api.checkpoint()
    reply = api.post(body)
    assert reply.status == status, (name, reply.text)
    assert reply.headers.get_content_type() == "application/problem+json"
    problem = reply.json()
    assert problem["detail"] and cause in problem["detail"], (name, problem)
    assert api.checkpoint() == before, name
    return problem


def get_blob(api, blob):
    return api.get(f"/v1/blobs/{client.blob_hash(blob).hex()}")


def get_proof(api, query):
    return [client.unb64(text) for text in api.get(f"/v1/proof/{query}").ok().json()["hashes"]]


def test_a_new_log_holds_its_genesis_and_its_grant(log):
    genesis, grant = log.client.commits()
    assert (genesis.kind, genesis.body) == ("genesis", {"root": log.root_key.vkey})
    assert (grant.kind, grant.body) == ("grant", {"key": log.writer.vkey})
    assert grant.parents == [genesis.id]
    assert {genesis.signer, grant.signer} == {log.root_key.vkey}


def test_what_is_appended_is_served_and_proved(api, run):
    start = api.checkpoint().size
    batch = [
        run.commit("task", blobs={"task": b"check the build", "empty": b""}),
        run.commit("step", {"step": 1, "text": "a\0\u591c"}, blobs={"command": bytes(range(256))}),
        run.seal(),
    ]
    receipt = api.append(*batch)
    assert (receipt.index, receipt.checkpoint.size) == (start + 2, start + 3)
    assert api.checkpoint() == receipt.checkpoint
    for index, commit in enumerate(batch, start):
        assert api.get(f"/v1/entries/{index}").ok().body == commit.entry
        for name in (index, commit.id.hex()):
            text = api.get(f"/v1/receipts/{name}").ok().text
            assert client.check_receipt(text, commit.id, api.log_vkey).index == index
        for blob in commit.blobs.values():
            assert get_blob(api, blob).ok().body == blob


def test_proofs_for_earlier_sizes_match_a_naive_tree(log):
    api, run = log.client, log.run("night")
    batches = [[run.commit("step") for _ in range(count)] for count in (1, 2, 3, 247, 1, 1, 43)]
    checkpoints = [api.append(*batch).checkpoint for batch in batches]
    leaves = [client.leaf_hash(entry) for entry in api.entries()]
    assert [checkpoint.size for checkpoint in checkpoints] == [3, 5, 8, 255, 256, 257, 300]
    for new in checkpoints:
        tree = leaves[: new.size]
        assert new.root == client.tree_root(tree)
        for old in (old for old in checkpoints if old.size <= new.size):
            proof = get_proof(api, f"consistency?old={old.size}&new={new.size}")
            client.check_consistency(old.size, old.root, new.size, new.root, proof)
    for size in (1, 2, 7, 100, 256, 257, 299):
        for index in {0, size // 2, size - 1}:
            proof = get_proof(api, f"inclusion?index={index}&size={size}")
            assert proof == client.inclusion_proof(leaves[:size], index)
    for query in ("inclusion?index=0&size=301", "consistency?old=1&new=301"):
        assert api.get(f"/v1/proof/{query}").status == 404


@pytest.mark.parametrize("scenario", admission.SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_admission(log, scenario):
    admin = log.client.resume(admission.Admin(log.root_key, log.origin))
    expected = log.client.entries()
    for name, commit, result in scenario(admin, log.writer):
        if result == "ok":
            assert log.client.append(commit).index == len(expected), name
            expected.append(commit.entry)
        else:
            refused(log.client, append_body([commit]), STATUS_OF[result], name=name)
    assert log.client.entries() == expected


def test_every_refused_commit_of_the_vectors_is_refused(make_log):
    signer = commit_vectors.WRITER
    log = make_log(origin=commit_vectors.ORIGIN, init_flags=["--grant", signer.vkey]).start()
    for case in commit_vectors.cases():
        if case["result"] != "ok":
            cause = "version 2" if case["result"] == "newer" else ""
            entry = client.unb64(case["entry"])
            refused(log.client, entry, STATUS_OF[case["result"]], cause, case["name"])
    log.client.append(client.Commit.decode(commit_vectors.of_size(65535)))


def test_a_refusal_names_its_cause(api, run):
    stranger = client.Key("stranger")
    first = run.draft("task", blobs={"task": b"text"})
    unknown = client.sha256(b"unknown")
    for body, status, cause in [
        (b"", 400, "commit"),
        (b'{"kind": "task"}', 400, "commit"),
        (replace(run, key=stranger).draft("task").entry, 403, stranger.vkey),
        (replace(run, origin="elsewhere").draft("task").entry, 403, "elsewhere"),
        (run.draft("task").entry[:-64] + first.entry[-64:], 403, "signature"),
        (run.draft("task", also=[unknown]).entry, 400, unknown.hex()),
        (run.draft("Task").entry, 400, "kind"),
        (first.entry, 400, first.blob_hashes["task"].hex()),
    ]:
        refused(api, body, status, cause)
    api.append(first)


def test_a_conflict_gives_the_head(api, run):
    def head_after(commit):
        return refused(api, commit.entry, 409, run.name)["head"]

    assert head_after(run.draft("step", seq=1, parents=[bytes(32)])) is None
    rival, first = run.draft("plan"), run.commit("task")
    api.append(first)
    assert head_after(rival) == {"seq": 0, "id": client.hash_text(first.id), "sealed": False}
    seal = run.seal()
    api.append(seal)
    assert head_after(run.draft("step")) == {
        "seq": 1,
        "id": client.hash_text(seal.id),
        "sealed": True,
    }


def test_blobs_come_once_in_any_order_and_with_no_others(api, run):
    salt = client.make_blob(b"")
    first = run.commit("task", blobs={"a": b"same", "b": b"other"}, salt=salt)
    second = run.commit("step", blobs={"again": b"same"}, salt=salt)
    same, other = first.blobs.values()
    for blobs, cause in [
        ([same], client.blob_hash(other).hex()),
        ([same, other, same], "twice"),
        ([same, other, client.make_blob(b"surplus")], "no commit"),
        ([same, other[:-1] + b"!"], "blob"),
    ]:
        refused(api, append_body([first, second], blobs), 400, cause)
    refused(api, append_body([first]) + second.entry, 400, "blob")
    assert [get_blob(api, blob).status for blob in (same, other)] == [404, 404]
    api.post(append_body([first, second], [other, same])).ok()
    assert [get_blob(api, blob).body for blob in (same, other)] == [same, other]


def test_a_blob_needs_its_salt_and_its_stated_length(api, run):
    for blob, length in [(client.make_blob(b"text"), 5), (b"short", 5), (b"", 0)]:
        header = client.encode(client.protected_header(run.key, run.origin, run.name))
        payload = run.draft("task").payload | {"blobs": {"a": [client.blob_hash(blob), length]}}
        entry = client.sign_entry(run.key, header, client.encode(payload))
        refused(api, entry + client.encode(blob), 400, "length")


def test_a_request_fails_as_a_whole(api, run):
    first = run.commit("task", blobs={"task": b"text"})
    step, closing = run.draft("step"), replace(run)
    forged = replace(step, entry=step.entry[:-64] + first.entry[-64:])
    for rest, status in [
        ([forged], 403),
        ([replace(run, key=client.Key("stranger")).draft("step")], 403),
        ([run.draft("step", also=[bytes(32)])], 400),
        ([run.draft("step", seq=2)], 400),
        ([replace(run, name="other").draft("step")], 400),
        ([closing.seal(), closing.commit("step")], 409),
    ]:
        refused(api, append_body([first, *rest]), status)
    assert get_blob(api, first.blobs["task"]).status == 404
    assert api.get(f"/v1/runs/{run.name}").status == 404
    run.advance(step)
    api.append(first, step, run.draft("retry", also=[first.id]))


def test_a_run_keeps_its_owner_within_a_request_and_across_a_restart(log):
    second, run = client.Key("second"), log.run("night")
    log.client.append(log.admin().grant(second.vkey))
    first = run.commit("task")
    intruder = replace(run, key=second).draft("step")
    refused(log.client, append_body([first, intruder]), 403, "another key")
    log.client.append(first)
    refused(log.client, append_body([first, intruder]), 403, "another key")
    refused(log.restart().client, intruder.entry, 403, "another key")


def test_a_strangers_admin_request_is_refused_before_any_signature_is_checked(log):
    stranger = client.Admin(client.Key("stranger"), log.origin)
    reply = log.client.post(stranger.grant(log.writer.vkey).entry[:-64] + bytes(64))
    assert reply.status == 403
    assert "not signed by the root key" in reply.json()["detail"]


def test_a_failed_admin_request_grants_and_erases_nothing(log):
    api, second = log.client, client.Key("second")
    kept = log.run("kept").commit("task", blobs={"task": b"text"})
    api.append(kept)
    admin = log.admin()
    batch = [
        admin.grant(second.vkey),
        admin.revoke(log.writer.vkey),
        admin.erase(kept.blob_hashes.values(), "asked"),
        admin.hand_over(client.Key("heir")),
    ]
    refused(api, append_body([*batch, admin.draft("task")]), 400)
    refused(api, log.run("new", second).draft("task").entry, 403, "not granted")
    api.append(log.run("still").commit("task"))
    get_blob(api, kept.blobs["task"]).ok()
    api.append(*batch)
    api.append(log.run("new", second).commit("task"))
    api.append(*batch)  # A former root key may still resend.


def test_resending_always_succeeds_and_adds_nothing(log):
    api, run = log.client, log.run("night")
    batch = [run.commit("task", blobs={"task": b"text"}), run.commit("step"), run.seal()]
    api.append(*batch[:2])
    assert api.append(*batch).index == 4
    revocation = log.admin().revoke(log.writer.vkey)
    api.append(revocation)
    before = api.entries()
    assert len(before) == 6
    for _ in range(2):
        assert log.client.append(*batch).index == 4
        assert log.client.append(batch[0]).index == 2
        assert log.client.append(revocation).index == 5
        assert log.client.entries() == before
        log.kill()
        log.start()


def test_an_erased_blob_may_be_left_out_and_is_never_stored_again(log):
    api, run = log.client, log.run("night")
    salt = client.make_blob(b"")
    first, second, third = (run.commit("step", blobs={"a": b"private"}, salt=salt) for _ in "123")
    api.append(first)
    api.append(log.admin().erase(first.blob_hashes.values(), "asked"))
    api.append(first)
    api.post(second.entry).ok()
    api.append(third)
    assert get_blob(api, first.blobs["a"]).status == 410


def test_a_request_holds_1000_commits(api, run):
    batch = [run.commit("step") for _ in range(1001)]
    refused(api, append_body(batch), 413, "1000")
    start = api.checkpoint().size
    assert api.append(*batch[:1000]).index == start + 999


def test_a_blob_holds_8_mib_and_a_request_32(api, run):
    refused(api, append_body([run.draft("task", blobs={"a": bytes(8 * MIB + 1)})]), 413, "8 MiB")
    full = dict.fromkeys("abc", bytes(8 * MIB))
    spare = 32 * MIB - len(append_body([run.draft("task", blobs=full | {"d": bytes(MIB)})]))
    commit = run.draft("task", blobs=full | {"d": bytes(MIB + spare)})
    assert len(append_body([commit])) == 32 * MIB
    api.append(commit)
    assert get_blob(api, commit.blobs["a"]).ok().body == commit.blobs["a"]

    headers = {"Content-Type": "application/cbor-seq", "Content-Length": str(32 * MIB + 1)}
    reply = api.request("POST", "/v1/commits", headers=headers)
    assert reply.status == 413 and reply.json()["detail"]


def test_a_request_may_come_in_chunks_and_needs_no_token(make_log):
    log = make_log()
    token_file = log.home.work / "token"
    token_file.write_text("a-read-token\n")
    api = log.start("--read-token-file", token_file).client
    commit = log.run("night").commit("task", blobs={"task": b"text"})
    body = append_body([commit])
    reply = api.post(iter([body[:50], body[50:]])).ok()
    assert client.check_receipt(reply.text, commit.id, log.vkey).index == 2
    assert api.get("/v1/entries/2").status == 401


def together(work, count):
    barrier = threading.Barrier(count)

    def start(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(start, range(count)))


def test_concurrent_writers_all_get_receipts_of_one_tree(log):
    def write(number):
        run = log.run(f"writer-{number}")
        batch = [run.commit("step", blobs={"n": b"%d" % n}) for n in range(10)]
        return [(commit, log.client.append(commit)) for commit in batch]

    receipts = [pair for pairs in together(write, 24) for pair in pairs]
    entries = log.client.entries()
    assert sorted(receipt.index for _, receipt in receipts) == list(range(2, len(entries)))
    assert all(entries[receipt.index] == commit.entry for commit, receipt in receipts)
    leaves = [client.leaf_hash(entry) for entry in entries]
    for checkpoint in {receipt.checkpoint for _, receipt in receipts}:
        assert checkpoint.root == client.tree_root(leaves[: checkpoint.size])


def test_of_racing_forks_exactly_one_gets_in(api, run):
    for _ in range(5):
        rivals = [run.draft("step", {"n": n}) for n in range(8)]
        statuses = together(lambda n, rivals=rivals: api.post(rivals[n].entry).status, 8)
        assert sorted(statuses) == [200] + [409] * 7
        run.advance(rivals[statuses.index(200)])
    assert api.get(f"/v1/runs/{run.name}").ok().json()["commits"] == 5


def test_racing_copies_get_in_once(api, run):
    for _ in range(5):
        start, commit = api.checkpoint().size, run.commit("step", blobs={"a": b"text"})
        assert together(lambda _, commit=commit: api.append(commit).index, 8) == [start] * 8
        assert api.checkpoint().size == start + 1
