"""A pytest plugin that fits a release's end-to-end tests to today's programs (README.md).

It is loaded in the release's tree, whose folder is named after the released commit. `support` is
the release's package here, not today's.
"""

import re
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
OUTCOMES = ["noted", "throttled", "blocked", "killed"]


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


def add_to_row(row, later):
    """Makes the body of a row's first commit what one commit for the whole row would have had."""
    lone = {key: row[key] for key in row.keys() - {"class", "source", "outcome", "step"}}
    slots = list(row.get("targets", [lone]))
    row["count"] += later["count"]
    unlisted = row.get("unlisted", 0) + later.get("unlisted", 0)
    for given in later.get("targets", []):
        target = {key: given[key] for key in given.keys() - {"slot", "displaces"}}
        earlier = sum(each["count"] for each in slots[given["slot"] :][:1])
        if given.get("displaces"):
            unlisted += earlier
        else:
            target["count"] += earlier
        slots[given["slot"] : given["slot"] + 1] = [target]
    if OUTCOMES.index(later["outcome"]) > OUTCOMES.index(row["outcome"]):
        own = later.keys() - {"count", "targets", "unlisted", "continues", "escalates"}
        row |= {key: later[key] for key in own}
    row |= ({"targets": slots} if len(slots) > 1 else {}) | (
        {"unlisted": unlisted} if unlisted else {}
    )


def as_released(commits, hidden):
    """Without the hidden kinds, and with one commit for each row of evidence."""
    kept, rows = [], {}
    for commit in commits:
        fields = commit if isinstance(commit, dict) else {"kind": commit.kind, "body": commit.body}
        if fields["kind"] == "evidence" and fields["body"].get("source") == "sandbox":
            body = fields["body"]
            key = body.get("step"), body["class"]
            if "continues" in body:
                add_to_row(rows[key], body)
                continue
            rows[key] = body
        if fields["kind"] not in hidden:
            kept.append(commit)
    return kept


def hide_kinds(hidden):
    """Wraps the three helpers through which the tests read the commits of an agent's run."""
    from support import model_runs, projects, service

    def filter_after_init(reader):
        original = reader.__init__

        def init(self, *arguments, **options):
            original(self, *arguments, **options)
            self.commits = as_released(self.commits, hidden)

        reader.__init__ = init

    filter_after_init(model_runs.ModelRun)
    filter_after_init(projects.Record)
    commits = service.Service.commits
    service.Service.commits = lambda *call: as_released(commits(*call), hidden)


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
