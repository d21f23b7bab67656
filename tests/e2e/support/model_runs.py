"""Runs tasks with a model, and reads back what was recorded."""

import json
from dataclasses import dataclass
from itertools import count
from typing import Any

from support.client import Commit
from support.model_server import ModelServer, Reply
from support.programs import Log, Result

_numbers = count(1)


@dataclass
class ModelRun:
    log: Log
    name: str
    result: Result
    commits: list[Commit]
    model: ModelServer | None = None

    def of_kind(self, kind: str) -> list[Commit]:
        return [commit for commit in self.commits if commit.kind == kind]

    def blob(self, commit: Commit, name: str) -> str:
        """Empty if the commit has none of that name."""
        if name not in commit.blob_hashes:
            return ""
        salted = self.log.client.get(f"/v1/blobs/{commit.blob_hashes[name].hex()}").ok().body
        return salted[16:].decode(errors="replace")

    def shown(self, commit: Commit) -> dict[str, Any]:
        """The body, with the texts that the blob `quoted` has for its top."""
        texts = json.loads(self.blob(commit, "quoted") or "{}")
        return commit.body | {key: texts[key] for key in texts.keys() - {"targets"}}

    @property
    def seal(self) -> dict[str, Any]:
        assert self.commits and self.commits[-1].kind == "seal", self.result.stderr
        return self.shown(self.commits[-1])

    @property
    def answer(self) -> str:
        return self.blob(self.commits[-1], "answer")

    @property
    def commands(self) -> list[str]:
        return [self.blob(step, "command") for step in self.of_kind("step")]

    @property
    def sent(self) -> list[list[dict[str, Any]]]:
        """The new messages of each turn."""
        return [json.loads(self.blob(plan, "sent")) for plan in self.of_kind("plan")]

    def done(self) -> "ModelRun":
        self.result.ok()
        assert self.seal["status"] == "done"
        return self

    def failed(self, *words: str) -> "ModelRun":
        assert (self.result.status, self.seal["status"]) == (1, "failed"), self.result.stderr
        for word in words:
            assert word in self.seal["reason"]
        return self

    def verify(self) -> Result:
        source = ["--log", self.log.url, "--policy", self.log.policy]
        return self.log.home.run("verify", "run", self.name, *source)


def new_run(log: Log) -> tuple[str, list[Any]]:
    """A fresh name, and the agent's arguments for a run of that name in this log."""
    name = f"model-{next(_numbers)}"
    keys = ["--policy", log.policy, "--key", log.writer_key_file]
    return name, ["run", "--run-id", name, "--log", log.url, *keys]


def read_run(log: Log, name: str, result: Result, model: ModelServer | None = None) -> ModelRun:
    indexes: list[int] = []
    seq = 0
    while seq is not None:
        listing = log.client.get(f"/v1/runs/{name}?from={seq}")
        page = {"indexes": [], "next": None} if listing.status == 404 else listing.ok().json()
        indexes += page["indexes"]
        seq = page["next"]
    commits = [Commit.decode(log.client.get(f"/v1/entries/{i}").ok().body) for i in indexes]
    return ModelRun(log, name, result, commits, model)


def run_script(
    log: Log,
    script: list[Reply],
    *flags: Any,
    task: str = "Count the files",
    env: dict[str, str | None] | None = None,
    **server: Any,
) -> ModelRun:
    """Runs the task against a ModelServer(script, **server), which is closed afterwards."""
    name, arguments = new_run(log)
    with ModelServer(script, **server) as model:
        result = log.home.run("agent", *arguments, *flags, task, env=model.env | (env or {}))
    return read_run(log, name, result, model)
