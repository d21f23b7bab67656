"""The commands that suit any C2SP log, against one that has only the standard routes."""

import json

import pytest
from support import client, programs
from support.auditor import auditor_fixture  # noqa: F401
from support.dishonest_log import History, flipped

ORIGIN = "packages.invalid/tree"
KEY = client.Key("not-the-origin.invalid")


def grown(history, size, mark=b""):
    return history.add(*(b"%d%s" % (n, mark) for n in range(history.size, size)))


def tree(size):
    return grown(History(ORIGIN, KEY, genesis=False), size)


def lines(proof):
    return "".join(f"{client.b64(digest)}\n" for digest in proof)


@pytest.fixture
def server(auditor):
    auditor.trust = ["--log-key", KEY.vkey, "--origin", ORIGIN]
    server = auditor.serve(tree(11))
    yield server
    assert not [path for path in server.requests if not path.startswith(("/checkpoint", "/tile/"))]


def test_checkpoint(auditor, server, home):
    report = auditor.json("checkpoint", "--log", server.url, "--out", "saved")
    assert (report["origin"], report["size"]) == (ORIGIN, 11)
    assert report["root"] == client.b64(client.tree_root(server.history.levels[0]))
    assert (home.work / "saved").read_text() == report["checkpoint"] == server.history.checkpoint()
    assert auditor.json("checkpoint", "saved") == report
    forged = auditor.file(report["checkpoint"].replace("\n11\n", "\n12\n"))
    assert "signature" in auditor.failure("checkpoint", forged)
    auditor.trust = ["--log-key", KEY.vkey]
    assert "origin" in auditor.failure("checkpoint", "saved")


def test_proof_binds_the_entry_the_index_and_every_hash(auditor, server):
    history = server.history
    proof, entry = history.inclusion(5), auditor.file(history.entries[5])

    def receipt(index, hashes):
        return auditor.file(client.receipt_text(index, hashes, history.checkpoint()))

    assert auditor.json("proof", receipt(5, proof), "--entry", entry)["index"] == 5
    leaf = history.levels[0][5].hex()
    for spelling in (leaf, leaf.upper(), f"sha256:{leaf}"):
        auditor.json("proof", receipt(5, proof), "--leaf-hash", spelling)
    auditor.failure("proof", receipt(5, proof), "--entry", auditor.file(history.entries[6]))
    wrong = [[*proof[:n], bytes(32), *proof[n + 1 :]] for n in range(len(proof) + 1)]
    for path in [receipt(4, proof), receipt(5, proof[:-1]), *(receipt(5, p) for p in wrong)]:
        assert "inclusion proof" in auditor.failure("proof", path, "--entry", entry)


def test_consistency(auditor, server):
    history = server.history
    old, new = auditor.file(history.checkpoint(6)), auditor.file(history.checkpoint())
    proof = history.consistency(6)
    for how in (["--log", server.url], ["--proof", auditor.file(lines(proof))]):
        assert auditor.json("consistency", old, new, *how)["old_size"] == 6
        assert "wrong order" in auditor.failure("consistency", new, old, *how)
        for size in (6, 11):
            fork = auditor.file(grown(tree(5), size, b"!").checkpoint())
            auditor.failure("consistency", fork, new, *how)
    auditor.json("consistency", new, new, "--proof", auditor.file(""))
    for n in range(len(proof) + 1):
        path = auditor.file(lines([*proof[:n], bytes(32), *proof[n + 1 :]]))
        assert "consistency proof" in auditor.failure("consistency", old, new, "--proof", path)


def test_two_logs_of_one_policy_are_not_consistent(auditor):
    logs = [grown(History(f"log.invalid/{name}", genesis=False), 3) for name in "ab"]
    auditor.trusting(f"log {logs[0].key.vkey}\n{logs[1].policy}")
    files = [auditor.file(log.checkpoint()) for log in logs]
    assert "two origins" in auditor.failure("consistency", *files, "--proof", auditor.file(""))


@pytest.mark.parametrize(
    "passed_on",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip("\n").encode(),
        lambda text: (text + "\n\n").encode(),
        lambda text: text.replace("\n", "  \n").encode(),
    ],
    ids=["crlf", "bom", "utf-16", "no-final-newline", "extra-newlines", "trailing-spaces"],
)
def test_files_as_people_pass_them_on(auditor, passed_on):
    history = grown(History(genesis=False), 11)
    texts = [history.checkpoint(6), history.checkpoint(), lines(history.consistency(6))]
    texts.append(client.receipt_text(5, history.inclusion(5), history.checkpoint()))
    reports = []
    for write in (str.encode, passed_on):
        old, new, proof, receipt = (auditor.file(write(text)) for text in texts)
        auditor.trusting(write(history.policy))
        reports.append(auditor.json("consistency", old, new, "--proof", proof))
        reports.append(auditor.json("proof", receipt, "--entry", auditor.file(b"5")))
    assert reports[:2] == reports[2:]


def test_the_wire_stays_strict(auditor, server):
    server.lies = {"/checkpoint": lambda note: note.replace("\n", "\r\n")}
    auditor.failure("checkpoint", "--log", server.url)


def alter_each_tile(auditor, server, *command):
    server.requests.clear()
    auditor.json(*command, "--log", server.url)
    tiles = sorted({path for path in server.requests if path.startswith("/tile/")})
    lies = [lambda t: flipped(t, -1), lambda t: flipped(t, 2), lambda t: t + bytes(32)]
    for path in tiles:
        for lie in lies if len(tiles) < 10 else lies[:1]:
            server.lies = {path: lie}
            auditor.failure(*command, "--log", server.url)
    server.lies = {}
    return len(tiles)


@pytest.mark.parametrize(
    ("size", "tiles"),
    [
        (255, 2),
        (256, 3),
        (257, 5),
        pytest.param(65535, 513, marks=pytest.mark.long),
        pytest.param(65537, 516, marks=pytest.mark.long),
    ],
)
def test_an_audit_checks_every_tile(auditor, server, size, tiles):
    grown(server.history, size)
    assert alter_each_tile(auditor, server, "audit", "--tree-only") == tiles


def test_a_proof_checks_every_tile_that_it_uses(auditor, server):
    history = grown(server.history, 65536 + 257)
    for old_size, new_size, tiles in [(255, 65535, 3), (300, 65536, 3), (65535, history.size, 5)]:
        files = [auditor.file(history.checkpoint(size)) for size in (old_size, new_size)]
        assert alter_each_tile(auditor, server, "consistency", *files) == tiles


def test_a_full_tile_stands_in_for_a_deleted_partial_one(auditor, server):
    grown(server.history, 300).witnessed_size = 200
    server.lies = {r"/tile/.*\.p/200": lambda _: 404}
    assert auditor.json("audit", "--tree-only", "--log", server.url)["size"] == 200
    server.lies = {"/tile/entries/.*": lambda _: 404}
    assert "cannot show" in auditor.failure("audit", "--tree-only", "--log", server.url)


class TestMonitor:
    @pytest.fixture
    def look(self, auditor, server):
        def look(status=0):
            flags = ["--log", server.url, "--state", "state", "--once"]
            return auditor.json("monitor", *flags, status=status)

        assert look()["event"] == "first"
        return look

    def test_it_follows_growth_and_a_stale_log_changes_nothing(self, auditor, server, look, home):
        assert look()["event"] == "unchanged"
        grown(server.history, 600)
        assert look()["event"] == "grew"
        server.history.witnessed_size = 300
        assert look()["event"] == "stale"
        state = home.work / "state"
        assert state.read_text() == "nightlog-monitor 1\n" + server.history.checkpoint()
        assert auditor.json("checkpoint", state)["size"] == 600

    @pytest.mark.parametrize("size", [8, 10, 11, 300], ids=["rollback", "less", "same", "more"])
    def test_an_alarm_saves_both_checkpoints(self, server, look, home, size):
        known, state = server.history.checkpoint(), (home.work / "state").read_text()
        server.history = grown(tree(8), size, b"!")
        for _ in range(2):
            report = look(status=1)
            saved = [(home.work / name).read_text() for name in report["saved"]]
            assert saved == [known, server.history.checkpoint()]
            assert (home.work / "state").read_text() == state

    def test_a_log_that_has_lost_its_tree_raises_the_alarm(self, server, look):
        server.lies = {"/tile/.*": lambda _: 404}
        assert "cannot show what it signed" in look(status=1)["error"]

    def test_another_origin_does_not_reset_it(self, server, look):
        server.history = grown(History("packages.invalid/new", KEY, genesis=False), 20)
        assert "origin" in look(status=1)["error"]

    @pytest.mark.parametrize("route", ["/checkpoint", "/tile/.*"])
    def test_an_unreachable_log_is_no_alarm(self, server, look, home, route):
        grown(server.history, 20)
        for reply in [503, 302, 401, *(["<html>Sign in</html>"] * (route == "/checkpoint"))]:
            server.lies = {route: lambda _, reply=reply: reply}
            look(status=2)
        assert sorted(path.name for path in home.work.iterdir()) == ["state", "state.lock"]

    def test_a_damaged_or_newer_state_is_left_alone(self, look, home):
        state = home.work / "state"
        newer = state.read_text().replace("monitor 1", "monitor 2")
        for text, cause in [("", "cannot be used"), (newer, "version 2 is newer")]:
            state.write_text(text)
            assert cause in look(status=2)["error"]
            assert state.read_text() == text

    def test_it_keeps_going_until_the_fork(self, auditor, server, look, home):
        flags = ["--log", server.url, "--state", "state", "--interval", "0.01", "--json"]
        process = home.spawn("verify", "monitor", *flags, *auditor.trust)
        assert json.loads(process.stdout.readline())["event"] == "unchanged"
        assert "another monitor" in look(status=2)["error"]
        server.lies = {".*": lambda _: 503}

        def let_looks_pass():  # So that none is answered half before a change and half after.
            asked = len(server.requests)
            programs.wait_for(lambda: len(server.requests) > asked + 2, "further looks")

        let_looks_pass()
        server.history = tree(20)
        let_looks_pass()
        server.lies = {}
        assert json.loads(process.stdout.readline())["size"] == 20
        server.history = grown(tree(19), 20, b"!")
        assert home.finish(process).status == 1
