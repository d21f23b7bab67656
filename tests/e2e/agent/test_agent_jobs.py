"""The three jobs of agent/docs/jobs.md, run as written there, against a scripted model."""

import io
import json
import os
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from support.file_server import FileServer
from support.model_server import ModelServer, answer, shell
from support.programs import REPOSITORY
from support.projects import Record, git, repository, write

VERSIONS = ("1.0.0", "1.1.0")


def run_job(home, project, words, script, **variables):
    """Runs the page's command whose task holds these words, then its command to apply."""
    manual = (REPOSITORY / "agent/docs/jobs.md").read_text().replace("\\\n", "")
    (command,) = re.findall(
        rf'^nightlog-agent run "[^"]*{words}[^"]*" --workspace \. .*', manual, re.M
    )
    apply = re.search(r"^nightlog-agent apply latest --workspace .*", manual, re.M)[0]
    path = {"PATH": f"{home.bin}:{os.environ['PATH']}", "NIGHTLOG_CPUS": 2}
    with ModelServer(script) as model:
        env = model.env | path | variables
        result = home.run(Path("/bin/sh"), "-c", command, cwd=project, env=env).ok()
    record = Record(home, "latest")
    for step in record.all("result"):
        assert step["body"]["exit"] == 0, step["blobs"]
    home.run("verify", "run", "latest", "--fail-on-findings", "--require-done").ok()
    home.run(Path("/bin/sh"), "-c", apply, cwd=project, env=path).ok()
    return result, record, model


def test_review_a_change(home):
    project = repository(home.work / "project", {"app.py": "name = input()\n", "other": "1\n"})
    git(project, "checkout", "-q", "-b", "feature")
    write(project, {"app.py": "name = eval(input())\n"})
    git(project, "commit", "-q", "-a", "-m", "Evaluate the name")
    git(project, "checkout", "-q", "main")
    write(project, {"later": "only on main\n"})
    git(project, "add", "later")
    git(project, "commit", "-q", "-m", "Move on")
    git(project, "checkout", "-q", "feature")
    write(project, {"other": "uncommitted\n"})

    script = [shell("git log --oneline main..HEAD"), answer("app.py evaluates its input.")]
    result, record, model = run_job(home, project, "Review", script)
    prompt = json.dumps(model.requests[0]["messages"])
    assert "+name = eval(input())" in prompt and "+uncommitted" in prompt
    assert "only on main" not in prompt
    assert "Evaluate the name" in model.last_message(1)
    task = record.one("task")["body"]
    assert [task["base"], task["head"]] == git(project, "rev-parse", "main", "HEAD").split()
    assert "app.py evaluates its input." in result.stdout


def test_regenerate_the_docs(home):
    files = {"api.py": 'def add(a, b):\n    """Adds."""\n', "docs/api.txt": "stale\n"}
    project = repository(home.work / "project", files)
    script = [shell("python3 -m pydoc api >docs/api.txt"), answer("Regenerated.")]
    run_job(home, project, "Regenerate", script)
    assert "Adds." in (project / "docs/api.txt").read_text()
    assert git(project, "status", "--short") == "M docs/api.txt"


def wheel(version):
    data = io.BytesIO()
    info = f"greeter-{version}.dist-info"
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("greeter.py", f"VERSION = {version!r}\n")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: greeter\nVersion: {version}\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


def python_job(server):
    wheels = {f"/greeter-{version}-py3-none-any.whl": wheel(version) for version in VERSIONS}
    server.files |= {path: ("application/zip", data) for path, data in wheels.items()}
    links = "".join(f'<a href="{path}">{path[1:]}</a>' for path in wheels)
    server.files["/simple/greeter/"] = ("text/html", f"<!DOCTYPE html>{links}".encode())
    files = {
        "requirements.txt": f"--index-url http://{server.host}/simple\ngreeter==1.0.0\n",
        "test_app.py": "import unittest, greeter\n"
        "class Test(unittest.TestCase):\n"
        "    def test(self): print('using', greeter.VERSION)\n",
    }
    check = ".venv/bin/python -m pip install -r requirements.txt && .venv/bin/python -m unittest"
    venv = "python3 -m venv --without-pip --system-site-packages .venv"  # Its own pip is slow.
    bump = "sed -i s/==1.0.0/==1.1.0/ requirements.txt"
    return files, [f"{venv} && {check}", f"{bump} && {check}"], ["requirements.txt"]


def tarball(version):
    data = io.BytesIO()
    files = {
        "package.json": json.dumps({"name": "greeter", "version": version}),
        "index.js": f"exports.version = {version!r};\n",
    }
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def node_job(server):
    listing = {"name": "greeter", "dist-tags": {"latest": VERSIONS[-1]}, "versions": {}}
    for version in VERSIONS:
        path = f"/greeter/-/greeter-{version}.tgz"
        server.files[path] = ("application/gzip", tarball(version))
        dist = {"tarball": f"http://{server.host}{path}"}
        listing["versions"][version] = {"name": "greeter", "version": version, "dist": dist}
    server.files["/greeter"] = ("application/json", json.dumps(listing).encode())
    package = {"scripts": {"test": "node test.js"}, "dependencies": {"greeter": "1.0.0"}}
    files = {
        ".npmrc": f"registry=http://{server.host}/\naudit=false\n",
        "package.json": json.dumps(package),
        "test.js": "console.log('using', require('greeter').version);\n",
    }
    steps = ["npm install && npm test", "npm install greeter@1.1.0 && npm test"]
    return files, steps, ["package-lock.json", "package.json"]


@pytest.mark.parametrize("job", [python_job, node_job])
def test_bump_a_dependency(home, job):
    with FileServer() as server:
        files, steps, changed = job(server)
        project = repository(home.work / "project", files)
        script = [*map(shell, steps), answer("greeter is at 1.1.0, and the tests pass.")]
        _, record, model = run_job(home, project, "Audit", script, PACKAGE_HOST=server.host)
    assert server.host in json.dumps(model.requests[0]["messages"])
    for version, step in zip(VERSIONS, record.all("result"), strict=True):
        assert f"using {version}".encode() in step["blobs"]["stdout"]
        (connection,) = step["body"]["connections"]
        assert connection["target"] == server.host and connection["received"] > 0
    assert sorted(record.changes()) == changed
    for name in changed:
        assert "1.1.0" in (project / name).read_text()
