"""The example of a client with a key of its own."""

import importlib.util

import pytest
from support import programs
from support.agent_runs import kinds
from support.client import Key, sign_checkpoint
from support.log_proxy import LogProxy
from support.reports import verify

PATH = programs.REPOSITORY / "agent/examples/log_client.py"
spec = importlib.util.spec_from_file_location("log_client", PATH)
example = importlib.util.module_from_spec(spec)
spec.loader.exec_module(example)


def test_its_run_verifies(agent):
    log = agent.log
    arguments = [log.url, log.policy, log.writer_key_file, "lines"]
    printed = agent.home.run(PATH, *arguments, stdin="a\n" * 9).ok().stdout.splitlines()
    run = agent.read("lines")
    assert kinds(run) == ["task", *["reported"] * 9, "seal"]
    assert printed[0].startswith(f"sha256:{run.commits[1].id.hex()} at index ")
    assert "(reported)" in verify(agent, "lines", "--require-done").ok().stdout
    again = agent.home.run(PATH, *arguments)
    assert again.status == 1 and "409" in again.stderr and "sealed" in again.stderr


def with_line(number, text):
    return lambda lines, _: [*lines[:number], text, *lines[number + 1 :]]


def signed_by_another(lines, log):
    return [*lines[:-2], sign_checkpoint(Key(log.origin), 1, bytes(32)).split("\n")[-2], ""]


@pytest.mark.parametrize(
    "spoil",
    [
        with_line(0, "c2sp.org/tlog-proof@v2"),
        with_line(1, "index 0"),
        with_line(2, "A" * 43 + "="),
        lambda lines, _: [*lines[:2], *lines[3:]],
        lambda lines, _: [*lines[:-4], "A" * 43 + "=", *lines[-3:]],
        lambda lines, _: [*lines[:-2], lines[-2][:-20] + "A" * 19 + "=", ""],
        signed_by_another,
    ],
)
def test_it_takes_only_a_true_receipt(shared_log, spoil):
    changes = [spoil, lambda lines, _: [lines[0], "extra AAAA", *lines[1:]]]

    def alter(_method, _path, forward):
        status, body = forward()
        return status, "\n".join(changes.pop()(body.decode().split("\n"), shared_log)).encode()

    with LogProxy(shared_log, alter) as proxy:
        log = example.Log(proxy.url, shared_log.policy)
        run = example.Run(log, shared_log.writer_key_file, f"r{id(spoil)}")
        run.commit("task", {"longer-key": [1, None], "b": b"bytes"})
        with pytest.raises(example.LogError, match="bad receipt"):
            run.commit("note", {})
