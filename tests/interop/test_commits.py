"""go-cose and cddl-verifier judge our commits."""

import json

import cbor2
import cddl_verifier
import pytest
from peers import assert_refused, flipped, peer
from support import client, logs, programs

SPEC = programs.REPOSITORY / "spec"


@pytest.fixture(scope="module")
def schema():
    return cddl_verifier.Validator(SPEC / "commit.cddl")


def signed_by_go_cose(log, external_data=""):
    arguments = [log.writer_key_file, log.origin, "from-go", external_data]
    return bytes.fromhex(peer(log.home, "cose-sign", *arguments).ok().stdout)


def test_go_cose_verifies_our_commits(home, signed_in_c):
    for commit in signed_in_c:
        header = json.loads(peer(home, "cose-verify", commit.signer, commit.entry).ok().stdout)
        signer = client.Vkey.parse(commit.signer)
        assert header == {
            "type": client.CONTENT_TYPE,
            "kid": client.b64(signer.public),
            "issuer": signer.name,
            "subject": commit.run,
            "audience": commit.origin,
        }


def test_go_cose_refuses_a_change_to_any_layer(home, signed_in_c):
    for commit in signed_in_c:
        in_header = commit.entry.index(commit.origin.encode())
        in_payload = commit.entry.index(b"parents")
        for offset in (in_header, in_payload, -2):
            result = peer(home, "cose-verify", commit.signer, flipped(commit.entry, offset))
            assert_refused(result, "verification error")


def test_we_accept_a_commit_that_go_cose_signed(log, schema):
    refused = log.client.post(signed_by_go_cose(log, external_data="not empty"))
    assert refused.status == 403 and "signature" in refused.json()["detail"]

    entry = signed_by_go_cose(log)
    client.check_receipt(log.client.post(entry).ok().text, client.leaf_hash(entry), log.vkey)
    report = logs.verify(log, "run", "from-go", "--log", log.url, "--signer", log.writer.vkey)
    assert (report["status"], report["commits"]) == ("done", 1)
    assert logs.audit(log)["size"] == 3
    assert schema.validate(entry).valid


def test_the_schema_accepts_our_commits(schema, signed_in_c):
    for commit in signed_in_c:
        assert not schema.validate(commit.entry).errors, commit.kind


def test_the_schema_accepts_the_valid_vectors(schema):
    cases = json.loads((SPEC / "vectors/commits.json").read_text())["cases"]
    slow = "maps to depth 16"  # The validator's time doubles with each level of maps.
    valid = [case for case in cases if case["result"] == "ok" and case["name"] != slow]
    assert valid
    for case in valid:
        assert not schema.validate(client.unb64(case["entry"])).errors, case["name"]


def rebuilt(commit, key, tag=18, unprotected=None, cut=64, header=None, payload=None):
    """The commit with these changes, signed again. None as a field's value removes the field."""
    layers = [commit.header | (header or {}), commit.payload | (payload or {})]
    first, second = (client.encode({k: v for k, v in x.items() if v is not None}) for x in layers)
    signature = key.sign(client.signed_bytes(first, second))[:cut]
    return client.encode(cbor2.CBORTag(tag, [first, unprotected or {}, second, signature]))


BREAKS = {
    "another tag": {"tag": 17},
    "an unprotected field": {"unprotected": {4: b"key"}},
    "a short signature": {"cut": 63},
    "another algorithm": {"header": {1: -7}},
    "another content type": {"header": {3: "application/cbor"}},
    "a short key": {"header": {4: bytes(31)}},
    "no claims": {"header": {15: None}},
    "a slash in the run": {"header": {15: {1: "writer", 2: "a/b", 3: "log.invalid/test"}}},
    "no time": {"payload": {"time": None}},
    "a negative seq": {"payload": {"seq": -1}},
    "a capital in the kind": {"payload": {"kind": "tasK"}},
    "an unknown field": {"payload": {"extra": 1}},
    "a short parent": {"payload": {"parents": [bytes(31)]}},
    "17 parents": {"payload": {"parents": [bytes([i]) * 32 for i in range(17)]}},
    "an empty map of blobs": {"payload": {"blobs": {}}},
    "a float deep in the body": {"payload": {"body": {"a": [{"b": 1.5}]}}},
    "an integer as a key in the body": {"payload": {"body": {1: 1}}},
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_schema_and_the_log_refuse_the_same_breaks(log, schema, name):
    commit = log.run("night").commit("task")
    broken, whole = rebuilt(commit, log.writer, **BREAKS[name]), rebuilt(commit, log.writer)
    assert not schema.validate(broken).valid and log.client.post(broken).status == 400
    assert schema.validate(whole).valid and log.client.post(whole).status == 200
