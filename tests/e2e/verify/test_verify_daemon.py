"""The verifier against the real daemon and the folder that it writes."""

import concurrent.futures
import re
import shutil
import threading

import pytest
from support import client
from support.auditor import auditor_fixture  # noqa: F401
from support.dishonest_log import flipped

COMMANDS = [["run", "night"], ["audit"]]


def write_night(log, name="night", steps=2):
    run = log.run(name)
    commits = [run.commit("task", {"model": "scripted"}, {"task": b"count to %d" % steps})]
    for step in range(1, steps + 1):
        blobs = {"command": b"echo %d" % step} if step % 50 < 3 else None
        commits.append(run.commit("step", {"step": step}, blobs))
    commits.append(run.seal(blobs={"answer": b"counted"}))
    for start in range(0, len(commits), 100):
        log.client.append(*commits[start : start + 100])
    return commits


def sources(log):
    return [["--log", log.url], ["--dir", log.dir]]


@pytest.fixture
def log(log, auditor):
    auditor.trusting(log.policy.read_text())
    return log


def test_every_source_gives_the_same_report_across_tiles_and_segments(auditor, log):
    log.restart("--segment-size", "65536")
    sparse = log.run("sparse")
    log.client.append(sparse.commit("task"))
    write_night(log, "before", 300)
    since = auditor.file(log.client.checkpoint().note)
    log.client.append(sparse.commit("step"))
    write_night(log, steps=600)
    log.client.append(sparse.seal())
    assert len(list((log.dir / "segments").iterdir())) > 1
    for run, commits in [("night", 602), ("sparse", 3)]:
        auditor.json("export", run, "--out", "b", "--log", log.url, "--since", since)
        flags = [*sources(log), ["--bundle", "b"]]
        reports = [auditor.json("run", run, *source, "--since", since) for source in flags]
        assert reports[0] == reports[1] == reports[2] and reports[0]["commits"] == commits
    listed = log.client.get("/v1/runs").json()["runs"]
    for source in sources(log):
        assert auditor.json("run", "latest", *source)["run"] == "night"
        audited = auditor.json("audit", *source, "--since", since)["runs"]
        fields = ["run", "commits", "head", "status", "first_index", "signer"]
        assert [[run[f] for f in fields] for run in audited] == [
            [run[f] for f in fields] for run in reversed(listed) if run["run"] != "admin"
        ]


def test_the_standard_commands(auditor, log):
    old = auditor.file(log.client.checkpoint().note)
    auditor.json("monitor", "--log", log.url, "--state", "state", "--once")
    seal = write_night(log)[-1]
    receipt = auditor.file(log.client.append(seal).text)
    assert auditor.json("proof", receipt, "--entry", auditor.file(seal.entry))["index"] == 5
    assert auditor.json("checkpoint", "--log", log.url, "--out", "new")["size"] == 6
    auditor.json("consistency", old, "new", "--log", log.url)
    assert auditor.json("monitor", "--log", log.url, "--state", "state", "--once")["size"] == 6
    assert auditor.text("show", seal.id.hex(), "--log", log.url, "--blob", "answer") == "counted"


def test_a_run_without_a_seal_is_incomplete_and_listed_as_open(auditor, log):
    log.client.append(log.run("night").commit("task"))
    for source in sources(log):
        assert auditor.text("run", "latest", *source, status=3).startswith("incomplete")
        assert re.search(r"open +night", auditor.text("audit", *source))


def test_history_outlives_erasure_revocation_and_a_new_root(auditor, log):
    commits, admin = write_night(log), log.admin()
    genesis = ["--root", admin.key.vkey]
    log.client.append(
        admin.hand_over(client.Key("new-root")),
        admin.erase([commits[0].blob_hashes["task"], commits[3].blob_hashes["answer"]], "GDPR"),
        admin.revoke(log.writer.vkey),
    )
    auditor.json("export", "night", "--out", "b", "--log", log.url)
    for source in [*sources(log), ["--bundle", "b"]]:
        report = auditor.json("run", "night", *source, *genesis)
        assert (report["erased"], report["task"], report["revoked_at"]) == (2, None, 8)
        assert re.search(r"2 blobs erased on .*: GDPR", auditor.text("run", "night", *source))
    for source in sources(log):
        assert auditor.json("audit", *source, *genesis)["erased"] == 2


def test_with_no_source_it_reads_the_homes_log_and_says_so(log, home):
    write_night(log)
    log.stop()
    shutil.copytree(log.dir, home.nightlog / "log")
    for command in (["run", "latest"], ["audit"]):
        text = home.run("verify", *command).ok().stdout
        assert f"{home.nightlog}/log under its own policy" in text


def test_a_read_token_is_needed_and_its_lack_is_no_verdict(auditor, log):
    write_night(log)
    token = auditor.file("a-token-for-auditors\n")
    token.chmod(0o600)
    log.restart("--read-token-file", token)
    for command in COMMANDS:
        assert "--read-token-file" in auditor.text(*command, "--log", log.url, status=2)
        auditor.json(*command, "--log", log.url, "--read-token-file", token)


def test_it_reads_while_the_daemon_appends(auditor, log):
    log.restart("--segment-size", "65536")
    run, stop = log.run("busy"), threading.Event()
    log.client.append(run.commit("task"))

    def write():
        while not stop.wait(0.001):
            log.client.append(run.commit("step", {"noise": client.make_blob(b"") * 8}, {"b": b"x"}))

    with concurrent.futures.ThreadPoolExecutor() as threads:
        writer = threads.submit(write)
        try:
            for source in sources(log) * 2:
                auditor.json("audit", *source)
                auditor.json("run", "busy", *source, status=3)
        finally:
            stop.set()
        writer.result()


def test_a_restored_backup_raises_the_alarm(auditor, log, home):
    write_night(log)
    log.stop()
    shutil.copytree(log.dir, home.work / "backup")
    write_night(log.start(), "lost")
    auditor.json("monitor", "--log", log.url, "--state", "state", "--once")
    log.stop()
    shutil.rmtree(log.dir)
    shutil.copytree(home.work / "backup", log.dir)
    log.start()
    for then_writes in (None, "instead", "beyond"):
        if then_writes:
            write_night(log, then_writes)
        auditor.failure("monitor", "--log", log.url, "--state", "state", "--once")
        for source in sources(log):
            assert "--since" in auditor.failure("run", "night", *source, "--since", "state")


@pytest.mark.parametrize("stride", [61, pytest.param(1, marks=pytest.mark.long)])
def test_a_changed_stored_byte_fails_and_names_the_place(auditor, log, stride):
    write_night(log)
    log.stop()
    path = next((log.dir / "segments").iterdir())
    stored = path.read_bytes()
    for at in [*range(0, len(stored), stride), len(stored) - 1]:
        path.write_bytes(flipped(stored, at))
        for command in COMMANDS:
            cause = auditor.failure(*command, "--dir", log.dir)
            assert int(re.search(rf"{path} at offset (\d+)", cause)[1]) <= at


def test_a_changed_or_missing_blob_is_named(auditor, log):
    write_night(log)
    log.stop()
    path = next((log.dir / "blobs").iterdir())
    stored = path.read_bytes()
    for content, status in [
        (flipped(stored, stored.index(b"echo 2")), 1),
        (flipped(stored, 9), 1),
        (stored[:12] + bytes(len(stored) - 12), 3),
        (stored[:-1], 3),
    ]:
        path.write_bytes(content)
        for command in COMMANDS:
            assert f"{path} at offset" in auditor.text(*command, "--dir", log.dir, status=status)


def test_a_shortened_folder_never_verifies(auditor, log):
    write_night(log)
    since = ["--since", auditor.file(log.client.checkpoint().note)]
    log.stop()
    path = next((log.dir / "segments").iterdir())
    stored = path.read_bytes()
    boundaries = [0, *(match.start() for match in re.finditer(b"GRUP|CKPT", stored))]
    for flags in ([], since):
        for end in boundaries:
            path.write_bytes(stored[:end])
            auditor.failure("audit", "--dir", log.dir, *flags)
            assert auditor.home.run(
                "verify", "run", "night", "--dir", log.dir, *auditor.trust
            ).status
        (log.dir / "head").unlink(missing_ok=True)


def test_an_unsigned_or_torn_tail_is_ignored(auditor, log):
    write_night(log)
    log.stop()
    head = (log.dir / "head").read_bytes()
    write_night(log.start(), "unsigned")
    log.stop()
    (log.dir / "head").write_bytes(head)
    path = next((log.dir / "segments").iterdir())
    stored = path.read_bytes()
    for end in (stored.rindex(b"CKPT"), stored.rindex(b"GRUP") + 30):
        path.write_bytes(stored[:end])
        assert auditor.json("run", "latest", "--dir", log.dir)["run"] == "night"
        assert auditor.json("audit", "--dir", log.dir)["size"] == 6


def test_a_damaged_index_changes_nothing(auditor, log):
    write_night(log)
    log.stop()
    before = auditor.json("run", "night", "--dir", log.dir)
    files = [path for path in (log.dir / "index").rglob("*") if path.is_file()]
    for path in files:
        path.write_bytes(b"\xff" * path.stat().st_size)
    assert files and auditor.json("run", "night", "--dir", log.dir) == before
