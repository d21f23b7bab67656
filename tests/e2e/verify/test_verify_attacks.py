"""A log that holds the real log key lies about a run, through each kind of source."""

import dataclasses
import json
import resource

import pytest
from support import client, logs
from support.auditor import SOURCES, auditor_fixture  # noqa: F401
from support.dishonest_log import History, bundle, bundle_items, flipped, write_folder

each_source = pytest.mark.parametrize("kind", SOURCES)


def changed(commit, old, new):
    assert old in commit.entry
    return dataclasses.replace(commit, entry=commit.entry.replace(old, new))


# Each of these signs a history that the admission rules forbid.


def alter(history, night):
    history.add(*night[:2], changed(night[2], b"exit\x00", b"exit\x01"), *night[3:])


def alter_the_seal(history, night):
    history.add(*night[:4], changed(night[4], b"done", b"gone"))


def drop(history, night):
    history.add(*night[:2], *night[3:])


def drop_the_start(history, night):
    history.add(*night[1:])


def reorder(history, night):
    history.add(night[0], night[2], night[1], *night[3:])


def repeat(history, night):
    history.add(*night[:2], *night[1:])


def splice(history, night):
    history.add(*night[:2], *history.night()[2:])


def go_on_after_the_seal(history, night):
    run = history.run("night")
    run.advance(night[-1])
    history.add(*night, run.seal())


def take_over_the_run(history, night):
    thief = client.Key("thief")
    run = history.run("night", thief)
    run.advance(night[1])
    history.add(history.admin.grant(thief.vkey), *night[:2], run.seal())


def use_an_ungranted_key(history, night):
    history.add(*history.night(key=client.Key("writer")))


def use_another_name(history, night):
    history.add(*history.night(key=client.Key("boss", history.writer.seed)))


def grant_too_late(history, night):
    late = client.Key("late")
    night = history.night(key=late)
    history.add(night[0], history.admin.grant(late.vkey), *night[1:])


def use_a_revoked_key(history, night):
    history.add(*night[:4], history.admin.revoke(history.writer.vkey), night[4])


def grant_without_the_root_key(history, night):
    own = client.Key("own")
    admin = dataclasses.replace(history.admin, key=client.Key("root"))
    history.add(admin.grant(own.vkey), *history.night(key=own))


def forge_the_root_signature(history, night):
    own = client.Key("own")
    grant = history.admin.grant(own.vkey)
    history.add(dataclasses.replace(grant, entry=flipped(grant.entry, -5)))
    history.add(*history.night(key=own))


def use_a_retired_root_key(history, night):
    own = client.Key("own")
    history.add(history.admin.hand_over(client.Key("new-root")))
    history.admin.key = history.root
    history.add(history.admin.grant(own.vkey), *history.night(key=own))


def add_a_second_genesis(history, night):
    own, admin = client.Key("own"), client.Admin(client.Key("usurper"), history.origin)
    history.add(admin.genesis(), admin.grant(own.vkey), *history.night(key=own))


def chain_a_second_genesis(history, night):
    history.add(history.admin.genesis(), *night)


def import_another_logs_run(history, night):
    run = client.Run(history.writer, "log.invalid/other", "night")
    history.add(run.commit("task"), run.seal())


def swap_a_blob(history, night):
    history.add(*night)
    history.blobs[night[2].blob_hashes["stdout"]] = night[2].blobs["stderr"]


def misstate_a_blobs_length(history, night):
    run, blob = history.run("night"), client.make_blob(b"four")
    history.blobs[client.blob_hash(blob)] = blob
    first = run.draft("task")
    payload = first.payload | {"blobs": {"task": [client.blob_hash(blob), 5]}}
    entry = client.sign_entry(run.key, client.encode(first.header), client.encode(payload))
    history.add(run.advance(client.Commit(entry, first.header, payload)), run.seal())


def erase_without_the_root_key(history, night):
    admin = dataclasses.replace(history.admin, key=history.writer)
    history.add(*night, admin.erase([night[0].blob_hashes["task"]], "none of your business"))
    del history.blobs[night[0].blob_hashes["task"]]


FORBIDDEN = [
    (alter, "signature is not valid"),
    (alter_the_seal, "signature is not valid"),
    (drop, "has seq 2, not 3"),
    (drop_the_start, "has seq 0, not 1"),
    (reorder, "has seq 1, not 2"),
    (repeat, "has seq 2, not 1"),
    (splice, "is not the commit before it"),
    (go_on_after_the_seal, "is sealed"),
    (take_over_the_run, "belongs to another key"),
    (use_an_ungranted_key, "is not granted"),
    (use_another_name, "granted under the name"),
    (grant_too_late, "is not granted"),
    (use_a_revoked_key, "was revoked"),
    (grant_without_the_root_key, "not signed by the root key"),
    (forge_the_root_signature, "signature is not valid"),
    (use_a_retired_root_key, "not signed by the root key"),
    (add_a_second_genesis, "not signed by the root key"),
    (chain_a_second_genesis, "is a genesis"),
    (import_another_logs_run, "is for the origin"),
    (swap_a_blob, "hash"),
    (misstate_a_blobs_length, "stated 5 bytes"),
    (erase_without_the_root_key, "not signed by the root key"),
]


@pytest.fixture
def history():
    history = History()
    return history.add(*history.night())


def test_the_honest_history_verifies_from_every_source(auditor, history):
    reports = []
    for kind in SOURCES:
        source = auditor.source(kind, history)
        reports.append(auditor.json("run", "night", *source))
        if kind != "bundle":
            assert auditor.json("audit", *source)["size"] == 7
    assert reports[0] == reports[1] == reports[2]
    assert (reports[0]["commits"], reports[0]["answer"]) == (5, "all tidy")


@pytest.mark.parametrize(("attack", "cause"), FORBIDDEN, ids=[a.__name__ for a, _ in FORBIDDEN])
def test_a_forbidden_history_fails(auditor, attack, cause):
    history = History()
    attack(history, history.night())
    for kind in SOURCES:
        source = auditor.source(kind, history)
        assert cause in auditor.failure("run", "night", *source), kind
        if kind != "bundle":
            assert cause in auditor.failure("audit", *source), kind


@each_source
def test_a_run_whose_end_is_cut_off_is_incomplete(auditor, kind):
    history = History()
    source = auditor.source(kind, history.add(*history.night()[:-1]))
    report = auditor.json("run", "night", *source, "--require-done", status=3)
    assert report["status"] is None and "no seal" in report["incomplete"][0]


@each_source
def test_a_withheld_blob_is_incomplete_though_the_log_calls_it_erased(auditor, history, kind):
    del history.blobs[history.commits[4].blob_hashes["stdout"]]
    history.add(history.admin.erase([bytes(32)], "some other blob"))
    source = auditor.source(kind, history)
    report = auditor.json("run", "night", *source, status=3)
    assert (report["erased"], report["missing"]) == (0, 1)
    assert '"stdout"' in report["incomplete"][0]
    if kind != "bundle":
        assert auditor.json("audit", *source, status=3)["missing"] == 1


@each_source
def test_a_proved_erasure_excuses_other_bytes(auditor, history, kind):
    digest = history.commits[4].blob_hashes["stdout"]
    history.blobs[digest] = b"half overwritten, when the power failed"
    source = auditor.source(kind, history.add(history.admin.erase([digest], "a password")))
    assert auditor.json("run", "night", *source)["erased"] == 1
    if kind != "bundle":
        assert auditor.json("audit", *source)["erasures"][0]["reason"] == "a password"


def test_an_erasure_that_was_signed_but_never_logged_fails(auditor, history):
    digest = history.commits[4].blob_hashes["stdout"]
    erase = history.admin.erase([digest], "quietly")
    del history.blobs[digest]
    items = bundle_items(history)
    auditor.trusting(history.policy)
    for claim, cause in [([erase.entry], "no proof"), ([erase.entry, *items[4][1:]], "inclusion")]:
        path = auditor.file(bundle([*items[:4], claim, *items[4:]]))
        assert cause in auditor.failure("run", "night", "--bundle", path)


@pytest.mark.parametrize("kind", ["log", "bundle"])
def test_lying_lists_are_caught(auditor, history, kind):
    history.add(*history.night("decoy"))
    honest = history.runs()
    night, decoy = honest["night"], honest["decoy"]
    for lists, status, cause in [
        ({"night": decoy}, 1, 'belongs to the run \\"decoy\\"'),
        ({"night": night[:2] + decoy[2:]}, 1, "belongs to another run"),
        ({"night": night[:2] + night[3:]}, 1, "has seq 2, not 3"),
        ({"night": night[:3]}, 3, "no seal"),
        ({"admin": [0]}, 1, "is not granted"),
        ({"admin": [1]}, 1, "has seq 0, not 1"),
    ]:
        source = auditor.source(kind, history, runs=honest | lists)
        assert cause in json.dumps(auditor.json("run", "night", *source, status=status))


def test_only_an_audit_sees_a_hidden_revocation_or_run(auditor):
    history = History()
    history.add(*history.night("hidden"))
    source = auditor.source("log", history, runs={"admin": [0, 1]})
    assert [run["run"] for run in auditor.json("audit", *source)["runs"]] == ["hidden"]
    history.add(history.admin.revoke(history.writer.vkey), *history.night())
    auditor.server.runs = history.runs() | {"admin": [0, 1]}
    assert "Only an audit" in auditor.text("run", "night", *source)
    assert "was revoked" in auditor.failure("audit", *source)


@pytest.mark.parametrize("kind", ["log", "dir"])
def test_an_audit_demands_that_parents_came_earlier(auditor, history, kind):
    first = history.run("first").commit("task", also=[history.commits[3].id])
    second = history.run("second").commit("task", also=[first.id])
    auditor.json("audit", *auditor.source(kind, history.fork().add(first, second)))
    for order in [(second, first), (second,)]:
        source = auditor.source(kind, history.fork().add(*order))
        assert "entry 7: the parent" in auditor.failure("audit", *source)


@pytest.mark.parametrize("kind", ["log", "bundle"])
def test_a_reported_run_cannot_pass_for_the_latest(auditor, history, kind):
    run = history.run("hooked")
    history.add(run.commit("task", {"reported": True}), run.seal())
    source = auditor.source(kind, history, "hooked")
    assert "reported" in auditor.failure("run", "latest", *source)


@each_source
def test_pinned_keys_catch_a_log_that_was_begun_anew(auditor, history, kind):
    source = auditor.source(kind, history)
    pins = ["--root", history.root.vkey, "--signer", history.writer.vkey]
    assert "vouches" not in auditor.text("run", "night", *source, *pins)
    again = History(key=history.key)
    source = auditor.source(kind, again.add(*again.night()))
    assert "vouches" in auditor.text("run", "night", *source)
    assert "--root" in auditor.failure("run", "night", *source, *pins[:2])
    assert "--signer" in auditor.failure("run", "night", *source, *pins[2:])
    if kind != "bundle":
        assert "--root" in auditor.failure("audit", *source, *pins[:2])


@each_source
def test_another_key_or_origin_is_not_trusted(auditor, history, kind):
    auditor.trusting(history.policy)
    renamed = History("log.invalid/renamed", history.key)
    for other, cause in [(History(), "no signature of the trusted key"), (renamed, "origin")]:
        source = auditor.source(kind, other.add(*other.night()))
        assert cause in auditor.failure("run", "night", *source)
        if kind != "bundle":
            assert cause in auditor.failure("audit", *source)


@pytest.mark.parametrize("kind", ["log", "dir"])
@pytest.mark.parametrize("command", [["run", "night"], ["audit"], ["audit", "--tree-only"]])
def test_since_catches_a_fork_and_a_rollback(auditor, history, kind, command):
    rolled_back = history.fork()
    same_size = history.fork().add(*history.night("other"))
    longer = same_size.fork().add(*history.night("more"))
    since = ["--since", auditor.file(history.add(*history.night("seen")).checkpoint())]
    auditor.json(*command, *auditor.source(kind, history), *since)
    auditor.json(*command, *auditor.source(kind, history.add(*history.night("later"))), *since)
    for other in (rolled_back, same_size, longer):
        assert "--since" in auditor.failure(*command, *auditor.source(kind, other), *since)


def test_the_two_checkpoint_routes_must_agree(auditor, history):
    other = history.fork().add(*history.night("other"))
    source = auditor.source("log", history.add(*history.night("one"), *history.night("two")))
    auditor.server.lies = {"/checkpoint": lambda _: other.checkpoint()}
    for command in (["run", "two"], ["audit"]):
        assert "/checkpoint and /v1/checkpoints/latest" in auditor.failure(*command, *source)


def test_a_stale_checkpoint_is_no_fork(auditor, history):
    history.witnessed_size = history.size
    since = auditor.file(history.add(*history.night("later")).checkpoint())
    source = auditor.source("log", history)
    assert auditor.json("run", "night", *source, "--since", since)["log"]["size"] == 7
    assert auditor.json("audit", "--tree-only", *source, "--since", since)["size"] == 7


def test_an_audit_reaches_as_far_as_since_whatever_the_log_calls_its_newest(auditor, history):
    stale = history.checkpoint()
    history.add(history.admin.revoke(history.writer.vkey), *history.night("forbidden"))
    source = auditor.source("log", history)
    auditor.server.lies = {"/checkpoint|/v1/checkpoints/latest": lambda _: stale}
    auditor.json("audit", *source)
    since = ["--since", auditor.file(history.checkpoint())]
    assert "was revoked" in auditor.failure("audit", *source, *since)


def test_a_folder_that_holds_the_proof_of_its_rollback_fails(auditor, history):
    later = history.fork().add(*history.night("lost"))
    source = auditor.source("dir", history)
    for command in (["run", "latest"], ["audit"]):
        (source[1] / "rolled-back").write_text(later.checkpoint())
        assert "rolled-back" in auditor.failure(*command, *source)
        (source[1] / "rolled-back").write_text(history.checkpoint(3))  # The segments are back.
        auditor.json(*command, *source)


@each_source
def test_a_commit_is_newer_only_if_the_log_signed_it(auditor, history, kind):
    run = history.run("new")
    history.add(run.commit("task"), run.commit("seal", v=2))
    source = auditor.source(kind, history, "new")
    assert "newer" in auditor.json("run", "new", *source, status=2)["error"]
    if kind != "bundle":
        assert "newer" in auditor.json("audit", *source, status=2)["error"]
    for index in (2, 4, 6) if kind != "dir" else ():
        lying = history.fork()
        lying.entries[index] = changed(history.commits[index], b"av\x01", b"av\x02").entry
        source = auditor.source(kind, lying)
        assert "proof" in auditor.failure("run", "night", *source)
        if kind == "log":
            assert f"entry {index} is not" in auditor.failure("audit", *source)


def test_every_hash_of_a_served_proof_is_checked(auditor, history):
    source = auditor.source("log", history.add(*history.night("later")))
    since = ["--since", auditor.file(history.checkpoint(7))]
    for route in ("inclusion", "consistency"):
        for at in range(4):

            def lie(reply, at=at):
                reply["hashes"][at] = client.b64(bytes(32))
                return reply

            auditor.server.lies = {f"/v1/proof/{route}": lie}
            assert route in auditor.failure("run", "night", *source, *since)


@pytest.mark.parametrize("kind", ["log", "dir"])
def test_an_emptied_log_is_not_verified(auditor, kind):
    source = auditor.source(kind, History(genesis=False))
    auditor.failure("audit", *source)
    auditor.json("run", "latest", *source, status=2)


def test_a_forged_older_checkpoint_in_a_folder_fails_the_audit(auditor, history, home):
    run = history.run("long")
    history.add(*(run.commit("step") for _ in range(300)))
    auditor.trusting(history.policy)
    wrong_root = client.sign_checkpoint(history.key, 256, bytes(32))
    body = client.checkpoint_body(history.origin, 256, history.root_at(256))
    wrong_signature = body + "\n" + client.signature_line(history.origin, history.key.id, bytes(64))
    for note in (wrong_root, wrong_signature):
        notes = {256: note, history.size: history.checkpoint()}
        folder = write_folder(history, home.work / "folder", notes.get)
        assert "checkpoint of size 256" in auditor.failure("audit", "--dir", folder)


def test_oversized_frames_and_counts_fail_under_a_memory_cap(auditor, history, sanitized):
    def cap():
        if not sanitized:  # The sanitizer's own mappings exceed any cap.
            resource.setrlimit(resource.RLIMIT_DATA, (48 << 20,) * 2)

    def cause(source):
        return auditor.json("run", "night", *source, status=1, preexec_fn=cap)["error"]

    for field, expected in [(8, "header is malformed"), (53, "more than a group can")]:
        source = auditor.source("dir", history)
        (segment,) = (source[1] / "segments").iterdir()
        data = bytearray(segment.read_bytes())
        _, at, length = next(logs.records(segment))
        data[at + 8 + field : at + 12 + field] = b"\xff" * 4  # The count, or a chunk's length.
        end = at + length - 16
        checksum = client.sha256(data[20:36] + at.to_bytes(8, "big") + data[at:end])
        data[end : end + 16] = checksum[:16]
        segment.write_bytes(data)
        assert expected in cause(source)
    history.blobs[history.commits[2].blob_hashes["task"]] = bytes(64 << 20)
    assert "not a compressed blob" in cause(auditor.source("dir", history))


class TestWitnesses:
    @pytest.fixture
    def witnesses(self, auditor, history):
        keys = [client.Key(f"witness.invalid/{name}") for name in "abc"]
        lines = [f"witness {key.name[-1]} {key.witness_vkey}\n" for key in keys]
        auditor.trusting(f"log {history.key.vkey}\n{''.join(lines)}group g 2 a b c\nquorum g\n")
        return keys

    @each_source
    def test_the_quorum_counts_each_witness_once(self, auditor, history, witnesses, kind):
        a, _, c = witnesses
        for history.witnesses, status in [([a, c], 0), ([a], 3), ([a, a], 3), ([], 3)]:
            source = auditor.source(kind, history)
            report = auditor.json("run", "night", *source, status=status)
            assert ("not yet witnessed" in str(report["incomplete"])) == (status == 3)
            if kind != "bundle":
                auditor.json("audit", *source, status=status)
            auditor.json("checkpoint", auditor.file(history.checkpoint()), status=status)

    @each_source
    def test_a_run_beyond_the_witnessed_size_waits(self, auditor, history, witnesses, kind):
        history.witnesses, history.witnessed_size = witnesses[:2], history.size
        history.add(*history.night("later"), history.admin.revoke(history.writer.vkey))
        source = auditor.source(kind, history)
        report = auditor.json("run", "night", *source)
        assert [witness["name"] for witness in report["log"]["witnesses"]] == ["a", "b"]
        if kind != "bundle":
            assert [run["run"] for run in auditor.json("audit", *source)["runs"]] == ["night"]
        source = auditor.source(kind, history, "later")
        assert "not yet witnessed" in auditor.text("run", "later", *source, status=3)

    def test_no_quorum_yet_is_incomplete(self, auditor, history, witnesses):
        source = auditor.source("log", history)
        auditor.server.lies = {"/checkpoint": lambda _: 503}
        for command in (["run", "night"], ["audit"], ["checkpoint"]):
            auditor.json(*command, *source, status=3)

    def test_a_witnessed_file_of_another_history_fails(self, auditor, history, witnesses):
        history.witnesses = witnesses
        other = history.fork().add(*history.night("other"))
        source = auditor.source("dir", history.add(*history.night("later")))
        (source[1] / "witnessed").write_text(other.checkpoint())
        for command in (["run", "night"], ["audit"]):
            assert "witnessed" in auditor.failure(*command, *source)

    def test_one_key_under_two_names_is_refused(self, auditor, history, witnesses):
        history.witnesses = [witnesses[0], client.Key("alias", witnesses[0].seed)]
        lines = [f"witness w{n} {key.witness_vkey}\n" for n, key in enumerate(history.witnesses)]
        auditor.trusting(f"log {history.key.vkey}\n{''.join(lines)}group g all w0 w1\nquorum g\n")
        auditor.json("checkpoint", auditor.file(history.checkpoint()), status=2)


@pytest.mark.long
def test_an_audit_remembers_more_runs_than_it_keeps_in_memory(auditor):
    history = History()
    runs = [history.run(f"run-{n}") for n in range(40000)]
    history.add(*(run.commit("task") for run in runs))
    history.add(runs[0].seal(also=[runs[1].head]), runs[20000].seal("failed"))
    listed = auditor.json("audit", *auditor.source("dir", history))["runs"]
    assert [run["run"] for run in listed] == [run.name for run in runs]
    assert {n: run["status"] for n, run in enumerate(listed) if run["sealed"]} == {
        0: "done",
        20000: "failed",
    }
    history.add(history.run("run-5").commit("task"))
    assert "has seq 1, not 0" in auditor.failure("audit", *auditor.source("dir", history))
