"""--profile dev: one sandbox for the run. tests/docker/ runs these too."""

import json
import os
import signal
import socket
from pathlib import Path

import pytest
from support import programs
from support.file_server import FileServer
from support.matrix import USERS, open_bench

DEV = ("--profile", "dev")
every_user = pytest.mark.parametrize("bench", USERS, indirect=True)
SERVER = "python3 -um http.server -b 127.0.0.1 8123"
AWAIT_SERVER = "until (: >/dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.05; done"
GET = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"


@pytest.fixture
def bench(request):
    with open_bench(getattr(request, "param", "root")) as opened:
        yield opened


def await_exit(pid_file):
    return f"while [ -e /proc/$(<{pid_file}) ]; do sleep 0.05; done"


@every_user
def test_a_server_started_in_one_step_answers_in_the_next(bench):
    steps = [
        f"echo built >~/cache; echo new >/tmp/page; cd /tmp; {SERVER} &",
        AWAIT_SERVER,
        f"{GET} http://127.0.0.1:8123/page",
        "cat ~/cache; pwd; echo two >>file",
    ]
    run = bench.plan(steps, *DEV, "--workspace", bench.project)
    assert (run.output(3), run.output(4)) == ("new\n\n", "built\n/workspace\n")
    assert (run.report["findings"], run.report["warnings"]) == ([], [])
    assert run.changes() == {"file": "modified"}
    assert run.report["sandbox"]["profile"] == "dev"

    assert [run.ending(step).get("background") for step in (1, 2, 3, 4)] == [1, None, None, None]
    assert run.report["unfinished_background"] == []
    (left,) = run.report["leftovers"]
    assert (left["step"], left["command"]) == (1, SERVER)
    assert b'"GET /page HTTP/1.1" 200' in run.one("background")["blobs"]["stderr"]
    assert SERVER in bench.home.run("verify", "run", run.name, "--fail-on-findings").ok().stdout
    assert os.listdir(bench.home.nightlog / "runs" / run.name) == ["provenance.log"]


def test_late_evidence_joins_the_row_of_the_step_that_started_the_process(bench):
    first = "mkdir $TOOLS/a; mkfifo ~/go; (read <~/go; mkdir $TOOLS/b) & echo $! >~/pid"
    run = bench.plan([first, "echo >~/go; " + await_exit("~/pid")], *DEV)
    assert run.found(1) == {f"filesystem blocked create $TOOLS/{name}" for name in "ab"}
    assert (len(run.report["findings"]), len(run.provenance)) == (1, 1)
    assert "tools/b" in run.provenance[0]
    assert "killed" not in run.one("background")["body"] and run.report["leftovers"] == []


def test_a_secret_in_late_output_is_masked_and_is_that_steps(bench):
    first = "mkfifo ~/go; (read <~/go; echo $TOKEN) & echo $! >~/pid"
    steps = [first, "echo >~/go; " + await_exit("~/pid"), "true"]
    run = bench.plan(steps, *DEV, "--secret", "TOKEN", env={"TOKEN": "long-enough-to-mask"})
    assert run.one("background")["blobs"]["stdout"].startswith(b"[masked:TOKEN:")
    assert [(row["step"], row["class"]) for row in run.report["warnings"]] == [(1, "secret")]


def test_the_list_of_leftovers_is_bounded(bench):
    script = r"for i in {1..210}; do (exec -a $(printf '\1%.0s' {1..999}) sleep 600) & done"
    background = bench.plan([script], *DEV).one("background")
    assert background["body"]["killed"] >= 210
    assert len(json.loads(background["blobs"]["processes"])) == 200


def test_the_proxy_knows_whose_each_connection_is(bench):
    with FileServer() as server:
        fetch = f"{GET} http://{server.host}/; {GET} http://late.invalid/"
        first = f"mkfifo ~/go; (read <~/go; {fetch}) & echo $! >~/pid"
        second = f"echo >~/go; {GET} http://own.invalid/; " + await_exit("~/pid")
        run = bench.plan([first, second], *DEV, "--allow-host", server.host)
    assert run.found(1) == {"network blocked connect late.invalid:80"}
    assert run.found(2) == {"network blocked connect own.invalid:80"}
    assert [each["target"] for each in run.one("background")["body"]["connections"]] == [
        server.host
    ]
    assert "connections" not in run.ending(2)


def test_a_closed_port_matters_only_if_the_host_listens_on_it(bench):
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in (listening, bound)]
        run = bench.plan([f": >/dev/tcp/127.0.0.1/{port}" for port in ports], *DEV)
    assert run.found(1, "warnings") == {f"network noted connect 127.0.0.1:{ports[0]}"}
    assert (run.report["findings"], len(run.report["warnings"])) == ([], 1)


def test_the_list_of_users_is_a_stand_in(bench):
    run = bench.plan(["cut -d: -f1,6 /etc/passwd; id -un", "cat /etc/shadow"], *DEV)
    assert (run.output(1), run.found(1)) == ("root:/root\nagent:/home/agent\nagent\n", set())
    assert run.found(2) == {"user blocked read /etc/shadow"}


def test_home_and_tmp_count_against_the_disk(bench):
    fill = "head -c 600K /dev/zero >{}/big"
    run = bench.plan([fill.format("~"), fill.format("/tmp") + "; sleep 600"], *DEV, "--disk", "1m")
    assert (run.found(1), run.found(2)) == (set(), {"resource killed exceed disk"})


def test_a_pinned_tool_does_not_disturb_what_runs(bench):
    folder = bench.home.work / "pinned"
    folder.mkdir()
    (folder / "hi.json").write_text('{"name": "hi", "description": "Greets.", "argv": ["./hi"]}')
    (folder / "hi").write_text("#!/bin/sh\necho hi\n")
    bench.home.run("agent", "pin", "--tools", folder).ok()
    steps = ["sleep 600 & echo $! >~/pid", {"tool": "hi"}, "kill -0 $(<~/pid)"]
    run = bench.plan(steps, *DEV, "--tools", folder)
    assert (run.output(2), run.ending(3)["exit"], run.report["warnings"]) == ("hi\n", 0, [])


def first_process(bench, name):
    """The sandbox's process 1 on the host: the parent of the orphan with that name."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if bench.mark in (folder / "environ").read_bytes().split(b"\0"):
                fields = (folder / "stat").read_text().split()
                parent = Path(f"/proc/{fields[3]}/comm").read_text()
                if (fields[1], parent) == (f"({name})", "init\n"):
                    return int(fields[3])
        except OSError:
            continue
    return None


def test_a_sandbox_that_dies_is_in_the_record_and_is_replaced(bench):
    steps = ["echo kept >~/file", "exec sleep 600", "cat ~/file"]
    name, agent = bench.start(steps, *DEV)
    bench.await_processes(agent, "sleep")
    os.kill(first_process(bench, "sleep"), signal.SIGKILL)
    run = bench.finish(name, agent)
    assert run.found(2, "warnings") == {"resource noted lose sandbox"}
    assert (run.ending(2)["signal"], run.output(3)) == (signal.SIGKILL, "kept\n")


@every_user
def test_nothing_survives_the_agents_death(bench):
    name, agent = bench.start(["echo x >~/file; setsid sleep 600 &", "probe timeout"], *DEV)
    bench.await_processes(agent, "sleep", "probe")
    agent.kill()
    programs.wait_for(lambda: not bench.processes(), "the steps to die")
    agent.wait()
    bench.plan(["true"])
    report = json.loads(bench.home.run("verify", "run", name, "--json").ok().stdout)
    assert (report["status"], report["unfinished_steps"]) == ("interrupted", [2])
    assert report["unfinished_background"] == [1]
    assert "Step 1 left processes" in bench.home.run("verify", "run", name).stdout
    assert os.listdir(bench.home.nightlog / "runs" / name) == ["provenance.log"]
