"""`exec` and `keygen`, and the embedded log."""

import json
import signal
import subprocess

import pytest
from support import client
from support.agent_runs import evidence, kinds, outputs, read_until


@pytest.mark.parametrize("ordinary", [False, True])
def test_the_first_use_needs_no_set_up(make_home, ordinary):
    home = make_home(ordinary=ordinary)
    first = home.run("agent", "exec", "--", "sh", "-c", "echo hi").ok()
    policy = (home.nightlog / "log" / "policy").read_text()
    assert first.stdout == "hi\n"
    assert policy in first.stderr
    report = json.loads(home.run("verify", "run", "latest", "--json").ok().stdout)
    assert (report["verdict"], report["status"], report["findings"]) == ("verified", "done", [])
    assert (home.nightlog / "runs" / report["run"] / "provenance.log").read_text() == ""
    assert list((home.nightlog / "spool").iterdir()) == []
    assert policy not in home.run("agent", "exec", "true").ok().stderr


def test_twenty_first_runs_make_one_log(home):
    names = [f"first-{i}" for i in range(20)]
    processes = [home.spawn("agent", "exec", "--run-id", name, "echo", name) for name in names]
    results = [home.finish(process).ok() for process in processes]
    assert [result.stdout.strip() for result in results] == names
    assert sum("made a log" in result.stderr for result in results) == 1
    for name in names:
        home.run("verify", "run", name, "--require-done", "--fail-on-findings").ok()


def test_streams_status_and_arguments_pass_through_and_are_recorded(agent):
    argv = ["sh", "-c", 'cat; printf "%s" "$0" >&2; exit 7', "odd \udcff'\"\n"]
    started = agent.start("exec", "--", *argv, stdin=subprocess.PIPE)
    run = agent.finish(*started, stdin="in\0put")
    assert (run.result.status, run.result.stdout) == (7, "in\0put")
    assert run.result.stderr.endswith(argv[-1])
    assert kinds(run) == ["task", "step", "result", "seal"]
    task, step, result, seal = (commit.body for commit in run.commits)
    assert (task["model"], task["command"]) == ("scripted", "exec")
    assert task["sandbox"]["limits"]["memory"] == 512 << 20
    assert step == {"step": 1, "tool": "exec", "stdin": True}
    assert json.loads(run.commands[0]) == argv
    assert (result["exit"], result["stdout_bytes"], outputs(run)) == (7, 6, ["in\0put"])
    assert (seal["status"], seal["reason"], seal["steps"]) == ("failed", "exit status 7", 1)
    run.verify().ok()


def test_a_time_out_exits_124(agent):
    run = agent.exec("--timeout", "0.2", "--", "sleep", "600")
    assert run.result.status == 124
    assert run.of_kind("result")[0].body["timed_out"]
    assert len(evidence(run, "timeout")) == 1
    assert "--timeout" in run.seal["reason"]


def test_swallowed_denials_make_one_row_for_each_class(agent):
    code = """
import contextlib, socket
for i in range(30):
    with contextlib.suppress(OSError): open(f"/usr/bin/{i}{'x' * 200}", "w")
with contextlib.suppress(OSError): open("/etc/shadow")
socket.socket().connect_ex(("127.0.0.1", 9))
"""
    run = agent.exec("--", "python3", "-c", code).done()
    rows = agent.provenance(run.name)
    assert [row.split()[3] for row in rows] == ["filesystem", "network", "user"]
    assert all(row in run.result.stderr for row in rows)
    assert run.seal["findings"] == 3
    (denied,) = evidence(run, "filesystem")
    body = denied.body
    assert (body["count"], len(body["targets"]), body["unlisted"]) == (30, 20, 10)
    assert (len(body["target"]), body["errno"], body["source"]) == (128, "EROFS", "sandbox")
    assert json.loads(run.blob(denied, "detail"))[0]["target"] == "/usr/bin/0" + "x" * 200
    assert denied.id.hex()[:12] in rows[0]


def test_long_output_keeps_its_ends_and_its_length(agent):
    run = agent.exec("--max-output", "1k", "--", "seq", "10000").done()
    (recorded,) = outputs(run)
    assert run.result.stdout.split() == [str(n) for n in range(1, 10001)]
    assert recorded.startswith("1\n2\n") and recorded.endswith("9999\n10000\n")
    assert f"[... {len(run.result.stdout) - 1024} bytes dropped ...]" in recorded
    assert run.of_kind("result")[0].body["stdout_bytes"] == len(run.result.stdout)


def test_mounts_and_variables_are_passed_and_named(agent):
    agent.home.base.chmod(0o755)
    toolchain = agent.folder("toolchain")
    (toolchain / "bin").mkdir()
    (toolchain / "bin" / "greet").write_text('#!/bin/sh\necho "$GREETING-$OTHER"\n')
    (toolchain / "bin" / "greet").chmod(0o755)
    env = {"GREETING": "good evening", "OTHER": "not passed"}
    run = agent.exec("--mount", toolchain, "--env", "GREETING", "greet", env=env).done()
    task = run.commits[0]
    assert outputs(run) == ["good evening-\n"]
    assert (task.body["mounts"], task.body["env"]) == ([str(toolchain)], ["GREETING"])
    assert b"good evening" not in task.entry


@pytest.mark.parametrize("flag", ["--mount", "--workspace"])
def test_no_step_reaches_the_agents_own_files(user_home, flag):
    folder = user_home.work
    (folder / "settings").write_text("PRIVATE=do-not-show\n")
    (folder / "public").write_text("do-show\n")
    user_home.own()
    flags = ["--home", folder / "state", "--env-file", folder / "settings", flag, folder]
    script = f"cd {folder}; cat public settings state/agent.key state/log/policy; true"
    env = {"NIGHTLOG_IDLE_EXIT": 1}
    result = user_home.run("agent", "exec", *flags, "sh", "-c", script, env=env).ok()
    user_home.nightlog = folder / "state"
    assert result.stdout == "do-show\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_seals_cancelled_and_saves_the_patch(agent, number):
    script = "echo so far > new; echo started; sleep 600"
    name, process = agent.start("exec", "--workspace", agent.folder("w"), "sh", "-c", script)
    read_until(process.stdout, "started")
    process.send_signal(number)
    run = agent.finish(name, process)
    assert (run.result.status, run.seal["status"]) == (128 + number, "cancelled")
    assert run.of_kind("result")[0].body["cancelled"]
    assert "+so far" in run.blob(run.of_kind("patch")[0], "patch")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--run-id", "admin"], "reserved"),
        (["--run-id", "latest"], "reserved"),
        (["--run-id", "../up"], "cannot name a run"),
        (["--memory", "lots"], "--memory"),
        (["--memroy", "1g"], "--memroy"),
        (["--heuristics", "on"], "enforce, record or off"),
        (["--env", "UNSET"], "--env UNSET"),
        (["--env", "=b"], "not a variable's name"),
        (["--secret", "TZ"], "8 to"),
        (["--workspace", "absent"], "--workspace absent"),
        (["--mount", "absent"], "--mount absent"),
        (["--rules", "absent"], "absent"),
        (["--log", "http://log.invalid"], "--policy"),
    ],
)
def test_wrong_usage_gets_one_message_and_changes_nothing(home, flags, cause):
    result = home.run("agent", "exec", *flags, "--", "echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert not home.nightlog.exists()


def test_keygen_makes_converts_and_never_overwrites(home):
    made = home.run("agent", "keygen", "--name", "one", "--out", "a.key").ok()
    key = client.Key.load(home.work / "a.key")
    assert made.stdout == f"{key.vkey}\n"
    assert (home.work / "a.key").stat().st_mode & 0o777 == 0o600
    home.run("agent", "keygen", "--name", "two", "--out", "b.key", "--from", "a.key").ok()
    assert client.Key.load(home.work / "b.key").public == key.public
    again = home.run("agent", "keygen", "--name", "one", "--out", "a.key")
    assert again.status == 2 and "a.key" in again.stderr
    assert client.Key.load(home.work / "a.key").public == key.public
