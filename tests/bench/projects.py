"""The folders that steps work on. Large ones and downloads are made once, and kept."""

import functools
import os
import random
import shutil
import subprocess
from pathlib import Path

from bench.processes import SYSTEM_PATH, Unavailable, run
from bench.rig import REPOSITORY, Rig, kept

FILES_IN_A_FOLDER = 50
FOLDERS_IN_A_PACKAGE = 20
NEEDLE = "needle"
BULK_BYTES = 2 * 10**9
BULK_FILES = 1_000

FLASK = "flask==3.1.1"
FLASK_NEEDS = """asgiref==3.8.1 blinker==1.9.0 click==8.1.8 iniconfig==2.1.0 itsdangerous==2.2.0
    jinja2==3.1.6 markupsafe==3.0.2 packaging==25.0 pluggy==1.6.0 pytest==8.3.5
    python-dotenv==1.1.0 werkzeug==3.1.3"""
FIND_MY_WAY = "find-my-way@9.3.0"
FIND_MY_WAY_NEEDS = """fast-deep-equal@3.1.3 fast-querystring@1.1.2 proxyquire@2.1.3 rfdc@1.4.1
    safe-regex2@5.0.0"""
NPM_INSTALL = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]


def download(command: list[object], folder: Path) -> None:
    """With the caller's environment, which says how to reach the registries."""
    words = [str(word) for word in command]
    try:
        subprocess.run(words, cwd=folder, check=True, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise Unavailable(f"{words[0]} is not installed") from error
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"a download failed: {error.stderr.strip()[-300:]}") from error


def require_node() -> str:
    """Returns its version."""
    node = shutil.which("node", path=SYSTEM_PATH)
    version = run([node, "--version"]).strip() if node else "v0"
    if int(version[1:].partition(".")[0]) < 20:
        raise Unavailable(f"{SYSTEM_PATH} has no Node 20 or later")
    return version


def _commit(folder: Path, ignored: str = "") -> None:
    """Packed, as a clone is."""
    if ignored:
        (folder / ".gitignore").write_text(f"{ignored}\n")
    git = ["git", "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    git += ["-c", "gc.auto=0", "-c", "core.bigFileThreshold=1"]  # Straight into one pack.
    run([*git, "init", "-q"])
    run([*git, "add", "."])
    run([*git, "commit", "-q", "-m", "Start"])


@functools.cache
def nightlog(rig: Rig) -> Path:
    """One snapshot of this project for all rounds and sides."""
    ignore = shutil.ignore_patterns("build", ".git", ".env", "__pycache__", ".*_cache")
    project = rig.lasting_folder() / "project"
    shutil.copytree(REPOSITORY, project, symlinks=True, ignore=ignore)
    _commit(project)
    return project


def tree(rig: Rig, files: int, repository: bool = True) -> Path:
    """Distinct files of 1 to 7 kB of text. The first in each folder has NEEDLE."""

    def build(folder: Path) -> None:
        chance = random.Random(files)
        words = [f"{chance.getrandbits(24):x}" for _ in range(2_000)]
        text = "".join(" ".join(chance.choices(words, k=8)) + "\n" for _ in range(20_000))
        for number in range(files):
            module, place = divmod(number, FILES_IN_A_FOLDER)
            parent = folder / f"package{module // FOLDERS_IN_A_PACKAGE}/module{module}"
            if place == 0:
                parent.mkdir(parents=True)
            start = chance.randrange(len(text) - 7_000)
            body = text[start : start + chance.randrange(1_000, 7_000)]
            (parent / f"file{place}.c").write_text(f"{number} {NEEDLE * (place == 0)}\n{body}\n")
        if repository:
            _commit(folder)

    return kept(rig, f"{files}-files{'-git' * repository}", build)


def bulk(rig: Rig, repository: bool) -> Path:
    """Files of noise. A repository has half its size in ignored files, a quarter in committed
    ones, and a quarter in their history."""
    size = rig.scaled(BULK_BYTES)

    def build(folder: Path) -> None:
        shares = {"assets": 4, "build": 2} if repository else {"assets": 1}
        for name, divisor in shares.items():
            (folder / name).mkdir()
            for number in range(BULK_FILES // divisor):
                (folder / name / f"{number}.bin").write_bytes(os.urandom(size // BULK_FILES))
        if repository:
            _commit(folder, "/build/")

    return kept(rig, f"{size}-bytes{'-git' * repository}", build)


def _unpack(folder: Path) -> None:
    [archive] = folder.glob("*gz")
    run(["tar", "-xf", archive, "--strip-components=1", "--no-same-owner"], cwd=folder)
    archive.unlink()


def flask(rig: Rig) -> Path:
    """Its source, with a virtualenv."""

    def build(folder: Path) -> None:
        pip = [".venv/bin/python", "-m", "pip", "--quiet"]
        download(["/usr/bin/python3", "-m", "venv", ".venv"], folder)
        download([*pip, "install", "--no-deps", FLASK, *FLASK_NEEDS.split()], folder)
        download([*pip, "download", "--no-deps", "--no-binary=flask", FLASK], folder)
        _unpack(folder)
        _commit(folder, ".venv/\n__pycache__/\n.pytest_cache/")

    rig.notes["Python suite"] = f"{FLASK}, on {run(['/usr/bin/python3', '--version']).strip()}"
    return kept(rig, FLASK.replace("==", "-"), build)


def find_my_way(rig: Rig) -> Path:
    """Fastify's router, with the packages that its tests need."""

    def build(folder: Path) -> None:
        (folder / "package.json").write_text("{}")  # Its own would bring linters too.
        download([*NPM_INSTALL, "--no-package-lock", *FIND_MY_WAY_NEEDS.split()], folder)
        download(["npm", "pack", FIND_MY_WAY], folder)
        _unpack(folder)
        _commit(folder, "node_modules/")

    rig.notes["Node suite"] = f"{FIND_MY_WAY}, on Node {require_node()}"
    return kept(rig, FIND_MY_WAY.replace("@", "-"), build)
