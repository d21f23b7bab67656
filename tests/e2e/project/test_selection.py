"""selection.toml must keep up with the tests."""

import re

from support.selection import FOLDER, LISTS, entries_for, markers_for

TESTS = [
    (path, function)
    for path in FOLDER.glob("*/test_*.py")
    for function in re.findall(r"^def (test_\w+)", path.read_text(), re.MULTILINE)
]


def test_every_entry_names_a_test():
    possible = set().union(*(entries_for(*test) for test in TESTS))
    assert set().union(*LISTS.values()) - possible == set()


def test_every_test_is_listed_as_sanitized_or_plain():
    listed = LISTS["sanitize"] | LISTS["plain"]
    left = {path.name for path, function in TESTS if not entries_for(path, function) & listed}
    assert not left, f"list {left} in tests/e2e/selection.toml, under [sanitize] or [plain]"


def test_the_quick_tests_cover_every_folder():
    quick = {path.parent for path, function in TESTS if "quick" in markers_for(path, function)}
    assert quick == {path.parent for path, _ in TESTS}
