"""Ties the Python client to spec/vectors. The programs' code meets them in tests/unit/verify."""

import json

import pytest
import vectors
from support import client, programs

FOLDER = programs.REPOSITORY / "spec" / "vectors"


def cases(name):
    return json.loads((FOLDER / name).read_text())["cases"]


def passes(check, *args):
    try:
        check(*args)
    except client.InvalidError:
        return False
    return True


def hashes(texts):
    return [client.unb64(text) for text in texts or []]


def included(leaf, index, size, proof, root):
    leaf, root = hashes([leaf, root])
    return passes(client.check_inclusion, leaf, int(index), int(size), hashes(proof), root)


def consistent(old_size, old_root, new_size, new_root, proof):
    old, new = hashes([old_root, new_root])
    return passes(client.check_consistency, int(old_size), old, int(new_size), new, hashes(proof))


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.json")))
def test_the_generator_reproduces_the_file(name):
    assert vectors.render(name).splitlines() == (FOLDER / name).read_text().splitlines()
    names = [case["name"] for case in cases(name)]
    assert len(set(names)) == len(names)


def test_the_client_agrees_with_the_proof_vectors():
    for case in cases("inclusion.json"):
        inputs = (case[field] for field in ("leaf", "index", "size", "proof", "root"))
        assert included(*inputs) == (case["result"] == "ok"), case["name"]
    for case in cases("consistency.json"):
        inputs = (
            case[field] for field in ("old_size", "old_root", "new_size", "new_root", "proof")
        )
        assert consistent(*inputs) == (case["result"] == "ok"), case["name"]


def test_the_client_refuses_false_receipts():
    judged = [case for case in cases("receipts.json") if case["result"] in ("ok", "invalid")]
    for case in judged:
        inputs = case["receipt"], client.unb64(case["leaf"]), client.policy_log_vkey(case["policy"])
        assert passes(client.check_receipt, *inputs) == (case["result"] == "ok"), case["name"]


def test_the_client_agrees_with_published_proofs(shared_vectors):
    published = shared_vectors("rfc6962.json")
    for case in published["inclusion"]:
        inputs = (case[field] for field in ("leafHash", "leafIdx", "treeSize", "proof", "root"))
        assert included(*inputs) != case["wantErr"], case["desc"]
    for case in published["consistency"]:
        inputs = (case[field] for field in ("size1", "root1", "size2", "root2", "proof"))
        assert consistent(*inputs) != case["wantErr"], case["desc"]


def test_the_client_reproduces_another_encoders_log(shared_vectors):
    other = shared_vectors("commits.json")
    keys = {
        key["vkey"]: client.Key(key["vkey"].split("+")[0], bytes.fromhex(key["seed"]))
        for key in other["keys"].values()
    }
    leaves = []
    for item in other["log"]:
        commit = client.Commit.decode(bytes.fromhex(item["entry"]))
        key = keys[commit.signer]
        assert commit.blob_hashes == {
            name: client.blob_hash(bytes.fromhex(blob)) for name, blob in item["blobs"].items()
        }
        header = client.protected_header(key, other["origin"], commit.run)
        entry = client.sign_entry(key, client.encode(header), client.encode(commit.payload))
        assert (entry.hex(), client.leaf_hash(entry).hex()) == (item["entry"], item["id"])
        leaves.append(commit.id)
    note = client.sign_checkpoint(keys[other["keys"]["log"]["vkey"]], 8, client.tree_root(leaves))
    assert note == other["checkpoint"]
    receipt = client.receipt_text(5, client.inclusion_proof(leaves, 5), note)
    assert receipt == other["receipt_for_index_5"]
