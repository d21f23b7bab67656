"""The machinery of `make test-release` must be able to fail."""

import os
import re
import subprocess
import sys
from pathlib import Path

import released_suite
from support import installed

HERE = Path(__file__).parent


def test_a_needless_exception_fails_and_so_does_one_that_names_no_test(release, tmp_path):
    passing = "test_vectors.py::test_the_client_refuses_false_receipts"
    unknown = "test_vectors.py::test_the_client_refuses"
    exceptions = tmp_path / "exceptions.toml"
    exceptions.write_text(f'[{release.name}.corrected]\n"{passing}" = "a"\n"{unknown}" = "b"\n')
    command = [sys.executable, "-B", "-m", "pytest", "-c", "tests/pytest.ini", "-n2"]
    command += ["-p", "released_suite", f"--exceptions={exceptions}", "tests/e2e/test_vectors.py"]
    env = os.environ | {"PYTHONPATH": str(HERE)}
    done = subprocess.run(command, cwd=release, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and re.search(r"^2 failed, \d+ passed", done.stdout, re.MULTILINE)
    assert "[XPASS(strict)] corrected: a" in done.stdout
    assert f"the exception {unknown} names no test" in done.stdout


def test_only_added_kinds_are_overlooked(release):
    released = {"task", "plan", "step", "evidence", "result", "retry", "patch", "reported", "seal"}
    assert not released_suite.added_kinds(release) & released
    assert release.name != "f64cd93" or "background" in released_suite.added_kinds(release)


def test_a_commit_that_is_not_in_the_history_is_explained(tmp_path):
    result = installed.make(f"{tmp_path}/release/0000000/built", build=tmp_path)
    assert result.status != 0 and "git fetch --unshallow" in result.stderr
