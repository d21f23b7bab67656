"""Go's x/mod and Tessera's client read a log that nightlog-logd wrote."""

import itertools
import json
from dataclasses import dataclass

import pytest
from peers import SIZES, assert_refused, flipped, hash_lines, peer
from support import client, logs, programs
from support.log_proxy import LogProxy

BAD_PROOF = "invalid transparency proof"


@dataclass
class Stage:
    checkpoint: bytes
    fsck: programs.Result


@pytest.fixture(scope="module")
def grown():
    """A log of the largest size, and a Stage for each size that it went through."""
    with programs.scratch_log() as log:
        log.start()
        stages = {}
        for size in SIZES:
            logs.fill(log, f"to-{size}", size - log.client.checkpoint().size, batch=1000)
            checkpoint = log.client.get("/checkpoint").ok().body
            stages[size] = Stage(checkpoint, peer(log.home, "fsck", log.vkey, log.url))
        yield log, stages


def consistency_proof(log, old, new):
    reply = log.client.get(f"/v1/proof/consistency?old={old}&new={new}").ok()
    return [client.unb64(text) for text in reply.json()["hashes"]]


def receipt_and_entry(log, index):
    return [log.client.get(f"/v1/{route}/{index}").ok().body for route in ("receipts", "entries")]


def test_note_opens_our_checkpoint(log):
    ours = log.client.checkpoint()
    opened = peer(log.home, "open", log.vkey, ours.note.encode()).ok()
    assert opened.stdout.split() == [log.origin, "2", client.b64(ours.root)]

    altered = ours.note.replace("\n2\n", "\n3\n")
    assert_refused(peer(log.home, "open", log.vkey, altered.encode()), "invalid signature")
    stranger = client.Key(log.origin).vkey
    assert_refused(peer(log.home, "open", stranger, ours.note.encode()), "no verifiable signatures")


def test_note_opens_a_checkpoint_under_either_key_of_a_rotation(log):
    log.stop()
    log.home.run("logd", "rotate", "--dir", log.dir).ok()
    note = log.start().client.get("/checkpoint").ok().body
    lines = [line.split() for line in log.policy.read_text().splitlines()]
    vkeys = {words[1] for words in lines if words[:1] == ["log"]}
    assert len(vkeys) == 2
    for vkey in vkeys:
        peer(log.home, "open", vkey, note).ok()


def test_note_signs_the_same_bytes_with_our_private_key_file(log):
    ours = log.client.checkpoint()
    body = client.checkpoint_body(ours.origin, ours.size, ours.root)
    key_file = log.dir / "log.key"
    assert peer(log.home, "sign", key_file, body).ok().stdout == ours.note

    renamed = key_file.read_bytes().replace(log.origin.encode(), b"another", 1)
    assert_refused(peer(log.home, "sign", renamed, body), "invalid verifier hash")


def test_tlog_checks_the_receipt_of_an_append(log):
    run = log.run("night")
    for _ in range(7):
        commit = run.commit("step")
        receipt = log.client.post(commit.entry).ok().body
        peer(log.home, "inclusion", log.vkey, receipt, commit.entry).ok()
        other = flipped(commit.entry)
        assert_refused(peer(log.home, "inclusion", log.vkey, receipt, other), BAD_PROOF)


@pytest.mark.parametrize("index", [0, 1, 255, 256, 699, 65535, 65536])
def test_tlog_checks_our_inclusion_proofs(grown, index):
    log, _ = grown
    receipt, entry = receipt_and_entry(log, index)
    peer(log.home, "inclusion", log.vkey, receipt, entry).ok()

    parts = client.check_receipt(receipt.decode(), client.leaf_hash(entry), log.vkey)
    for digest in parts.proof:
        altered = receipt.replace(hash_lines([digest]), hash_lines([flipped(digest)]))
        assert_refused(peer(log.home, "inclusion", log.vkey, altered, entry), BAD_PROOF)


@pytest.mark.parametrize(("old", "new"), list(itertools.combinations(SIZES, 2)))
def test_tlog_checks_our_consistency_proofs(grown, old, new):
    log, stages = grown
    command = ["consistency", log.vkey, stages[old].checkpoint, stages[new].checkpoint]
    proof = consistency_proof(log, old, new)
    peer(log.home, *command, hash_lines(proof)).ok()

    altered = [flipped(proof[0]), *proof[1:]]
    assert_refused(peer(log.home, *command, hash_lines(altered)), BAD_PROOF)


@pytest.mark.parametrize("size", SIZES)
def test_fsck_reads_the_whole_log_with_its_bundles_in_gzip(grown, size):
    _, stages = grown
    read = json.loads(stages[size].fsck.ok().stdout)
    assert read == {"entries": size, "gzipped": -(-size // client.TILE_WIDTH)}


@pytest.mark.parametrize(
    ("path", "blamed"),
    [
        ("/tile/entries/000", "tile/0/000"),
        ("/tile/entries/001.p/46", "tile/0/001.p/46"),
        ("/tile/0/000", "tile/0/000"),
        ("/tile/1/000.p/1", "tile/1/000.p/1"),
    ],
)
def test_fsck_refuses_an_altered_file(log, path, blamed):
    logs.fill(log, "night", 300)
    with LogProxy(log) as proxy:
        peer(log.home, "fsck", log.vkey, proxy.url).ok()
        proxy.alter = lambda _, asked, forward: asked == path and (200, flipped(forward()[1]))
        result = peer(log.home, "fsck", log.vkey, proxy.url)
    # fsck reports whichever mismatch it meets first: that tile, or the one above it.
    assert_refused(result, ": log has:")
    assert blamed in result.stderr or "tile/1/000.p/1" in result.stderr


@pytest.mark.parametrize("index", [0, 256, 65535, 65536])
def test_tessera_builds_our_receipt_from_our_tiles(grown, index):
    log, _ = grown
    receipt, _ = receipt_and_entry(log, index)
    assert peer(log.home, "receipt", log.vkey, log.url, index).ok().stdout.encode() == receipt
