"""A pytest plugin that fits a release's end-to-end tests to today's programs (README.md).

It is loaded in the release's tree, whose folder is named after the released commit. `support` is
the release's package here, not today's.
"""

import re
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


def pytest_addoption(parser):
    parser.addoption("--exceptions", type=Path, default=HERE / "exceptions.toml")


def added_kinds(release):
    """The kinds of commit that today's agent writes, and the release's specification lacks."""
    names = (HERE.parents[1] / "verify/core/names.h").read_text()
    today = set(re.findall(r'^#define KIND_\w+ "(.+)"', names, re.MULTILINE))
    table = (
        (release / "spec/records.md").read_text().partition("\n| Kind |")[2].partition("\n\n")[0]
    )
    released = set(re.findall(r"^\| `(.+?)` \|", table, re.MULTILINE))
    assert "seal" in released & today, "the lists of kinds were not found"
    return today - released


def hide_kinds(hidden):
    """Wraps the three helpers through which the tests read the commits of an agent's run."""
    from support import model_runs, projects, service

    def filter_after_init(reader, kind_of):
        original = reader.__init__

        def init(self, *arguments, **options):
            original(self, *arguments, **options)
            self.commits = [commit for commit in self.commits if kind_of(commit) not in hidden]

        reader.__init__ = init

    filter_after_init(model_runs.ModelRun, lambda commit: commit.kind)
    filter_after_init(projects.Record, lambda commit: commit["kind"])
    commits = service.Service.commits
    service.Service.commits = lambda *call: [c for c in commits(*call) if c.kind not in hidden]


class UnknownException(pytest.Item):
    """Stands in the suite for an exception that names no test."""

    def runtest(self):
        pytest.fail(f"the exception {self.name} names no test", pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


def is_named(item, name):
    test = item.nodeid.removeprefix("e2e/")
    return name in (test, test.partition("[")[0], test.partition("::")[0])


@pytest.hookimpl(tryfirst=True)  # Before -k and -m drop any test.
def pytest_collection_modifyitems(session, config, items):
    release = config.rootpath.parent
    hide_kinds(added_kinds(release))
    exceptions = tomllib.loads(config.getoption("exceptions").read_text()).get(release.name, {})
    marks = {
        "corrected": lambda why: pytest.mark.xfail(strict=True, reason=f"corrected: {why}"),
        "sources": lambda why: pytest.mark.skip(reason=f"it checks {why}"),
    }
    for group, listed in exceptions.items():
        for name, why in listed.items():
            named = [item for item in items if is_named(item, name)]
            for item in named:
                item.add_marker(marks[group](why))
            if not named:
                items.append(UnknownException.from_parent(session, name=name, nodeid=name))
