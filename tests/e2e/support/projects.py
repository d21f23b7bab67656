"""Folders for a run to work on, and what the run recorded about them."""

import json
import os
import stat
import subprocess
from pathlib import Path

import cbor2

GIT_ENV = {
    "PATH": "/usr/bin:/bin",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(folder, *args, stdin=None):
    # Maintenance would go on in the background, and change `.git` under the test.
    settings = ["safe.directory=*", "protocol.file.allow=always", "maintenance.auto=false"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *args]
    done = subprocess.run(command, cwd=folder, env=GIT_ENV, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def repository(folder, files):
    """Commits all the files, ignored ones too."""
    write(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-f", "--", *files)
    git(folder, "commit", "-q", "-m", "First")
    return folder


def contents(folder):
    """Everything that a patch can carry, by path."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in folders + files if name != ".git"):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode):
                found[str(path.relative_to(folder))] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                found[str(path.relative_to(folder))] = (mode & stat.S_IXUSR, path.read_bytes())
    return found


def execute(home, folder, script, *flags, run="night", **options):
    """Runs a shell script as a run of its own. `folder` may be None."""
    workspace = ["--workspace", folder] if folder else []
    flags = ["--run-id", run, "--cpus", "2", "--heuristics", "off", *workspace, *flags]
    return home.run("agent", "exec", *flags, "--", "bash", "-ec", script, **options)


class Record:
    """A verified run: the verifier's `report`, and the `commits` of its bundle."""

    def __init__(self, home, run="night"):
        path = home.work / f"{run}.bundle"
        path.unlink(missing_ok=True)
        home.run("verify", "export", run, "--out", path).ok()
        self.path = path
        self.report = json.loads(home.run("verify", "run", run, "--json").ok().stdout)
        self.commits = []
        with path.open("rb") as file:
            cbor2.load(file), cbor2.load(file)
            while (item := cbor2.load(file)) != "end":
                commit = cbor2.loads(cbor2.loads(item[0]).value[2])
                blobs = {name: cbor2.load(file) for name in commit.get("blobs", {})}
                self.commits.append(commit | {"blobs": {k: v[16:] for k, v in blobs.items()}})

    def all(self, kind):
        return [commit for commit in self.commits if commit["kind"] == kind]

    def one(self, kind):
        (commit,) = self.all(kind)
        return commit

    def changes(self):
        patches = self.all("patch")
        files = json.loads(patches[0]["blobs"]["files"]) if patches else []
        return {file["path"]: file["change"] for file in files}
