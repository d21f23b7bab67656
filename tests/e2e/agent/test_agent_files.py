"""The files that users write, as they really save them."""

import json
import re

import pytest
from support import manuals, programs
from support.agent_runs import outputs
from support.reports import lines, reported
from support.service import Service

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank-lines": lambda text: ("\n" + text).replace("\n", " \n\n").encode(),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
}
TEXT = "é \u0a0a\u0100\u0a00 🦉"  # In UTF-16 these hold the bytes of a line end.
RULES = """version = 1
[no-owls]
for = shell
class = user
action = block
reason = names an owl
pattern = ^echo owl$
match = echo owl
no_match = echo owls
"""
TOOL = {
    "name": "say",
    "description": "Says it.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}},
    "argv": ["sh", "-c", 'echo "$0|$A|$B"', "{text}"],
}
ENV = f"""# Settings
export NIGHTLOG_ENV="A, B"
NIGHTLOG_RULES='rules' # mine
NIGHTLOG_SEGMENT_SIZE=1m
A="{TEXT}"
B = plain
"""


@pytest.mark.parametrize("form", FORMS)
def test_a_plan_a_tool_its_lock_rules_and_an_env_file(agent, form):
    work, save = agent.home.work, FORMS[form]
    steps = [{"tool": "say", "text": TEXT}, {"tool": "shell", "command": "echo owl"}]
    files = {"tools/say.json": TOOL, "plan": {"steps": steps}}
    texts = {name: json.dumps(value, indent=1, ensure_ascii=False) for name, value in files.items()}
    agent.folder("tools")
    for name, text in (texts | {"rules": RULES, "env": ENV}).items():
        (work / name).write_bytes(save(text))
    agent.home.run("agent", "pin", "--tools", "tools").ok()
    (work / "tools/tools.lock").write_bytes(save((work / "tools/tools.lock").read_text()))
    run = agent.finish(*agent.start("run", "--plan=plan", "--tools=tools", "--env-file=env"))
    assert outputs(run.failed("no-owls"))[0] == f"{TEXT}|{TEXT}|plain\n"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("copies", [1, 2], ids=["alone", "joined"])
def test_json_lines(agent, form, copies):
    line = {"kind": "note", "body": {"text": TEXT}}
    saved = FORMS[form]((json.dumps(line, ensure_ascii=False) + "\n") * 2)
    joint = b"\n" if form == "no-final-newline" else b""
    (agent.home.work / "lines").write_bytes(joint.join([saved] * copies))
    name, process = agent.start("record", "lines")
    run = agent.finish(name, process)
    assert len(run.result.ok().stdout.split()) == 2 * copies
    assert reported(run) == [line] * 2 * copies


def test_utf_16_that_is_cut_short_costs_only_its_last_line(agent):
    (agent.home.work / "lines").write_bytes(lines(*[{"kind": "a"}] * 2).encode("utf-16")[:-1])
    run = agent.finish(*agent.start("record", "lines"))
    assert "line 2 is not recorded: broken UTF-16" in run.result.stderr
    assert (run.result.status, len(reported(run))) == (1, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--plan", "file"],
        ["pin", "--tools", "tools"],
        ["scan", "--rules", "file"],
        ["scan", "--env-file", "file"],
    ],
    ids=lambda arguments: arguments[1],
)
def test_utf_16_with_no_mark_is_named(home, arguments):
    (home.work / "tools").mkdir()
    for name in ("file", "tools/say.json"):
        (home.work / name).write_bytes(json.dumps(TOOL).encode("utf-16-le"))
    result = home.run("agent", *arguments)
    assert result.status == 2 and "UTF-16" in result.stderr


def test_a_misspelt_key_of_a_rule_is_named(home):
    (home.work / "rules").write_text(RULES.replace("no_match", "nomatch"))
    result = home.run("agent", "scan", "--rules", "rules")
    assert result.status == 2 and "nomatch" in result.stderr


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["agent", "scan"], "NIGHTLOG_MEMROY"),
        (["agent", "scan"], "nightlog_memory"),
        (["verify", "audit"], "NIGHTLOG_RUN_ID"),
        (["logd", "init"], "NIGHTLOGDIR"),
    ],
)
def test_a_misspelt_variable_is_named(home, command, name):
    home.nightlog.mkdir()
    (home.nightlog / "env").write_text(f"MINE=1\n{name}=hidden\n")
    result = home.run(*command)
    assert result.status == 2 and f"{home.nightlog}/env: {name} is not a setting" in result.stderr
    assert "hidden" not in result.stderr


def test_a_daemon_warns_of_a_misspelt_variable_in_its_environment(home, make_log):
    env = {"NIGHTLOG_TIMEUOT": "1"}
    for daemon in (make_log().start(env=env), Service(home, env=env).start().stop()):
        assert daemon.output.count("is not a setting") == 1 and "TIMEUOT" in daemon.output


def test_the_known_variables_are_those_that_are_offered(home):
    def named(text):
        return set(re.findall(r"\bNIGHTLOG_[A-Z][A-Z_]*", text))

    offered = [manuals.text_of(page) for page in manuals.pages() if not page.startswith("spec/")]
    for program in manuals.PROGRAMS:
        commands = manuals.commands_of(home, program)
        offered += [home.run(program, command, "--help").ok().stdout for command in commands]
    source = (programs.REPOSITORY / "verify/base/variables.c").read_text()
    assert named(source.partition("known[] = {")[2].partition("}")[0]) == named("".join(offered))
    (home.work / "env").write_text("".join(f"{name}=\n" for name in named("".join(offered))))
    home.run("agent", "scan", "--env-file", "env").ok()
