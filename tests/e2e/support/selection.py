"""Reads selection.toml, which says which tests are quick and which run under the sanitizers."""

import tomllib

from support import programs

FOLDER = programs.REPOSITORY / "tests/e2e"
LISTS = {
    name: {entry for entries in reasons.values() for entry in entries}
    for name, reasons in tomllib.loads((FOLDER / "selection.toml").read_text()).items()
}


def entries_for(path, function):
    """The entries that would name this test."""
    file = path.relative_to(FOLDER)
    return {str(file.parent), str(file), f"{file}::{function}"}


def markers_for(path, function):
    lists = {name for name, entries in LISTS.items() if entries & entries_for(path, function)}
    return lists - {"plain", "sanitize"} if "plain" in lists else lists
