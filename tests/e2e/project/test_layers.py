"""The check of the layers in `make lint`, on scratch trees."""

import sys
from pathlib import Path

import pytest
from support import installed, programs, projects

HEADERS = """verify/core/a.h verify/base/a.h verify/cli/report.h web/server/a.h logd/log/a.h
    logd/store/a.h agent/run/a.h agent/drivers/loop/a.h agent/sandbox/a.h agent/workspace/a.h"""


@pytest.fixture
def lint(home):
    """lint(name, text) checks this one source."""
    for header in HEADERS.split():
        projects.write(home.work, {header: ""})

    def run(name, text):
        projects.write(home.work, {name: f"/* A comment\n * of two lines. */\n{text}\n"})
        return home.run(Path(sys.executable), "-S", programs.REPOSITORY / ".ci/layers.py", name)

    return run


def test_make_lint_runs_the_check():
    commands = installed.make("--dry-run", "lint", "ONLY=logd/main.c").ok().stdout
    assert ".ci/layers.py logd/main.c" in commands


def test_a_folder_uses_only_those_below_it(lint):
    for name, include, refusal in [
        ("agent/drivers/loop/x.c", '"run/a.h"', None),
        ("agent/drivers/x.c", '"drivers/loop/a.h"', None),
        ("agent/run/x.c", '"base/a.h"', None),
        ("agent/run/x.c", "<stdio.h>", None),
        ("logd/log/x.c", '"store/a.h"', None),
        ("agent/run/x.c", '"drivers/loop/a.h"', "agent/run/ may not use agent/drivers/"),
        ("agent/run/x.h", "<drivers/loop/a.h>", "agent/run/ may not use agent/drivers/"),
        ("agent/sandbox/x.c", '"workspace/a.h"', "agent/sandbox/ may not use agent/workspace/"),
        ("agent/sandbox/x.c", '"../run/a.h"', "agent/sandbox/ may not use agent/run/"),
        ("agent/run/x.c", '"../../logd/log/a.h"', "agent/run/ may not use logd/log/"),
        ("logd/log/x.c", '"run/a.h"', "logd/log/ may not use agent/run/"),
        ("logd/store/x.c", '"log/a.h"', "logd/store/ may not use logd/log/"),
        ("verify/core/x.c", '"base/a.h"', "verify/core/ may not use verify/base/"),
        ("web/server/x.c", '"cli/report.h"', "web/server/ may not use verify/cli/"),
    ]:
        result = lint(name, f"#include {include}")
        assert (result.status != 0) == bool(refusal), (name, include, result.stderr)
        assert not refusal or f"{name}:3: {refusal}" in result.stderr


def test_a_new_folder_must_be_given_a_layer(lint):
    result = lint("agent/unheard-of/x.c", "")
    assert result.status != 0 and "agent/unheard-of/ is not among the layers" in result.stderr


def test_only_the_helper_parses_json_starts_a_process_or_walks_a_tree(lint):
    for name, code, helper in [
        ("verify/base/json_text.c", "json_loadb(text);", None),
        ("agent/sandbox/spawn.c", "pid = fork();", None),
        ("agent/sandbox/inside/x.c", "pid = fork();", None),
        ("agent/run/x.c", '/* after fork() */ say("fork()"); on_fork(); calls->fork();', None),
        ("verify/base/process.c", "json_loads(text);", "json_text"),
        ("agent/sandbox/x.c", "pid = c == '\"' ? fork () : '\"';", "process"),
        ("logd/log/x.c", "posix_spawnp(&pid);", "process"),
        ("agent/sandbox/spawn.c", "nftw(path);", "walk"),
        ("agent/run/x.c", "fts_open(paths);", "walk"),
    ]:
        result = lint(name, code)
        assert (result.status != 0) == bool(helper), (name, code, result.stderr)
        assert not helper or f"is called directly: use verify/base/{helper}.h" in result.stderr
