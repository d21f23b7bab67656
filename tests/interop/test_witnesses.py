"""litewitness cosigns for nightlog-logd, and `nightlog-logd witness` for Tessera."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest
from peers import TesseraLog, entry, file, flipped, program
from support import client, logs, programs


def listening_port(pid):
    """litewitness does not say which free port it got."""
    sockets = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(os.readlink(descriptor))
    for row in map(str.split, Path(f"/proc/{pid}/net/tcp").read_text().splitlines()[1:]):
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
            return int(row[1].partition(":")[2], 16)
    return None


def start_ssh_agent(home, name):
    """Starts one that holds a new key. Returns its socket and the key's fingerprint."""
    keygen, agent, add = (Path(shutil.which(f"ssh-{tool}")) for tool in ("keygen", "agent", "add"))
    key, socket = home.work / f"{name}.ssh", home.work / f"{name}.sock"
    home.run(keygen, "-q", "-t", "ed25519", "-N", "", "-f", key).ok()
    home.spawn(agent, "-D", "-a", socket)
    programs.wait_for(lambda: home.run(add, key, env={"SSH_AUTH_SOCK": socket}).status == 0, name)
    return socket, home.run(keygen, "-l", "-f", key).ok().stdout.split()[1]


def start_litewitness(log, name, log_vkey=None):
    """Returns its line for a policy."""
    home, database = log.home, ["-db", f"{name}.db"]
    origin = [*database, "-origin", log.origin]
    home.run(program("witnessctl"), "add-log", *origin).ok()
    home.run(program("witnessctl"), "add-key", *origin, "-key", log_vkey or log.vkey).ok()
    socket, fingerprint = start_ssh_agent(home, name)
    flags = ["-name", f"witness.invalid/{name}", "-ssh-agent", socket, "-key", fingerprint]
    output = home.work / f"{name}.out"
    with output.open("w") as stream:
        flags += [*database, "-listen", "127.0.0.1:0"]
        process = home.spawn(program("litewitness"), *flags, stderr=stream)

    def port():
        assert process.poll() is None, output.read_text()
        return listening_port(process.pid)

    url = f"http://127.0.0.1:{programs.wait_for(port, 'litewitness to listen')}"
    vkey = re.search(r'vkey="?([^\s"]+)', output.read_text())[1]
    return f"witness {name} {vkey} {url}\n"


def start_our_witness(home, log_vkey):
    """Returns its line for a policy, under the name `ours`."""
    key = client.Key("witness.invalid/ours").save(home.work / "ours.key")
    policy = file(home, f"log {log_vkey}\nquorum none\n")
    flags = ["--dir", "ours", "--key", key, "--policy", policy, "--listen", "127.0.0.1:0"]
    vkey = home.spawn("logd", "witness", *flags).stdout.readline().strip()
    return f"witness ours {vkey} {(home.work / 'ours/url').read_text().strip()}\n"


def serve_with(log, *lines):
    log.policy.write_text(f"log {log.vkey}\n" + "".join(lines))
    log.restart("--witnesses", log.policy)


def witnessed(log, size):
    """Waits for a checkpoint of that size that meets the quorum."""

    def reached():
        reply = log.client.get("/checkpoint")
        return reply.status == 200 and reply.text.split("\n")[1] == str(size) and reply.text

    return programs.wait_for(reached, f"a witnessed checkpoint of size {size}")


def cosigners(report):
    return sorted(witness["name"] for witness in report["witnesses"])


def night(log):
    run = log.run("night")
    return log.client.append(run.commit("task"), run.seal()).checkpoint.size


def trouble(log, name):
    """Waits for /health to say what is wrong with a witness."""

    def said():
        witnesses = log.client.get("/health").json()["witnesses"]
        return next(witness for witness in witnesses if witness["name"] == name).get("trouble")

    return programs.wait_for(said, f"trouble with {name}")


def test_litewitness_follows_the_log_across_tiles_and_restarts(log):
    serve_with(log, start_litewitness(log, "lite"), "quorum lite\n")
    size = 2
    for count in (1, 253, 1, 400):
        witnessed(log, size)
        logs.fill(log, f"from-{size}", count)
        size += count
        if size == 257:
            log.restart("--witnesses", log.policy)
    witnessed(log, size)
    report = logs.verify(log, "checkpoint", "--log", log.url)
    assert (report["size"], report["witnessed"], cosigners(report)) == (size, True, ["lite"])


def test_a_quorum_of_litewitness_and_ours(log):
    lines = [start_litewitness(log, "lite"), start_our_witness(log.home, log.vkey)]
    serve_with(log, *lines, "group both all lite ours\n", "quorum both\n")
    note = witnessed(log, night(log))
    logs.verify(log, "export", "night", "--log", log.url, "--out", "bundle")
    for source in (["--log", log.url], ["--bundle", "bundle"]):
        report = logs.verify(log, "run", "night", *source)
        assert cosigners(report["log"]) == ["lite", "ours"]

    line, signature = re.search("\u2014 witness.invalid/lite (.*)\n", note).group(0, 1)
    logs.verify(log, "checkpoint", file(log.home, note.replace(line, "")), status=3)
    for offset in (11, -2):  # In the timestamp, and in the signature.
        altered = note.replace(signature, client.b64(flipped(client.unb64(signature), offset)))
        logs.verify(log, "checkpoint", file(log.home, altered), status=1)


def test_no_quorum_from_a_litewitness_that_trusts_another_key(log):
    serve_with(log, start_litewitness(log, "lite", client.Key(log.origin).vkey), "quorum lite\n")
    night(log)
    programs.wait_for(lambda: "403" in trouble(log, "lite"), "a refusal")
    assert log.client.get("/checkpoint").status == 503
    assert "witnessed" in str(logs.verify(log, "run", "night", "--log", log.url, status=3))


def test_no_quorum_from_litewitness_for_a_fork(log):
    line = start_litewitness(log, "lite")
    log.stop()
    backup = shutil.copytree(log.dir, log.home.work / "backup")
    serve_with(log, line, "quorum lite\n")
    witnessed(log, night(log))
    log.stop()
    shutil.rmtree(log.dir)
    backup.rename(log.dir)
    logs.fill(log.start(), "another", 5)
    serve_with(log, line, "quorum lite\n")
    programs.wait_for(lambda: log.client.get("/health").json()["status"] == "alarm", "the alarm")
    assert log.client.get("/checkpoint").status == 503


@pytest.fixture
def tessera(home):
    """A TesseraLog, and a policy whose quorum is our witness."""
    key = client.Key("tessera.invalid/log")
    policy = f"log {key.vkey}\n{start_our_witness(home, key.vkey)}quorum ours\n"
    return TesseraLog(home, key), file(home, policy)


def grow_and_check(log, policy, size):
    """The exit status of `nightlog-verify checkpoint` once the log has that size."""
    log.grow(size, policy)
    return log.home.run("verify", "checkpoint", log.dir / "checkpoint", "--policy", policy).status


def test_tessera_gets_cosignatures_from_our_witness(tessera):
    log, policy = tessera
    assert [grow_and_check(log, policy, size) for size in (1, 256, 300)] == [0, 0, 0]


def test_tessera_gets_none_for_a_fork(tessera):
    log, policy = tessera
    assert grow_and_check(log, policy, 5) == 0
    for content, status in ((lambda i: entry(i + 1), 3), (entry, 0)):
        copy = TesseraLog(log.home, log.key).grow(5, content=content)
        assert grow_and_check(copy, policy, 9) == status
