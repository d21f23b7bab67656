"""A user with a scratch HOME, and functions that install toolchains there as their installers do.

An install in the real HOME is copied, since an ordinary user may be unable to reach it.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

TIMEOUT_S = 1800
SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]

# How whoever runs the tests reaches their registries.
REGISTRY_VARIABLES = re.compile(
    r"(https?|all|no)_proxy|SSL_CERT_\w+|\w+_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
    r"|(PIP|UV)_(\w*INDEX\w*|CERT|TRUSTED_HOST|NATIVE_TLS)|(NPM_CONFIG|YARN)_(REGISTRY|CAFILE)"
    r"|GO(NO)?(PROXY|SUMDB)|GOPRIVATE|CARGO_(REGISTRIES|HTTP)_\w+|CONDA_(CHANNEL|SSL)\w+",
    re.IGNORECASE,
)
REGISTRY_FILES = [
    ".cargo/config.toml",
    ".condarc",
    ".config/go/env",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".gradle/gradle.properties",
    ".gradle/init.gradle",
    ".m2/settings.xml",
    ".npmrc",
    ".pip/pip.conf",
    ".yarnrc",
]
# Settings in those files that would send a download to a folder outside the scratch HOME.
FOLDER_SETTINGS = re.compile(
    r"^\s*(cache|prefix|(cache|store|target)-(dir|folder)|GO(MOD)?CACHE|GOPATH)\b.*"
    r"|<localRepository>.*</localRepository>",
    re.MULTILINE,
)


class User:
    """`home` is a programs.Home. `variables` and `path` are those of the user's shell."""

    def __init__(self, home):
        self.home = home
        self.project = home.path / "src/greeting"
        self.path = list(SYSTEM_PATH)
        self.variables = {k: v for k, v in os.environ.items() if REGISTRY_VARIABLES.fullmatch(k)}
        for name in REGISTRY_FILES:
            if (Path.home() / name).is_file():
                copy = home.path / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(FOLDER_SETTINGS.sub("", (Path.home() / name).read_text()))

    @property
    def env(self):
        return self.variables | {"PATH": ":".join(map(str, self.path))}

    def shell(self, script):
        """Runs in the project, outside the sandbox, and returns the output."""
        # Java takes the home folder from /etc/passwd, and not from HOME.
        java = {
            "MAVEN_OPTS": f"-Duser.home={self.home.path}",
            "GRADLE_USER_HOME": self.home.path / ".gradle",
        }
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.project,
            env=self.home.environment(self.env | java),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout.strip()

    def add_to_path(self, folder):
        self.path.insert(0, self.home.path / folder)

    def copy(self, source, target, *leave_out):
        ignore = shutil.ignore_patterns(*leave_out)
        shutil.copytree(source, self.home.path / target, symlinks=True, ignore=ignore)

    def install_from_pypi(self, package):
        """Puts the package's program of the same name in ~/.local/bin."""
        self.shell(
            f'/usr/bin/python3 -m pip install -q --target "$TMPDIR/{package}" {package}\n'
            f'install -D "$TMPDIR/{package}/bin/{package}" ~/.local/bin/{package}'
        )
        self.add_to_path(".local/bin")


def find(*names):
    """The first of these programs that is on the real PATH. Skips the test if none is."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        pytest.skip(f"there is no {' or '.join(names)} on PATH")
    return Path(found)


def ask(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def adopt(user, program):
    """Puts the install whose bin/ has this program on the user's PATH."""
    prefix = program.resolve().parents[1]
    if prefix.is_relative_to("/usr"):
        if str(program.parent) not in SYSTEM_PATH:
            user.add_to_path(prefix / "bin")
    else:
        user.copy(prefix, f".local/opt/{program.name}")
        user.add_to_path(f".local/opt/{program.name}/bin")


def pyenv(user):
    program = find("pyenv")
    root = Path(ask(program, "root"))
    versions = re.findall(r"^3\.(\d+)\.(\d+)$", ask(program, "versions", "--bare"), re.MULTILINE)
    if not versions or not (root / "libexec").is_dir():
        pytest.skip(f"{root} is not a checkout of pyenv with a Python 3")
    version = "3.{}.{}".format(*max(tuple(map(int, each)) for each in versions))
    user.copy(root, ".pyenv", "versions", "version", "shims", "plugins", ".git")
    user.copy(root / "versions" / version, f".pyenv/versions/{version}", "site-packages", "test")
    user.install_from_pypi("patchelf")
    user.add_to_path(".pyenv/bin")
    user.add_to_path(".pyenv/shims")
    user.shell(
        f"prefix=~/.pyenv/versions/{version}\n"
        'patchelf --set-rpath "$prefix/lib" "$(realpath "$prefix/bin/python3")"\n'
        f'"$prefix/bin/python3" -m ensurepip; pyenv rehash; pyenv local {version}'
    )


def uv(user):
    user.install_from_pypi("uv")


def conda(user):
    """The project's environment, which is not activated."""
    program = find("micromamba", "mamba", "conda")
    user.shell(
        "export MAMBA_ROOT_PREFIX=~/miniforge3 CONDA_PKGS_DIRS=~/miniforge3/pkgs\n"
        f"'{program}' env create -q -y -p ~/miniforge3/envs/greeting -f environment.yml"
    )


def nvm(user):
    """The system's Node in nvm's layout, with npm, pnpm and Yarn installed globally."""
    version = user.shell("node --version")
    prefix = f".nvm/versions/node/{version}"
    user.shell(
        f'install -D "$(command -v node)" ~/{prefix}/bin/node\n'
        f"npm install --global --prefix ~/{prefix} npm@10 pnpm@10 yarn@1\n"
        f"echo {version} >.nvmrc"
    )
    user.variables["NVM_DIR"] = user.home.path / ".nvm"
    user.add_to_path(f"{prefix}/bin")


def go(user):
    find("go")
    adopt(user, Path(ask("go", "env", "GOROOT"), "bin/go"))


def rustup(user):
    program = find("rustup")
    toolchain = Path(ask(program, "which", "rustc")).parents[1]
    user.copy(toolchain, f".rustup/toolchains/{toolchain.name}", "share")
    user.add_to_path(".cargo/bin")
    user.shell(
        f"install -D '{program}' ~/.cargo/bin/rustup\n"
        "for name in cargo rustc rustdoc; do ln -s rustup ~/.cargo/bin/$name; done\n"
        f"rustup default {toolchain.name}"
    )


def maven(user):
    adopt(user, find("javac"))
    adopt(user, find("mvn"))


def gradle(user):
    adopt(user, find("javac"))
    adopt(user, find("gradle"))
