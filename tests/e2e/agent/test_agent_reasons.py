"""Why a run was stopped, as its seal and its task's status say; and why tasks are held."""

import contextlib
import os
import signal
import subprocess
import threading

import pytest
from support.agent_runs import read_until
from support.log_proxy import LogProxy
from support.model_server import ModelServer, Raw, answer, error, shell
from support.programs import TIMEOUT_S, wait_for
from support.service import STUCK, Service, plan

HANGUP = "SIGHUP, as when a terminal is closed"
SIGNALS = [(signal.SIGTERM, "SIGTERM"), (signal.SIGINT, "SIGINT"), (signal.SIGHUP, HANGUP)]
SLEEP = "echo started; sleep 600"


def serve(agent, **options):
    return Service(agent.home, *agent.flags(), "--timeout", 900, **options).start()


def ending(agent, service, task):
    """The seal's status and reason, which the task's status must have too."""
    status, seal = service.finished(task), agent.read(task).seal
    assert (status["state"], status["reason"]) == (seal["status"], seal["reason"])
    return seal["status"], seal["reason"]


def stall(service):
    return service.request("GET", "/health").json().get("reason")


@pytest.mark.parametrize(("number", "name"), SIGNALS)
def test_a_signal_to_exec(agent, number, name):
    run, process = agent.start("exec", "sh", "-c", SLEEP)
    read_until(process.stdout, "started")
    process.send_signal(number)
    assert agent.finish(run, process).seal["reason"] == f"stopped by {name}, in step 1"


def test_a_signal_to_a_run_that_waits_for_its_model(agent):
    with ModelServer([shell("true"), Raw(stall=True)]) as model:
        run, process = agent.start("run", "Task", env=model.env)
        wait_for(model.stalling.is_set, "the second request")
        process.terminate()
        assert agent.finish(run, process).seal["reason"] == "stopped by SIGTERM, before step 2"


@pytest.mark.parametrize("closed", [False, True])
def test_ctrl_c_and_a_closed_terminal(agent, closed):
    ours, theirs = os.openpty()
    # The first terminal that the leader of a session opens becomes its own.
    script = f'exec "$0" "$@" <> {os.ttyname(theirs)} >&0 2>&0'
    arguments = ["exec", "--run-id", (run := f"terminal-{closed}"), *agent.flags()]
    command = ["sh", "-c", script, agent.home.program("agent"), *arguments, "sh", "-c", SLEEP]
    process = subprocess.Popen(command, env=agent.home.environment(), start_new_session=True)
    agent.home.processes.append(process)
    with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb"):
        shown = b""
        while b"started" not in shown:
            shown += terminal.read(100)
        if not closed:
            terminal.write(b"\x03")
            process.wait(TIMEOUT_S)
    process.wait(TIMEOUT_S)
    cause = f"stopped by {HANGUP}" if closed else "cancelled by the user with Ctrl-C"
    assert agent.read(run).seal["reason"] == f"{cause}, in step 1"


@pytest.mark.parametrize(("number", "name"), SIGNALS)
def test_a_signal_to_serve(agent, number, name):
    with ModelServer([shell(STUCK)]) as model:
        service = serve(agent, env=model.env)
        tasks = [service.submit(task="Sleep"), service.submit(plan=plan(STUCK))]
        for task in tasks:
            service.stuck(task)
        service.process.send_signal(number)
        assert service.wait() == 0
        service.start()
    reason = f"the service was stopped by {name}, in step 1"
    assert [ending(agent, service, task) for task in tasks] == [("cancelled", reason)] * 2
    service.stop()


@pytest.mark.parametrize(
    ("number", "status", "reason"),
    [
        (None, "cancelled", "cancelled by the user with POST /cancel, in step 1"),
        (signal.SIGTERM, "cancelled", "stopped by SIGTERM, in step 1"),
        (signal.SIGKILL, "interrupted", "its worker died of signal 9, in step 1"),
        (signal.SIGUSR1, "interrupted", "its worker died of signal 10, in step 1"),
    ],
)
def test_one_task_is_stopped(agent, number, status, reason):
    service = serve(agent)
    task = service.submit(plan=plan(STUCK))
    worker = service.stuck(task)[0]
    if number:
        os.kill(worker, number)
    else:
        service.cancel(task)
    found = ending(agent, service, task)
    assert (found[0], found[1].removesuffix(", which may have run in part")) == (status, reason)
    assert os.listdir(agent.home.nightlog / "runs" / task) == ["provenance.log"]
    service.stop()


def test_a_worker_that_the_service_had_to_kill(agent):
    service = serve(agent)
    task = service.submit(plan=plan(STUCK))
    os.kill(service.stuck(task)[0], signal.SIGSTOP)
    service.process.send_signal(signal.SIGINT)
    status, reason = ending(agent, service.stop().start(), task)
    assert status == "interrupted" and reason.startswith("the service was stopped by SIG")
    assert "its worker was killed before it had sealed the run" in reason
    service.stop()


def test_health_says_when_tasks_wait_for_the_log(agent):
    with LogProxy(agent.log) as proxy:
        agent.url, proxy.alter = proxy.url, lambda *_: (503, b"")
        service = serve(agent)
        wait_for(lambda: "waiting for the log" in service.output, "the warning")
        assert stall(service) is None
        task = service.submit(plan=plan(STUCK))
        assert wait_for(lambda: stall(service)) == "tasks are waiting for the log"
        proxy.alter = None
        service.stuck(task)
        wait_for(lambda: not stall(service), "health")
        service.stop()


@pytest.mark.parametrize("when", ["at the start", "during the run"])
def test_health_says_when_tasks_wait_for_the_model_server(agent, when):
    up = threading.Event()

    def reply(_request=None):
        return shell(STUCK) if up.is_set() else error(503, "busy", retry_after=1)

    checks = iter(lambda: answer("OK") if up.is_set() else Raw(drop=True), None)
    options = {"checks": checks} if when == "at the start" else {}
    with ModelServer([reply] * 1000, **options) as model, contextlib.ExitStack() as stack:
        service = serve(agent, env=model.env | {"NIGHTLOG_QUIET": 1})
        stack.callback(service.stop)
        task = service.submit(task="Wait")
        assert wait_for(lambda: stall(service)) == "tasks are waiting for the model server"
        up.set()
        service.stuck(task)
        wait_for(lambda: not stall(service), "health")


def test_a_finding_is_shown_while_the_model_is_slow(agent):
    with ModelServer([shell("touch /usr/x"), Raw(stall=True)]) as model:
        service = serve(agent, env=model.env)
        task = service.submit(task="Write")
        wait_for(model.stalling.is_set, "the second request")
        service.until(task, lambda status: status["findings"] == 1, "the finding")
        wait_for(lambda: "result" in service.kinds(task), "the result in the log")
        assert "evidence" in service.kinds(task)
        service.stop()
