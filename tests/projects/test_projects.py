"""After one `init`, a project of each toolchain builds and tests in the sandbox, quietly."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest
import users
from support import programs, projects

SAMPLES = Path(__file__).with_name("samples")
STREAMS = ("stdout", "stderr")


@dataclass
class Case:
    sample: str  # A folder of samples/, whose code and whose test each say "Hello" once.
    test: str
    build: str
    install: Callable = lambda user: None
    download: str = ":"  # Outside the sandbox.
    locate: str = ":"  # Prints where the toolchain is,
    place: str = ""  # which starts with this. ~ is the user's HOME.
    leave_out: tuple = ()


def python(uses, **fields):
    usual = {
        "test": "python3 -m pytest",
        "build": "python3 -m compileall greeting.py",
        "locate": "python3 -c 'import inflection; print(inflection.__file__)'",
        "leave_out": tuple({"requirements.txt", "pyproject.toml", "environment.yml"} - {uses}),
    }
    return Case("python", **(usual | fields))


def node(manager, clean_install, **fields):
    usual = {"install": users.nvm, "place": "~/.nvm/versions/"}
    return Case(
        "node",
        download=f"{manager} install; {manager} {clean_install}",
        build=f"rm -r node_modules && {manager} {clean_install}",
        test=f"{manager} test",
        locate="node -p process.execPath",
        **(usual | fields),
    )


PIP_INSTALL = "python3 -m pip install -q -r requirements.txt"
CASES = {
    "python_system": python(
        "requirements.txt",
        download=f"PIP_BREAK_SYSTEM_PACKAGES=1 {PIP_INSTALL} --user --ignore-installed",
        place="/home/agent/.local/lib/",
    ),
    "python_venv": python(
        "requirements.txt",
        download=f"python3 -m venv .venv; .venv/bin/{PIP_INSTALL}",
        test="pytest",
        place="/workspace/.venv/",
    ),
    "python_pyenv": python(
        "requirements.txt", install=users.pyenv, download=PIP_INSTALL, place="~/.pyenv/versions/"
    ),
    "python_uv": python(
        "pyproject.toml",
        install=users.uv,
        download="uv sync",
        build="rm -r .venv && uv sync",
        test="uv run pytest",
        place="/workspace/.venv/",
    ),
    "python_conda": python(
        "environment.yml", install=users.conda, place="~/miniforge3/envs/greeting/"
    ),
    "node_system": node("npm", "ci", install=Case.install, place="/usr/"),
    "node_nvm_npm": node("npm", "ci"),
    "node_nvm_pnpm": node("pnpm", "install --frozen-lockfile"),
    "node_nvm_yarn": node("yarn", "install --frozen-lockfile"),
    "go": Case(
        "go", install=users.go, download="go mod tidy", build="go build ./...", test="go test ./..."
    ),
    "rust": Case(
        "rust",
        install=users.rustup,
        download="cargo fetch",
        build="cargo build",
        test="cargo test",
        locate="realpath $(rustc --print sysroot)",
        place="~/.rustup/toolchains/",
    ),
    "maven": Case(
        "java",
        install=users.maven,
        download="mvn -B -q install; rm -r target ~/.m2/repository/example",
        build="mvn -B install -DskipTests",
        test="mvn -B test",
        leave_out=("build.gradle",),
    ),
    "gradle": Case(
        "java",
        install=users.gradle,
        download="gradle --no-daemon test; rm -r build .gradle",
        build="gradle assemble",
        test="gradle test",
        leave_out=("pom.xml",),
    ),
    "make": Case("make", build="make -j", test="make test"),
    "cmake": Case(
        "cmake",
        build="cmake -B build && cmake --build build -j",
        test="cmake -B build && cmake --build build && cd build && ctest --output-on-failure",
    ),
}


@pytest.fixture(params=["root", "ordinary"])
def user(request):
    if request.param == "root" and os.geteuid() != 0:
        pytest.skip("the tests were not started as root")
    with programs.scratch_home(ordinary=request.param == "ordinary") as home:
        yield users.User(home)


def set_up(user, case):
    user.copy(SAMPLES / case.sample, user.project, *case.leave_out)
    case.install(user)
    user.shell(case.download)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "First"]):
        projects.git(user.project, *arguments)
    user.home.own()


def agent(user, *arguments):
    options = {"cwd": user.project, "env": user.env, "timeout": users.TIMEOUT_S}
    return user.home.run("agent", *arguments, **options)


def run_plan(user, commands):
    """Returns the verified record, and each command's exit status and output."""
    plan = user.home.tmp / "plan.json"
    steps = [{"tool": "shell", "command": each, "may_fail": True} for each in commands]
    plan.write_text(json.dumps({"steps": steps}))
    agent(user, "run", "--run-id", "night", "--plan", plan)
    record = projects.Record(user.home)
    results = [
        (each["body"].get("exit"), b"".join(each["blobs"].get(s, b"") for s in STREAMS).decode())
        for each in record.all("result")
    ]
    return record, results[: len(commands)]


def snapshot(home):
    """Any write to a file changes its ctime. The agent's own home is left out."""
    paths = (path for path in home.path.rglob("*") if not path.is_relative_to(home.nightlog))
    return {path: path.lstat().st_ctime_ns for path in paths}


@pytest.mark.parametrize("name", CASES)
def test_a_project_builds_and_tests_after_init(user, name):
    case = CASES[name]
    set_up(user, case)
    greeting_files = projects.git(user.project, "grep", "-l", "Hello").split()
    code, test = sorted(greeting_files, key=lambda path: "test" in path)
    before = snapshot(user.home)

    agent(user, "init", "--check", case.test).ok()
    commands = {
        "build": case.build,
        "locate": case.locate,
        "test": case.test,
        "edit the code": f"sed -i s/Hello/Good\\ night/ {code}",
        "fail": case.test,
        "edit the test": f"sed -i s/Hello/Good\\ night/ {test}",
        "test again": case.test,
    }
    record, results = run_plan(user, commands.values())
    outputs = {}
    for step, (status, output) in zip(commands, results, strict=True):
        assert (status != 0) == (step == "fail"), f"{step}: exit {status}\n{output}"
        outputs[step] = output
    assert "Good night" in outputs["fail"]
    assert outputs["locate"].startswith(case.place.replace("~", str(user.home.path)))

    report = record.report
    assert (report["findings"], report["warnings"]) == ([], [])
    assert (report["verdict"], report["status"]) == ("verified", "done")
    assert (report["check"]["command"], report["check"]["exit"]) == (case.test, 0)
    assert record.changes() == {code: "modified", test: "modified"}
    assert snapshot(user.home) == before


def test_a_second_go_build_compiles_nothing(user):
    set_up(user, CASES["go"])
    agent(user, "init").ok()
    _, (first, second) = run_plan(user, ["go build -v ./..."] * 2)
    assert first[0] == 0 and "greeting" in first[1].split()
    assert second == (0, "")
