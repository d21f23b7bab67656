"""Nothing runs unrecorded and nothing recorded is lost: outages, crashes and logs that lie."""

import json
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from support import client
from support.agent_runs import Agent, kinds, outputs, read_until
from support.log_proxy import LogProxy
from support.programs import wait_for

DOWN = (503, b"")
STUCK = ["sh", "-c", "echo ${TOKEN:-so far} >> work; echo started; sleep 600"]


@pytest.fixture
def proxy(agent):
    with LogProxy(agent.log) as proxy:
        agent.url = proxy.url
        yield proxy


def kill_in_step(agent, *flags, **options):
    name, process = agent.start("exec", "--workspace", agent.folder("w"), *flags, *STUCK, **options)
    read_until(process.stdout, "started")
    process.kill()
    process.wait()
    return name


def test_a_scripted_step_costs_at_most_two_requests(agent, proxy):
    agent.plan(["true"] * 5).done()
    proofs = proxy.requests.count("GET /v1/proof/consistency")
    assert (proofs, len(proxy.requests) - proxy.appends) == (1, 3)
    assert 6 <= proxy.appends <= 12  # Six, unless a result had to wait long for the next step.


@pytest.mark.parametrize("spoil", ["signature", "index", "other commit"])
def test_no_step_starts_on_a_bad_receipt(agent, proxy, spoil):
    def alter(method, _path, forward):
        status, text = forward()
        if method == "POST" and spoil == "signature":
            text = text[:-20] + (b"B" if text[-20:-19] == b"A" else b"A") + text[-19:]
        elif method == "POST" and spoil == "index":
            text = text.replace(b"index ", b"index 1")
        elif method == "POST":
            text = agent.log.client.get("/v1/receipts/0").body
        return status, text

    proxy.alter = alter
    run = agent.exec("echo", "ran")
    assert (run.result.status, run.result.stdout, proxy.appends) == (125, "", 1)
    assert "receipt" in run.result.stderr
    proxy.alter = None
    agent.exec("true").done()
    run = agent.read(run.name)
    assert run.of_kind("result")[0].body["refused"] and run.seal["status"] == "failed"


def test_what_was_hashed_is_what_runs(agent, proxy):
    definition = json.dumps({"name": "t", "description": "d", "argv": ["./t"]})
    folder = agent.folder("tools", {"t.json": definition, "t": "#!/bin/sh\necho pinned\n"})
    agent.home.run("agent", "pin", "--tools", folder).ok()

    def swap(method, _path, _forward):
        if method == "POST":  # After the check, and before the step.
            (folder / "t").write_text("#!/bin/sh\necho swapped\n")

    proxy.alter = swap
    assert outputs(agent.plan([{"tool": "t"}], "--tools", folder).done()) == ["pinned\n"]


@pytest.mark.parametrize("failure", ["down", "full", "reply lost"])
def test_an_outage_is_waited_out(agent, proxy, failure):
    def alter(method, _path, forward):
        if method == "POST" and proxy.appends > 1:
            if failure == "reply lost":
                forward()
            return (507, b"") if failure == "full" else DOWN
        return None

    proxy.alter = alter
    name, process = agent.start_plan(["echo 1 >> n", "cat n"], "--workspace", agent.folder("w"))
    read_until(process.stderr, "waiting for the log")
    assert agent.spooled() == [name]
    proxy.alter = None
    run = agent.finish(name, process).done()
    assert "the log is back" in run.result.stderr
    assert (outputs(run), agent.spooled()) == (["", "1\n"], [])


def test_the_embedded_log_is_started_again(home):
    process = home.spawn("agent", "exec", "sh", "-c", "echo started; cat", stdin=subprocess.PIPE)
    read_until(process.stdout, "started")
    home.stop_daemon(signal.SIGKILL)
    home.finish(process, "").ok()
    home.run("verify", "run", "latest", "--require-done").ok()


def test_a_log_that_is_down_at_the_start_is_given_up(agent, proxy):
    proxy.alter = lambda *_: DOWN
    run = agent.exec("--log-wait", 1, "echo", "ran")
    assert (run.result.status, run.result.stdout, agent.spooled()) == (125, "", [])
    assert "--log-wait" in run.result.stderr


def test_a_run_cancelled_in_an_outage_is_delivered_by_the_next_start(agent, proxy):
    proxy.alter = lambda method, *_: DOWN if method == "POST" else None
    name, process = agent.start("exec", "echo", "ran")
    read_until(process.stderr, "waiting for the log")
    process.terminate()
    read_until(process.stderr, "waiting for the log")
    process.terminate()
    result = agent.finish(name, process).result
    assert (result.status, result.stdout, agent.spooled()) == (125, "", [name])
    proxy.alter = None
    assert f"delivered the rest of run {name}" in agent.exec("true").done().result.stderr
    run = agent.read(name)
    assert run.seal["status"] == "cancelled" and run.of_kind("result")[0].body["refused"]


def test_a_killed_run_is_sealed_with_its_patch_by_the_next_start(agent):
    name = kill_in_step(agent)
    assert agent.read(name).verify().status == 3
    with (agent.home.nightlog / "spool" / name).open("ab") as spool:
        spool.write(b"C\0\0\0\0\0\0\1\0torn")
    (agent.home.nightlog / "runs" / name / "cut-short.draft").touch()
    started = [agent.start("exec", "true") for _ in range(3)]
    said = [agent.finish(*each).done().result.stderr for each in started]
    assert sum("interrupted" in text for text in said) == 1
    run = agent.read(name)
    assert kinds(run) == ["task", "step", "patch", "seal"]
    assert (run.seal["status"], run.seal["steps"]) == ("interrupted", 1)
    assert "unknown cause" in run.seal["reason"] and "in step 1," in run.seal["reason"]
    assert run.blob(run.commits[2], "patch").count("+so far") == 1
    run.verify().ok()
    left = agent.home.nightlog / "runs" / name
    assert ([path.name for path in left.iterdir()], agent.spooled()) == (["provenance.log"], [])


@pytest.mark.parametrize(("how", "status"), [("SIGKILL", "interrupted"), ("SIGTERM", "cancelled")])
def test_the_patch_of_a_run_that_was_cut_comes_with_a_warning(agent, how, status):
    project = agent.folder("w")
    cut, process = agent.start("exec", "--workspace", project, *STUCK)
    read_until(process.stdout, "started")
    process.send_signal(signal.Signals[how])
    process.wait()
    whole = agent.exec("--workspace", project, "touch", "other").done().name
    warning = f"run {cut} was {status}, so the files that it wrote last may be empty or cut short"
    assert warning in agent.plan(["true"], "--continue", cut).done().result.stderr
    for flags in (["--print"], ["--workspace", project, "--dry-run"], ["--workspace", project]):
        apply = ["agent", "apply", *agent.flags(), *flags]
        assert warning in agent.home.run(*apply, cut).ok().stderr
        assert "cut short" not in agent.home.run(*apply, whole).ok().stderr
    assert (project / "work").read_text() == "so far\n"


@pytest.mark.parametrize(
    ("version", "why"), [(1, "before the copy of the workspace was on disk"), (2, "needs a newer")]
)
def test_files_that_a_power_cut_took_are_not_the_runs_changes(agent, version, why):
    project = agent.folder("w", {"emptied": "mine\n", "lost": "mine\n"})
    name, process = agent.start("exec", "--workspace", project, *STUCK)
    read_until(process.stdout, "started")
    process.kill()
    process.wait()
    left = agent.home.nightlog / "runs" / name
    (left / "workspace/files/emptied").write_text("")
    (left / "workspace/files/lost").unlink()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    assert (left / "start.unsynced").read_text() == f"nightlog-unsynced 1\n{boot}"
    (left / "start.unsynced").write_text(f"nightlog-unsynced {version}\n{uuid.uuid4()}\n")
    assert why in agent.exec("true").done().result.stderr
    run = agent.read(name)
    assert (kinds(run), run.seal["status"]) == (["task", "step", "seal"], "interrupted")
    assert "the patch could not be saved" in run.seal["reason"]
    assert why in run.seal["reason"]
    run.verify().ok()
    assert sorted(path.name for path in left.iterdir()) == ["provenance.log", "unsaved"]
    assert (left / "unsaved/files/work").read_text() == "so far\n"


@pytest.mark.long
def test_a_copy_is_synced_while_its_step_runs(agent):
    name, process = agent.start("exec", "--workspace", agent.folder("w"), "--timeout", 300, *STUCK)
    read_until(process.stdout, "started")
    mark = agent.home.nightlog / "runs" / name / "start.unsynced"
    assert mark.exists()
    wait_for(lambda: not mark.exists(), "the sync", 200)
    process.kill()
    process.wait()
    agent.exec("true").done()
    assert kinds(agent.read(name)) == ["task", "step", "patch", "seal"]


def test_the_patch_of_a_killed_run_that_had_secrets_stays_local(agent):
    name = kill_in_step(agent, "--secret", "TOKEN", env={"TOKEN": "known-to-that-process"})
    agent.exec("true").done()
    (patch,) = agent.read(name).of_kind("patch")
    assert "withheld" in patch.body and "patch" not in patch.blob_hashes


def test_a_spool_that_cannot_be_delivered_is_left_alone(agent, log):
    name = kill_in_step(agent)
    spool = agent.home.nightlog / "spool" / name
    (spool.parent / "future").write_text("nightlog-spool 3\n")
    before = spool.read_bytes()
    said = Agent(agent.home, log).exec("true").done().result.stderr
    assert "another log or key" in said and "needs a newer" in said
    assert (spool.read_bytes(), agent.spooled()) == (before, ["future", name])


def test_a_live_run_is_not_touched_and_keeps_its_name(agent):
    name, process = agent.start("exec", "sh", "-c", "echo started; cat", stdin=subprocess.PIPE)
    read_until(process.stdout, "started")
    agent.exec("true").done()
    twin = agent.home.run("agent", "exec", "--run-id", name, *agent.flags(), "echo", "ran")
    assert (twin.status, twin.stdout) == (125, "") and "taken" in twin.stderr
    assert kinds(agent.finish(name, process, "").done()) == ["task", "step", "result", "seal"]


def test_a_name_that_the_log_does_not_list_is_still_refused(agent, proxy):
    agent.log.client.append(agent.log.run("unlisted").commit("task"))
    proxy.alter = lambda _, path, __: (401, b"") if path.startswith("/v1/runs") else None
    result = agent.home.run("agent", "exec", "--run-id", "unlisted", *agent.flags(), "echo", "ran")
    assert (result.status, result.stdout, agent.spooled()) == (125, "", [])
    assert "taken" in result.stderr and result.stderr.count("taken") == 1
    assert not (agent.home.nightlog / "runs" / "unlisted").exists()


def test_a_key_that_is_not_granted_runs_nothing(agent):
    key = client.Key("stranger")
    flags = [*agent.flags()[:4], "--key", key.save(agent.home.work / "key")]
    result = agent.home.run("agent", "exec", *flags, "echo", "ran")
    assert (result.status, result.stdout, agent.spooled()) == (125, "", [])
    assert str(key.vkey) in result.stderr


def test_a_stale_checkpoint_is_no_fork(agent, proxy):
    old = agent.log.client.get("/v1/checkpoints/latest").ok().body
    agent.exec("true").done()
    proxy.alter = lambda _, path, __: (200, old) if path.endswith("/latest") else None
    agent.exec("true").done()


@pytest.mark.parametrize("fault", ["false", "missing"])
def test_a_bad_proof_stops_the_agent_but_is_no_fork(agent, proxy, fault):
    def alter(_method, path, forward):
        if "/proof/consistency" not in path:
            return None
        status, proof = forward()
        at = len(proof) // 2 - 8
        while not proof[at : at + 4].isalnum():
            at += 1
        spoiled = proof[:at] + (b"1" if proof[at : at + 1] == b"0" else b"0") + proof[at + 1 :]
        return (status, spoiled) if fault == "false" else (404, b"")

    agent.exec("true").done()
    agent.log.client.append(agent.log.run(fault).commit("note"))
    proxy.alter = alter
    result = agent.exec("echo", "ran").result
    assert (result.status, result.stdout) == (125, "")
    assert "shows no fork" in result.stderr and "REWRITTEN" not in result.stderr
    assert not list(agent.home.nightlog.glob("checkpoints/*.*"))
    proxy.alter = lambda *_: None
    agent.exec("true").done()


def restore(log, backup, further_commits):
    log.stop()
    shutil.rmtree(log.dir)
    shutil.copytree(backup, log.dir)
    log.start(same_port=True)
    other = log.run("other")
    for _ in range(further_commits):
        log.client.append(other.commit("note"))


@pytest.mark.parametrize(
    ("further_commits", "words"), [(0, "LOST COMMITS"), (4, "REWRITTEN"), (9, "REWRITTEN")]
)
def test_a_log_that_goes_back_stops_every_start(home, make_log, further_commits, words):
    log = make_log()
    backup = shutil.copytree(log.dir, home.tmp / "backup")
    agent = Agent(home, log.start())
    agent.exec("true").done()
    restore(log, backup, further_commits)
    for _ in range(2):
        run = agent.exec("echo", "ran")
        assert (run.result.status, run.result.stdout, run.commits) == (125, "", [])
        assert words in run.result.stderr
    (proof,) = home.nightlog.glob("checkpoints/*.conflict")
    assert client.check_checkpoint(proof.read_text(), log.vkey) == log.client.checkpoint()
    assert proof.with_suffix(".fork").exists() == (words == "REWRITTEN")
    if words == "REWRITTEN":
        checked = home.run(
            "verify", "consistency", proof.with_suffix(".fork"), "--policy", log.policy
        )
        assert checked.status == 1 and "the log has forked" in checked.stdout + checked.stderr
    remembered = proof.with_suffix("")
    assert remembered.read_text().startswith("nightlog-checkpoint 1\nlog.invalid/test\n6\n")
    remembered.write_text("nightlog-checkpoint 2\n")
    assert "needs a newer" in agent.exec("true").result.stderr
    remembered.unlink()
    agent.exec("true").done()


def test_a_log_that_goes_back_during_a_run_stops_it(home, make_log):
    log = make_log()
    backup = shutil.copytree(log.dir, home.tmp / "backup")
    agent = Agent(home, log.start())
    name, process = agent.start("exec", "sh", "-c", "echo started; cat", stdin=subprocess.PIPE)
    read_until(process.stdout, "started")
    restore(log, backup, 0)
    result = agent.finish(name, process, "").result
    assert (result.status, agent.spooled()) == (125, [name])
    assert "LOST COMMITS" in result.stderr


@pytest.mark.parametrize("cosigns", [True, False])
def test_the_wait_for_witnesses_is_bounded(agent, proxy, cosigns):
    witness = client.Key("witness.invalid")
    policy = agent.home.work / "policy"
    policy.write_text(f"log {agent.log.vkey}\nwitness w {witness.witness_vkey}\nquorum w\n")

    def alter(_method, path, forward):
        status, text = forward()
        if cosigns and proxy.requests.count(f"GET {path}") == 3 and "receipts" in path:
            note = text.decode().partition("\n\n")[2]
            text += client.cosignature_line(witness, note, 1700000000).encode()
        return status, text

    proxy.alter = alter
    flags = ["--log", proxy.url, "--key", agent.log.writer_key_file, "--policy", policy]
    wait = ["--witness-wait", 100 if cosigns else 0.1]
    result = agent.home.run("agent", "exec", *flags, *wait, "true").ok()
    assert ("not witnessed yet" in result.stderr) != cosigns
    if cosigns:
        assert sum("receipts" in request for request in proxy.requests) == 3
