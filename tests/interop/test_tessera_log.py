"""nightlog-verify reads a log that Tessera's POSIX store wrote."""

import itertools
import json

import pytest
from peers import SIZES, TesseraLog, assert_refused, entry, file, flipped, peer
from support import client, programs
from support.file_server import FileServer

KEY = client.Key("tessera.invalid/log", bytes(range(32)))


@pytest.fixture(scope="module")
def stages():
    """The log's files at each size."""
    with programs.scratch_home() as home:
        log = TesseraLog(home, KEY)
        return {size: log.grow(size).files() for size in SIZES}


@pytest.fixture(scope="module")
def fork():
    """The files of a log of 700 entries under the same key, which differs in entry 256 alone."""
    with programs.scratch_home() as home:
        log = TesseraLog(home, KEY)
        return log.grow(700, content=lambda i: b"forged" if i == 256 else entry(i)).files()


@pytest.fixture
def server():
    with FileServer() as server:
        server.url = f"http://{server.host}"
        yield server


@pytest.fixture
def verify(home, server):
    def run(*args, vkey=KEY.vkey):
        return home.run("verify", *args, "--log", server.url, "--log-key", vkey, "--json")

    return run


def checkpoint(files):
    return files["/checkpoint"][1]


def tree(files):
    signed = client.check_checkpoint(checkpoint(files).decode(), KEY.vkey)
    return signed.size, signed.note


def reported(result):
    report = json.loads(result.ok().stdout)
    assert report["verdict"] == "verified"
    report = report.get("log", report)
    return report["size"], report["checkpoint"]


def assert_failed(result):
    assert result.status == 1 and json.loads(result.stdout)["verdict"] == "failed", result


@pytest.mark.parametrize("size", SIZES)
def test_checkpoint_and_audit(stages, server, verify, size):
    server.files = stages[size]
    assert tree(server.files)[0] == size
    for command in (["checkpoint"], ["audit", "--tree-only"]):
        assert reported(verify(*command)) == tree(server.files)
        assert_failed(verify(*command, vkey=client.Key(KEY.name).vkey))


@pytest.mark.parametrize(
    ("size", "path"),
    [
        (700, "/tile/entries/001"),
        (700, "/tile/entries/002.p/188"),
        (700, "/tile/0/001"),
        (700, "/tile/0/002.p/188"),
        (700, "/tile/1/000.p/2"),
        (65537, "/tile/1/000"),
        (65537, "/tile/2/000.p/1"),
    ],
)
def test_audit_fails_on_an_altered_file(stages, server, verify, size, path):
    kind, content = stages[size][path]
    server.files = stages[size] | {path: (kind, flipped(content))}
    assert_failed(verify("audit", "--tree-only"))


def test_consistency(stages, home, server, verify):
    """Partial tiles that a full one has replaced are gone, as after Tessera's own clean-up."""
    files = stages[SIZES[-1]]
    server.files = {
        p: f for p, f in files.items() if ".p/" not in p or p.split(".p/")[0] not in files
    }
    assert len(server.files) < len(files)
    for old, new in itertools.combinations(SIZES, 2):
        notes = [file(home, checkpoint(stages[size])) for size in (old, new)]
        assert reported(verify("consistency", *notes)) == tree(stages[new])


def test_consistency_fails_only_past_the_fork(stages, fork, home, server, verify):
    server.files = fork
    before, after, new = (file(home, checkpoint(f)) for f in (stages[256], stages[257], fork))
    verify("consistency", before, new).ok()
    assert_failed(verify("consistency", after, new))


def test_monitor_follows_the_log(stages, home, server, verify):
    for size in SIZES:
        server.files = stages[size]
        assert reported(verify("monitor", "--state", "state", "--once")) == tree(server.files)
        assert (home.work / "state").read_bytes().endswith(checkpoint(server.files))


@pytest.mark.parametrize("known", [257, 700])
def test_monitor_keeps_both_sides_of_a_fork(stages, fork, home, server, verify, known):
    server.files = stages[known]
    verify("monitor", "--state", "state", "--once").ok()
    server.files = fork
    assert_failed(verify("monitor", "--state", "state", "--once"))
    for side, files in (("known", stages[known]), ("seen", fork)):
        (saved,) = home.work.glob(f"state.{side}-*")
        assert saved.read_bytes() == checkpoint(files)


@pytest.mark.parametrize("index", [0, 256, 65536])
def test_proof_takes_tesseras_inclusion_proof(stages, home, server, index):
    server.files = stages[SIZES[-1]]
    receipt = file(home, peer(home, "receipt", KEY.vkey, server.url, index).ok().stdout)
    command = ["verify", "proof", receipt, "--log-key", KEY.vkey, "--entry"]
    home.run(*command, file(home, entry(index))).ok()
    assert_refused(home.run(*command, file(home, entry(index + 1))), "failed")
