"""The spool: what is synced is sent at once, and damage to it never passes unnoticed."""

import json
import os
import subprocess
import threading

import pytest
from support import programs
from support.agent_runs import kinds, read_until
from support.log_proxy import LogProxy
from support.model_server import ModelServer, answer, shell
from support.reports import lines, verify, wait_for_forwarders

MARKS = slice(17, 81)
NOTE = {"kind": "note"}
INCOMPLETE = 3


@pytest.fixture
def proxy(agent):
    with LogProxy(agent.log) as proxy:
        agent.url = proxy.url
        yield proxy


@pytest.fixture
def name(request):
    return "".join(c if c.isalnum() else "-" for c in request.node.name)[-80:].strip("-")


def test_a_result_reaches_the_log_before_the_model_replies(agent):
    asked, release = threading.Event(), threading.Event()

    def slow(_request):
        asked.set()
        release.wait(programs.TIMEOUT_S)
        return answer("Done")

    with ModelServer([shell("touch /usr/x"), slow]) as model:
        name, process = agent.start("run", "A task", env=model.env)
        assert asked.wait(programs.TIMEOUT_S)
        programs.wait_for(lambda: {"evidence", "result"} <= set(kinds(agent.read(name))))
        assert process.poll() is None and len(agent.read(name).of_kind("plan")) == 1
        release.set()
        agent.finish(name, process).done()


def test_a_log_that_hangs_holds_up_neither_the_spool_nor_the_model(agent, proxy):
    release = threading.Event()

    def hang(method, _path, _forward):
        if method == "POST":
            release.wait(programs.TIMEOUT_S)

    def hang_after_the_step(method, _path, forward):
        reply = forward()
        if method == "POST" and "step" in kinds(agent.read(name)):
            proxy.alter = hang
        return reply

    with ModelServer([shell("true"), answer("The last words")]) as model:
        name = "hanging"
        proxy.alter = hang_after_the_step
        arguments = ["run", "--run-id", name, *agent.flags(), "A task"]
        process = agent.home.spawn("agent", *arguments, env=model.env)
        spool = agent.home.nightlog / "spool" / name
        programs.wait_for(lambda: spool.exists() and b"dseal" in spool.read_bytes(), "the seal")
        assert "result" not in kinds(agent.read(name))
        release.set()
        assert agent.finish(name, process).done().answer == "The last words"


def record(agent, name, text, *flags):
    return agent.home.run("agent", "record", "--run-id", name, *agent.flags(), *flags, stdin=text)


def hook(agent, session, event):
    payload = json.dumps({"session_id": session, "hook_event_name": event})
    return agent.home.run("agent", "hook", *agent.flags(), stdin=payload)


def spool_in_outage(agent, proxy, name, writes):
    """One write for each hook event. The forwarders are ended, so the file stays as it is."""
    proxy.alter = lambda *_: (503, b"")
    for _ in range(writes):
        hook(agent, name, "Stop").ok()
    locks = (agent.home.nightlog / "couriers").rename(agent.home.tmp / "locks")
    programs.wait_for(lambda: not any(map(programs.is_locked, locks.iterdir())), "their end")
    proxy.alter = None
    return agent.home.nightlog / "spool" / f"hook-{name}"


def offsets(data):
    """Where each record with commits begins."""
    found, at = [], MARKS.stop if data.startswith(b"nightlog-spool 2") else MARKS.start
    while at < len(data) and data[at]:
        found += [at] if data[at] == ord("C") else []
        at += 41 + int.from_bytes(data[at + 1 : at + 9], "big")
    return found


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def as_version_1(data):
    return b"nightlog-spool 1\n" + data[MARKS.stop :]


DAMAGE = {  # How many of the three writes stay intact, and how to damage the next.
    "first record": (0, lambda data, at: flip(data, at + 100)),
    "a length": (1, lambda data, at: flip(data, at + 3)),
    "last record": (2, lambda data, at: flip(data, at + 100)),
    "last length": (2, lambda data, at: flip(data, at + 3)),
    "zeroed": (1, lambda data, at: data[:at].ljust(len(data), b"\0")),
    "truncated": (1, lambda data, at: data[:at]),
}
# Version 1 does not say how long it was.
CASES = [(2, how) for how in DAMAGE] + [(1, how) for how in DAMAGE if how != "truncated"]


@pytest.mark.parametrize(("version", "how"), CASES)
def test_a_damaged_run_is_delivered_in_part_and_never_sealed(agent, proxy, name, version, how):
    intact, spoil = DAMAGE[how]
    spool = spool_in_outage(agent, proxy, name, 3)
    data = as_version_1(spool.read_bytes()) if version == 1 else spool.read_bytes()
    at = offsets(data)[intact]
    spool.write_bytes(spoil(data, at))
    message = f"{spool} is damaged at offset {at}."

    refused = record(agent, spool.name, lines(NOTE), "--seal")
    assert (refused.status, refused.stdout) == (1, "") and message in refused.stderr
    said = agent.exec("true").done().result.stderr
    assert message in said and "move it elsewhere" in said
    assert spool.read_bytes() == spoil(data, at)
    if intact:
        assert kinds(agent.read(spool.name)) == ["task", *["reported"] * intact]
        assert verify(agent, spool.name).status == INCOMPLETE
    else:
        assert agent.log.client.get(f"/v1/runs/{spool.name}").status == 404

    spool.unlink()
    assert record(agent, spool.name, "", "--seal").status == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_spool_with_a_torn_tail_is_continued(agent, proxy, name, version):
    spool = spool_in_outage(agent, proxy, name, 2)
    data = as_version_1(spool.read_bytes()) if version == 1 else spool.read_bytes()
    spool.write_bytes(data + data[offsets(data)[1] : -7])
    record(agent, spool.name, lines(NOTE), "--seal").ok()
    assert kinds(agent.read(spool.name)) == ["task", *["reported"] * 3, "seal"]
    verify(agent, spool.name).ok()


@pytest.mark.parametrize("how", ["flipped", "emptied"])
def test_a_conversation_goes_on_after_damage(agent, proxy, name, how):
    spool = spool_in_outage(agent, proxy, name, 2)
    data = spool.read_bytes()
    spool.write_bytes(flip(data, len(data) - 1) if how == "flipped" else b"")
    told = hook(agent, name, "Stop")
    assert told.status == 1 and str(spool) in told.stderr
    later = told.stderr.partition("goes on in run ")[2].partition(",")[0]
    hook(agent, name, "SessionEnd").ok()
    wait_for_forwarders(agent.home)
    assert kinds(agent.read(later)) == ["task", "reported", "reported", "seal"]
    verify(agent, later).ok()
    assert agent.spooled() == [spool.name]


def test_a_killed_run_with_a_damaged_spool_is_not_sealed(agent):
    name, process = agent.start("exec", "sh", "-c", "echo started; cat", stdin=subprocess.PIPE)
    read_until(process.stdout, "started")
    process.kill()
    process.wait()
    spool = agent.home.nightlog / "spool" / name
    data = spool.read_bytes()
    spool.write_bytes(flip(data, offsets(data)[-1] + 50))
    said = agent.exec("true").done().result.stderr
    assert f"{spool} is damaged" in said and "THE LOG" not in said
    assert kinds(agent.read(name)) == ["task", "step"]
    assert verify(agent, name).status == INCOMPLETE


def test_a_forwarder_gets_the_settings_of_an_env_file(agent, name):
    settings = agent.home.work / "settings"
    flags = agent.flags()
    pairs = zip(flags[::2], flags[1::2], strict=True)
    settings.write_text("".join(f"NIGHTLOG_{flag[2:].upper()}={value}\n" for flag, value in pairs))
    payload = json.dumps({"session_id": name, "hook_event_name": "SessionEnd"})
    agent.home.run("agent", "hook", "--env-file", settings, stdin=payload).ok()
    wait_for_forwarders(agent.home)
    verify(agent, f"hook-{name}").ok()


def test_a_reader_that_has_stopped_does_not_hold_up_the_evidence(agent):
    """As when the agent's messages go to a pager, or the terminal is paused."""
    script = "for x in a b c; do until test -e $x; do sleep 0.02; done; touch /usr/$x; done"
    steps = {"steps": [{"tool": "shell", "command": f"touch began; {script}", "may_fail": True}]}
    (agent.home.work / "plan.json").write_text(json.dumps(steps))
    (agent.home.work / "w").mkdir()
    ours, theirs = os.pipe()
    name, process = agent.start("run", "--plan", "plan.json", "--workspace", "w", stderr=theirs)
    files = agent.home.nightlog / "runs" / name / "workspace" / "files"
    programs.wait_for((files / "began").exists, "the step")
    with open(f"/proc/self/fd/{theirs}", "wb", buffering=0) as filler:
        os.set_blocking(filler.fileno(), False)
        while filler.write(b"."):
            pass
    os.close(theirs)

    for count, target in enumerate("abc", 1):
        (files / target).touch()
        programs.wait_for(lambda n=count: len(agent.read(name).of_kind("evidence")) >= n, target)
    with open(ours) as reader:
        assert reader.read().count("write /usr/a") == 1
    assert process.wait(programs.TIMEOUT_S) == 0
