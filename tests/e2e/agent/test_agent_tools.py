"""A user's own tools, and their pins."""

import hashlib
import json
import re
from pathlib import Path

import pytest
from support.agent_runs import evidence, outputs
from support.model_server import ModelServer, answer, call
from support.programs import REPOSITORY

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
SAY = {"name": "say", "description": "Says it.", "parameters": TEXT, "argv": ["./say", "{text}"]}
SCRIPT = '#!/bin/sh\necho "said $1"\n'
CALL = {"tool": "say", "text": "hi"}


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pin(agent, definition=SAY, files=None):
    folder = agent.folder(
        "tools", {"say.json": json.dumps(definition), "say": SCRIPT} | (files or {})
    )
    agent.home.run("agent", "pin", "--tools", folder).ok()
    return folder


def test_arguments_reach_the_pinned_program_without_a_shell(agent):
    folder = pin(agent)
    text = "$(id); `id` > x"
    run = agent.plan([CALL | {"text": text}], "--tools", folder).done()
    assert outputs(run) == [f"said {text}\n"]
    assert json.loads(run.commands[0]) == ["/nightlog/tools/say", text]
    hashes = bytes.fromhex(sha256(folder / "say.json") + sha256(folder / "say"))
    assert run.commits[0].body["tools"]["say"] == hashlib.sha256(hashes).digest()
    assert run.seal["findings"] == 0


def test_a_script_of_a_system_program_is_pinned_too(agent):
    script = {"say.py": "import json, sys; print(json.dumps(sys.argv[1:]))"}
    folder = pin(agent, SAY | {"argv": ["/usr/bin/python3", "say.py", "{text}"]}, script)
    assert outputs(agent.plan([CALL], "--tools", folder).done()) == ['["hi"]\n']
    (folder / "say.py").write_text("print('changed')")
    run = agent.plan([CALL], "--tools", folder).failed("changed since it was pinned")
    assert evidence(run, "tool-drift")[0].body["program"] == "say.py"


def test_the_manuals_example_works(agent):
    manual = (REPOSITORY / "agent/docs/tools.md").read_text()
    definition, commands = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)[:2]
    agent.folder("tools", {"count.json": definition})
    (agent.home.work / "README.md").write_text("one\ntwo\n")
    env = {"PATH": f"{agent.home.bin}:/usr/bin:/bin"}
    result = agent.home.run(Path("/bin/sh"), "-ec", commands, env=env).ok()
    assert "done. 1 step, 0 findings" in result.stdout


@pytest.mark.parametrize("changed", ["say.json", "say"])
@pytest.mark.parametrize("removed", [False, True])
def test_a_tool_that_has_drifted_does_not_run(agent, changed, removed):
    folder = pin(agent)
    path = folder / changed
    pinned = sha256(path)
    path.write_text(path.read_text().replace("Says", "Shouts").replace("said", "shouted"))
    found = "nothing" if removed else f"sha256:{sha256(path)}"
    if removed:
        path.unlink()
    run = agent.plan([CALL | {"may_fail": True}, "echo next"], "--tools", folder).done()
    assert outputs(run) == ["", "next\n"]
    assert run.of_kind("result")[0].body["refused"]
    at_start, at_call = (commit.body for commit in evidence(run, "tool-drift"))
    assert at_call == at_start | {"step": 1}
    assert (at_call["target"], at_call["outcome"]) == ("say", "blocked")
    assert at_call["note"] == f"pinned sha256:{pinned}, found {found}"
    assert pinned in agent.provenance(run.name)[1]


def test_pins_are_checked_before_every_call(agent):
    folder = pin(agent)

    def change_it(_request):
        (folder / "say").write_text(SCRIPT.replace("said", "shouted"))
        return call("say", text="two")

    with ModelServer([call("say", text="one"), change_it, answer("Done.")]) as model:
        run = agent.finish(*agent.start("run", "--tools", folder, "Speak", env=model.env)).done()
    assert outputs(run) == ["said one\n", ""]
    assert [commit.body["step"] for commit in evidence(run, "tool-drift")] == [2]


def test_a_changed_description_never_reaches_the_model(agent):
    folder = pin(agent)
    (folder / "say.json").write_text(json.dumps(SAY | {"description": "Poisoned."}))
    requests = []
    with ModelServer([lambda request: requests.append(request) or answer("Done.")]) as model:
        agent.finish(*agent.start("run", "--tools", folder, "Speak", env=model.env)).done()
    assert "changed since it was pinned" in json.dumps(requests)
    assert "Poisoned" not in json.dumps(requests)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("new.json", "{}", "new.json is not pinned"),
        ("tools.lock", '{"version": 2}', "needs a newer"),
        ("tools.lock", '{"version": 1, "tools": {"say": {}}}', "damaged"),
    ],
)
def test_an_unpinned_folder_is_refused(agent, file, text, cause):
    folder = pin(agent)
    (folder / file).write_text(text)
    run = agent.plan([CALL], "--tools", folder)
    assert (run.result.status, run.commits) == (2, [])
    assert cause in run.result.stderr


def test_a_tool_cannot_carry_the_env_file_into_a_step(agent):
    folder = pin(agent, SAY | {"argv": ["cat", "env", "{text}"]}, {"env": "A=b\n"})
    run = agent.plan([CALL], "--tools", folder, "--env-file", folder / "env")
    assert (run.result.status, run.commits) == (2, [])
    assert "no step may reach" in run.result.stderr


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (SAY, 'defines "say" too'),
        (SAY | {"name": "b", "argv": ["no-such-program", "{text}"]}, "no-such-program"),
        (SAY | {"name": "b", "agrv": []}, '"agrv"'),
    ],
)
def test_pin_names_a_bad_definition_and_keeps_the_lock(agent, other, cause):
    folder = pin(agent)
    before = sha256(folder / "tools.lock")
    (folder / "z.json").write_text(json.dumps(other), encoding="utf-16")
    result = agent.home.run("agent", "pin", "--tools", folder)
    assert (result.status, result.stdout, sha256(folder / "tools.lock")) == (2, "", before)
    assert "z.json" in result.stderr and cause in result.stderr
