"""What the private copy holds, and what it leaves out."""

import json
import sys
from pathlib import Path

import pytest
from support.projects import Record, execute, git, repository, write

TOKEN = "pw5d1c9e77"


def test_env_files_and_git_credentials_are_left_out_and_listed(home):
    project = repository(home.work / "project", {".env.example": "A=\n", "app": "old\n"})
    nested = repository(project / "nested", {".env.test": "A=\n"})
    files = [".env", "sub/.env.local", ".envrc", ".git-credentials", ".git/credentials"]
    write(project, dict.fromkeys(files, TOKEN) | {"app": "uncommitted\n", ".env.d/kept": "x"})
    write(project, {".git/FETCH_HEAD": f"0\t\tbranch 'x' of https://{TOKEN}@git.invalid/r\n"})
    git(project, "remote", "add", "origin", f"https://me:{TOKEN}@git.invalid/r")
    git(project, "config", "credential.helper", f"!echo password={TOKEN}")
    git(nested, "config", "http.https://git.invalid/.extraheader", f"Authorization: {TOKEN}")

    script = f"""
    if grep -r {TOKEN[:-1]}. .; then exit 1; fi
    cat app; git remote get-url origin; git log --format=%s
    ls .env.example .env.d/kept nested/.env.test
    """
    result = execute(home, project, script).ok()
    assert result.stdout.splitlines()[:3] == ["uncommitted", "https://git.invalid/r", "First"]
    assert "sub/.env.local" in result.stderr
    record = Record(home)
    listed = json.loads(record.one("task")["blobs"]["workspace"])
    scrubbed = [".git/config", ".git/FETCH_HEAD", "nested/.git/config"]
    assert {item["path"] for item in listed["left_out"]} == {*files, *scrubbed}
    assert listed["path"] == str(project)
    assert not record.all("patch")
    assert TOKEN in (project / ".git/config").read_text()


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
def test_history_that_is_kept_elsewhere_comes_along(home, kind):
    main = repository(home.work / "main", {".env.example": "A=\n", "app": "old\n"})
    if kind == "worktree":
        project = home.work / "feature"
        git(main, "worktree", "add", "-q", project)
    else:
        outer = repository(home.work / "outer", {"file": "x"})
        git(outer, "submodule", "add", "-q", main, "module")
        project = outer / "module"
    git(project, "remote", "add", "mirror", f"https://me:{TOKEN}@git.invalid/r")
    git(project, "commit", "-q", "--allow-empty", "-m", "Second")
    script = "git log --format=%s; git remote get-url mirror; echo new >app; git status --short"
    result = execute(home, project, script).ok()
    assert result.stdout.splitlines() == ["Second", "First", "https://git.invalid/r", " M app"]
    record = Record(home)
    assert record.one("task")["body"]["head"] == git(project, "rev-parse", "HEAD")
    assert record.changes() == {"app": "modified"}
    home.run("agent", "apply", "night", "--workspace", project).ok()
    assert git(project, "status", "--short") == "M app"


def test_a_git_file_cannot_bring_in_another_repository(home):
    other = repository(home.work / "other", {"file": "x"})
    git(other, "worktree", "add", "-q", home.work / "real")
    project = write(home.work / "project", {".git": (home.work / "real/.git").read_text()})
    result = execute(home, project, "test -f .git").ok()
    assert "git cannot read" in result.stderr


@pytest.mark.parametrize("mounted", [False, True], ids=["linked", "path taken by a mount"])
def test_installed_dependencies_still_work(home, mounted):
    project = repository(home.work / "project", {"src/mine.py": "NAME = 'old'\n"})
    home.run(Path(sys.executable), "-m", "venv", "--without-pip", project / ".venv").ok()
    (packages,) = project.glob(".venv/lib/*/site-packages")
    write(packages, {"editable.pth": f"{project}/src\n"})
    tool = f"#!{project}/.venv/bin/python\nimport mine; print(mine.NAME)\n"
    write(project, {".venv/bin/tool": tool, "node_modules/.bin/shim": f"cat {project}/src/mine.py"})
    (project / "node_modules/linked").symlink_to(project / "src")
    (project / ".venv/bin/tool").chmod(0o755)
    (project / "tools").mkdir()
    script = """
    sed -i s/old/new/ src/mine.py; . .venv/bin/activate; tool; sh node_modules/.bin/shim
    cat node_modules/linked/mine.py; echo x >.venv/lib/added
    """
    result = execute(home, project, script, *(["--mount", project / "tools"] * mounted)).ok()
    assert result.stdout.splitlines() == ["new", "NAME = 'new'", "NAME = 'new'"]
    record = Record(home)
    assert (record.changes(), record.report["findings"]) == ({"src/mine.py": "modified"}, [])


def test_a_virtualenv_whose_python_is_not_shown_is_pointed_out(home):
    project = write(home.work / "project", {"venv/pyvenv.cfg": "home = /opt/pyenv/3.13/bin\n"})
    assert "--mount /opt/pyenv/3.13" in execute(home, project, "true").ok().stderr


@pytest.mark.parametrize(
    ("make", "base", "words"),
    [
        (repository, "nowhere", 'no commit "nowhere"'),
        (repository, "--output=x", 'no commit "--output=x"'),
        (write, "main", "git repository"),
    ],
)
def test_a_wrong_base_stops_the_run_before_it_starts(home, make, base, words):
    project = make(home.work / "project", {"app": "x\n"})
    plan = write(home.work, {"plan": '{"task": "t", "steps": [{"tool": "shell", "command": ":"}]}'})
    flags = ["--plan", plan / "plan", "--workspace", project, f"--base={base}"]
    result = home.run("agent", "run", *flags)
    assert result.status == 2 and words in result.stderr
    assert not list(home.nightlog.glob("runs/*/*"))
