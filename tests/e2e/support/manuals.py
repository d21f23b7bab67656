"""Reads the manuals, and follows them as a user would, in a scratch home and on loopback.

first, second = blocks("agent/docs/service.md")
reader.follow(first)  # its stdout
"""

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import programs

PROGRAMS = ["nightlog-agent", "nightlog-logd", "nightlog-verify"]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^#+ (.+)$", re.MULTILINE)
FIXED_PORTS = ("6962", "6963", "8000")
# What would act on this machine is replaced. A test starts the units that were asked for.
STAND_INS = """
sudo() { "$@"; }
systemctl() { echo "$*" >>~/systemctl.calls; }
loginctl() { :; }
mail() { cat >~/mail; }
"""
OUT_OF_BOUNDS = re.compile(
    r"(?<!s3)://(?!(localhost|127\.0\.0\.1):)|0\.0\.0\.0|\b(apt|apt-get|docker|ssh|pip|npm)\s"
    r"|(?<![\w.~])/(etc|var|root|opt)/"
)


def pages():
    patterns = ("README.md", "*/README.md", "*/docs/*.md", "spec/**/*.md")
    found = [programs.REPOSITORY.glob(pattern) for pattern in patterns]
    return sorted({str(path.relative_to(programs.REPOSITORY)) for some in found for path in some})


def text_of(page):
    return (programs.REPOSITORY / page).read_text()


def prose_of(page):
    """With blanks in place of the code blocks."""
    return FENCE.sub(lambda fence: " " * len(fence[0]), text_of(page))


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    text: str


def blocks_of(page):
    headings = list(HEADING.finditer(prose_of(page)))
    for fence in FENCE.finditer(text_of(page)):
        heading = [found[1] for found in headings if found.start() < fence.start()][-1]
        language = "sh" if fence[1] in ("bash", "shell", "console") else fence[1]
        yield Block(page, heading, language, fence[2])


def blocks(page, heading=None, language="sh"):
    """Those of one section, or of the whole page."""
    found = [block for block in blocks_of(page) if block.language == language]
    return [block.text for block in found if heading in (None, block.heading)]


def links_of(path):
    """Each relative link of this file, as the path that it names and the anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(path)):
        target, _, anchor = link.partition("#")
        yield (path.parent / target if target else path).resolve(), anchor


def commands_of(home, program):
    listing = home.run(program, "--help").ok().stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


def is_listening(port):
    """Asks the kernel, so that nothing is sent to a port that may not be ours yet."""
    return f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def with_expected_statuses(script):
    """A line that ends in `# exits N` has to."""
    pattern = re.compile(r"^(.*\S) +# exits (\d+).*$", re.MULTILINE)
    return pattern.sub(r"status=0; \1 || status=$?; test $status = \2", script)


class Reader:
    """`swaps` maps text in a manual to what stands for it here. `env` is the user's own."""

    def __init__(self, home):
        self.home = home
        home.nightlog = home.path / ".local/state/nightlog"
        self.ports = {fixed: home.reserve_port() for fixed in FIXED_PORTS}
        self.var_lib = home.base / "state"
        self.var_lib.mkdir()
        self.swaps = {f":{fixed}": f":{free}" for fixed, free in self.ports.items()}
        self.swaps |= {"0.0.0.0": "127.0.0.1", "/var/lib": self.var_lib}
        self.env = {"NIGHTLOG_HOME": None, "PATH": f"{home.bin}:/usr/bin:/bin"}
        self.shells = []

    def adapt(self, text):
        pattern = "|".join(map(re.escape, sorted(self.swaps, key=len, reverse=True)))
        adapted = re.sub(pattern, lambda found: str(self.swaps[found[0]]), text)
        checked = re.sub(r" #.*|" + re.escape(str(self.home.bin)), "", adapted)
        assert not OUT_OF_BOUNDS.search(checked), f"this would leave the scratch home:\n{adapted}"
        fixed = set(re.findall(r"(?:localhost|127\.0\.0\.1):(\d{1,4})\b", checked))
        assert not fixed, f"no free port stands for {fixed}"
        return adapted

    def start(self, block, port=None):
        """Leaves the block running, and waits until it listens where `port` stands for."""
        output = self.home.tmp / f"shell-{len(self.shells)}"
        script = STAND_INS + with_expected_statuses(self.adapt(block))
        listen = {"NIGHTLOG_LISTEN": f"127.0.0.1:{self.ports[port]}"} if port else {}
        with open(f"{output}.out", "w") as stdout, open(f"{output}.err", "w") as stderr:
            options = {"stdout": stdout, "stderr": stderr, "start_new_session": True}
            arguments = ["-e", "-o", "pipefail", "-c", script]
            shell = self.home.spawn(Path("/bin/bash"), *arguments, env=self.env | listen, **options)
        shell.output, shell.errors = Path(f"{output}.out"), Path(f"{output}.err")
        self.shells.append(shell)

        def ready():
            assert not shell.poll(), f"{script}\n{shell.errors.read_text()}"
            return is_listening(self.ports[port]) and shell.output.read_text().endswith("\n")

        if port:
            programs.wait_for(ready, f"a server from:\n{block}")
        return shell

    def follow(self, block):
        shell = self.start(block)
        status = shell.wait(programs.TIMEOUT_S)
        output = shell.output.read_text()
        assert status == 0, f"exit {status} from:\n{block}\n{output}\n{shell.errors.read_text()}"
        return output

    def close(self):
        for shell in self.shells:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(programs.TIMEOUT_S)
