"""A night's work, while the log, the model server, the workers and the service are killed."""

import collections
import contextlib
import itertools
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

import pytest
from support.agent_runs import Agent
from support.counting_model import count_step
from support.model_server import MODEL
from support.programs import start_of, wait_for
from support.service import Service, children, command_line, descendants, plan

STEPS = 2000
TASK_STEPS = 10
STEPS_PER_KILL = 40
KEPT_TASKS = 20
LONG_RUN_STEPS = 1000
GROWTH_KIB = 2048


def resident_kib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def step_cgroups():
    """Their names, each with the process ID of the agent that made it."""
    names = {name for _, folders, _ in os.walk("/sys/fs/cgroup") for name in folders}
    return {name: int(name.split("-")[2]) for name in names if name.startswith("nightlog-step-")}


def counting_plan(steps):
    return plan(*(count_step(number + 1) for number in range(steps)))


class Night:
    def __init__(self, home, log):
        self.home, self.log, self.agent = home, log, Agent(home, log)
        self.model_port = 0
        self.start_model()
        self.agent.folder("w")
        flags = [*self.agent.flags(), "--workspace-root", home.work, "--keep-tasks", KEPT_TASKS]
        url = f"http://127.0.0.1:{self.model_port}/v1"
        self.service = Service(home, *flags, "--model", MODEL, env={"OPENAI_BASE_URL": url}).start()
        self.random = random.Random(1)
        self.open, self.ended = set(), {}
        self.processes, self.cgroups = set(), set()
        self.kills = collections.Counter()

    def start_model(self):
        arguments = ["-B", "-m", "support.counting_model", self.model_port, TASK_STEPS]
        self.model = self.home.spawn(
            Path(sys.executable), *arguments, cwd=Path(__file__).parents[1]
        )
        self.model_port = int(self.model.stdout.readline())

    def pause(self):
        time.sleep(self.random.uniform(0, 0.3))

    def kill_log(self):
        self.log.kill()
        self.pause()
        self.log.start(same_port=True)

    def kill_model(self):
        with self.model:
            self.model.kill()
        self.pause()
        self.start_model()

    def kill_worker(self):
        for pid in children(self.service.process.pid)[:1]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill_service(self):
        self.service.kill().start()

    def kill(self, killer):
        """Notes what could be left behind. By morning, a process ID may be another program's."""
        pids = descendants(self.service.process.pid)
        self.processes.update((pid, start) for pid in pids if (start := start_of(pid)))
        killer()
        self.kills[killer.__name__] += 1
        self.cgroups.update(name for name, owner in step_cgroups().items() if owner in pids)

    def steps(self):
        return sum(status["steps"] for status in self.ended.values())

    def collect(self):
        for task in list(self.open):
            if (status := self.service.client.get(f"/status/{task}").ok().json())["finished"]:
                self.ended[task] = status
                self.open.remove(task)

    def work_until(self, steps, killers):
        """Keeps the queue fed, then lets it run dry."""
        killers = itertools.cycle(killers)
        while self.steps() < steps:
            while len(self.open) < 4:
                work = self.random.choice([{"task": "Count"}, {"plan": counting_plan(TASK_STEPS)}])
                self.open.add(self.service.submit(workspace="w", **work))
            self.pause()
            if self.steps() > self.kills.total() * STEPS_PER_KILL:
                self.kill(next(killers))
            self.collect()
        wait_for(lambda: self.collect() or not self.open, "the queue to run dry")

    def check_record(self, task, status):
        run = self.agent.read(task)
        if not status["recorded"]:  # Its worker was killed before it had signed anything.
            assert (status["state"], status["steps"], run.commits) == ("failed", 0, [])
            return
        run.verify().ok()
        assert (run.seal["status"], run.seal["steps"]) == (status["state"], status["steps"])
        assert status["state"] in ("done", "interrupted"), status
        assert status["state"] == "interrupted" or status["steps"] == TASK_STEPS
        patch = "".join(run.blob(commit, "patch") for commit in run.of_kind("patch"))
        ran = [int(number) for number in re.findall(r"^\+(\d+)$", patch, re.MULTILINE)]
        assert ran == list(range(1, len(ran) + 1)), "a step ran twice"
        assert len(run.of_kind("result")) <= len(ran) <= len(run.of_kind("step"))

    def check_nothing_is_left(self):
        home = self.home.nightlog
        assert self.processes
        assert not [command_line(pid) for pid, start in self.processes if start_of(pid) == start]
        assert not self.cgroups & step_cgroups().keys()
        files = collections.Counter(
            path.relative_to(home).parts[0] for path in home.rglob("*") if not path.is_dir()
        )
        assert files.pop("runs") == len(list(home.glob("runs/*"))) <= KEPT_TASKS
        assert files == {"tasks": KEPT_TASKS, "checkpoints": 1, "token": 1, "tasks.lock": 1}
        assert list(self.home.tmp.iterdir()) == [self.service.output_file]


@pytest.mark.long
def test_two_thousand_steps_through_every_kind_of_death(home, log):
    night = Night(home, log)
    others = [night.kill_log, night.kill_model, night.kill_worker]
    night.work_until(STEPS * 0.5, [night.kill_service, *others])
    pid = night.service.process.pid
    night.work_until(STEPS * 0.6, others)
    warm_kib, warm_descriptors = resident_kib(pid), descriptors(pid)
    night.work_until(STEPS, others)
    last_kib = resident_kib(pid)
    assert last_kib - warm_kib < GROWTH_KIB
    wait_for(lambda: descriptors(pid) <= warm_descriptors, "the last connection to close")
    assert children(pid) == []
    night.service.stop()

    night.check_nothing_is_left()
    for task, status in night.ended.items():
        night.check_record(task, status)
    listed = {run["run"] for run in log.client.get("/v1/runs?limit=1000").ok().json()["runs"]}
    assert listed == {"admin", *(task for task in night.ended if night.ended[task]["recorded"])}
    log.home.run("verify", "audit", "--log", log.url, "--policy", log.policy).ok()
    endings = collections.Counter(status["state"] for status in night.ended.values())
    assert endings["interrupted"] > 0
    print(f"{night.steps()} steps, {endings}, {night.kills}, {warm_kib} to {last_kib} KiB")


@pytest.mark.long
def test_a_worker_stays_flat_through_a_long_run(home):
    def at_pause(step):
        service.saying(task, f"step {step}: shell: sleep 600")
        worker, *below = service.stuck(task)
        used = resident_kib(worker), descriptors(worker)
        os.kill(next(pid for pid in below if command_line(pid)[0] == "sleep"), signal.SIGKILL)
        return used

    steps, pauses = counting_plan(LONG_RUN_STEPS), (200, LONG_RUN_STEPS)
    for step in pauses:
        steps["steps"][step - 1] = {"tool": "shell", "command": "sleep 600", "may_fail": True}
    service = Service(home).start()
    task = service.submit(plan=steps)
    early, late = map(at_pause, pauses)
    assert service.finished(task)["state"] == "done"
    assert late[0] - early[0] < GROWTH_KIB
    assert late[1] <= early[1] + 1  # The log may have closed an idle connection.
    service.stop()
    print(f"KiB and descriptors: {early} to {late}")
