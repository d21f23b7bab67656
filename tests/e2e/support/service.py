"""Runs `nightlog-agent serve`. Every reply is held against spec/agent.openapi.yaml.

service = Service(home, "--jobs", 1).start()
status = service.finished(service.submit(plan=plan("ls")))
"""

import functools
import json
from pathlib import Path
from urllib.parse import unquote

from support import programs
from support.client import Client, Commit
from support.openapi import Document
from support.programs import wait_for

STUCK = "echo so far >> work; sleep 600"


@functools.cache
def document():
    return Document("agent.openapi.yaml")


def plan(*commands, task="A test"):
    return {"task": task, "steps": [{"tool": "shell", "command": c} for c in commands]}


def children(pid):
    found = []
    # A pattern that names the file would make glob() itself fail when some process ends.
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if int((folder / "stat").read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(folder.name))
        except (FileNotFoundError, ProcessLookupError):
            pass
    return found


def descendants(pid):
    return [found for child in children(pid) for found in [child, *descendants(child)]]


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    except (FileNotFoundError, ProcessLookupError):
        return []


class Service:
    def __init__(self, home, *flags, env=None):
        self.home, self.flags, self.env = home, flags, env
        self.output_file = home.tmp / "serve.out"
        self.process = self.link = self.client = None

    output = property(lambda self: self.output_file.read_text(errors="replace"))

    def spawn(self, *flags):
        arguments = ["serve", "--listen", "127.0.0.1:0", *self.flags, *flags]
        with self.output_file.open("a") as output:
            self.process = self.home.spawn("agent", *arguments, env=self.env, stderr=output)
        return self

    def start(self, *flags):
        self.link = self.spawn(*flags).process.stdout.readline().strip()
        url, _, token = self.link.partition("/#token=")
        assert token, self.output
        self.client = Client(url, token=unquote(token))
        return self

    def wait(self):
        """Waits for it to exit, and returns its status."""
        status = self.process.wait(programs.TIMEOUT_S)
        self.process.stdout.close()
        assert not programs.SANITIZER_REPORT.search(self.output), self.output
        return status

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.output + self.home.sanitizer_reports()
        return self

    def kill(self):
        self.process.kill()
        self.wait()
        return self

    def request(self, method, path, body=None, headers=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        return document().check(method, path, self.client.request(method, path, body, headers))

    def get(self, path):
        return self.request("GET", path).ok().json()

    def submit(self, **body):
        reply = self.request("POST", "/submit", body)
        assert reply.status == 202, reply.body
        return reply.json()["task_id"]

    def cancel(self, task):
        return self.request("POST", f"/cancel/{task}")

    def status(self, task):
        return self.get(f"/status/{task}")

    def until(self, task, condition, what):
        def met():
            status = self.client.get(f"/status/{task}").ok().json()
            return condition(status) and status

        return wait_for(met, what)

    def finished(self, task):
        self.until(task, lambda status: status["finished"], f"the end of {task}")
        return self.status(task)

    def saying(self, task, words):
        return self.until(task, lambda status: words in (status["progress"] or ""), words)

    def worker(self, task):
        """The pid of the process that runs the task, or None."""
        workers = children(self.process.pid)
        return next((pid for pid in workers if command_line(pid)[2:4] == ["run", task]), None)

    def stuck(self, task):
        """Waits until the task is in the `sleep` of STUCK. Returns its worker, then all below."""
        worker = wait_for(lambda: self.worker(task), "the worker")

        def sleeping():
            below = descendants(worker)
            return any(command_line(pid)[:2] == ["sleep", "600"] for pid in below) and below

        return [worker, *wait_for(sleeping, "the step")]

    def commits(self, task):
        indexes = self.get(f"/log/v1/runs/{task}")["indexes"]
        return [Commit.decode(self.client.get(f"/log/v1/entries/{i}").ok().body) for i in indexes]

    def kinds(self, task):
        """As agent_runs.kinds()."""
        return [commit.kind for commit in self.commits(task) if commit.kind != "programs"]

    def blob(self, task, kind, name):
        commit = next(commit for commit in self.commits(task) if commit.kind == kind)
        path = f"/log/v1/blobs/{commit.blob_hashes[name].hex()}"
        return self.client.get(path).ok().body[16:].decode()
