"""What every command owes a user: help, a version, and the right stream."""

import os
import pty
import re

import pytest
from support import manuals, programs


@pytest.mark.parametrize("program", manuals.PROGRAMS)
def test_every_command_has_help_with_an_example_and_a_version(home, program):
    version = home.run(program, "--version").ok()
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", version.stdout) and not version.stderr
    for command in manuals.commands_of(home, program):
        helped = home.run(program, command, "--help").ok()
        text, example = helped.stdout.split("\nExample:\n")
        assert f"Usage: {program} {command}" in text and not helped.stderr
        used = example.partition(f"{program} {command}")
        assert used[1], f"the example of {command} is of another command"
        for flag in re.findall(r" (--[a-z-]+)", used[2].split(" -- ")[0]):
            assert f"\n  {flag} " in text, f"{command} has no {flag}"
        assert home.run(program, command, "--version") == version
    assert not home.nightlog.exists()


@pytest.mark.parametrize("program", manuals.PROGRAMS)
def test_every_command_names_an_unknown_flag_on_stderr(home, program):
    for command in manuals.commands_of(home, program):
        result = home.run(program, command, "--no-such-flag")
        assert result.status != 0 and result.stdout == "", command
        assert "--no-such-flag" in result.stderr, command


def on_a_terminal(home, *command, **env):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        process = home.spawn(*command, stdout=theirs, stderr=theirs, env={"TERM": "xterm", **env})
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # That is how a terminal ends.
            while True:
                shown += terminal.read(4096)
    assert process.wait(programs.TIMEOUT_S) == 0, shown
    return shown


def test_results_go_to_stdout_and_colour_to_a_terminal_that_wants_it(home):
    first = home.run("agent", "exec", "--", "echo", "hi").ok()
    assert first.stdout == "hi\n" and "quorum none" in first.stderr
    report = ("verify", "run", "latest")
    piped = home.run(*report, env={"TERM": "xterm"}).ok()
    assert piped.stdout.startswith("verified") and "\x1b" not in piped.stdout + piped.stderr
    assert b"\x1b[" in on_a_terminal(home, *report)
    assert b"\x1b" not in on_a_terminal(home, *report, TERM="dumb")
    plan = home.work / "plan.json"
    plan.write_text('{"steps": [{"tool": "shell", "command": "touch /usr/x; true"}]}')
    for command in (("agent", "run", "--plan", plan), report, ("verify", "audit")):
        assert b"\x1b" not in on_a_terminal(home, *command, NO_COLOR="1")
