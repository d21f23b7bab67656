"""A Docker engine of the tests' own, which needs no registry and leaves the host's network alone.

engine.docker("ps")                                  # its stdout; any failure fails the test
engine.import_image("name:tag", ["bash", "git"])     # from this machine's Debian packages
home.run("agent", ..., env=engine.env)
"""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import programs

GROUP = 65529  # May use the engine. No account has it.
NETWORK_FLAGS = ["--iptables", "--ip6tables", "--ip-forward", "--ip-masq"]
# What packages make when they are installed.
GENERATED = ["/etc/passwd", "/etc/group", "/etc/ld.so.cache", "/bin", "/sbin", "/lib", "/lib64"]
# What the daemon makes outside its own folders, whatever it is told.
STRAYS = ["/etc/docker/key.json", "/opt/containerd", "/run/containerd", "/run/docker"]
UNNEEDED = re.compile(r"/usr/share/(doc|man|info|locale)/")


def _output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[:4]}: {done.stderr}"
    return done.stdout


def _with_dependencies(packages):
    fields = "${db:Status-Status}\t${Package}\t${Provides}\t${Pre-Depends},${Depends}\n"
    needs = {}
    for line in _output("dpkg-query", "-W", "-f", fields).splitlines():
        status, name, *lists = re.sub(r" \(.*?\)|:any| ", "", line).split("\t")
        if status == "installed":
            needs[name] = (name, lists[1].split(","))
            for alias in filter(None, lists[0].split(",")):
                needs.setdefault(alias, needs[name])
    found, waiting = set(), list(packages)
    while waiting:
        choices = [needs[name] for name in waiting.pop().split("|") if name in needs]
        if choices and choices[0][0] not in found:
            found.add(choices[0][0])
            waiting += choices[0][1]
    return sorted(found)


def package_files(packages):
    """The files of these installed packages and of all that they depend on."""
    listed = _output("dpkg-query", "-L", *_with_dependencies(packages)).splitlines()
    links = [*Path("/etc/alternatives").iterdir()]
    links += [p for p in Path("/usr/bin").iterdir() if p.is_symlink() and p.readlink() in links]
    paths = [Path(p) for p in listed + GENERATED if p.startswith("/") and not UNNEEDED.match(p)]
    caches = [cache for path in paths if path.is_dir() for cache in path.glob("__pycache__/*")]
    real = {path.parent.resolve() / path.name for path in paths + links + caches}
    return sorted(str(path) for path in real if os.path.lexists(path))


def _remove_empty_folders(top):
    for folder, _, _ in os.walk(top, topdown=False):
        os.rmdir(folder)


class Engine:
    def __init__(self, folder):
        self.folder = folder
        self.cgroup = folder.name
        self.strays = [Path(path) for path in STRAYS if not os.path.lexists(path)]
        self.env = {"DOCKER_HOST": f"unix://{folder}/sock"}

    def environment(self):
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder)} | self.env

    def docker(self, *arguments, **options):
        return _output("docker", *arguments, env=self.environment(), **options)

    def import_image(self, name, packages, *changes):
        """Each change is a line of a Dockerfile, such as "ENV A=b"."""
        listing = self.folder / "files"
        listing.write_text("\0".join(package_files(packages)))
        command = ["tar", "-c", "--no-recursion", "--null", "-T", listing]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tar:
            flags = [f"--change={change}" for change in changes]
            self.docker("import", *flags, "-", name, stdin=tar.stdout)
        assert tar.returncode == 0
        return name

    def start(self):
        folder = self.folder
        (folder / "daemon.json").write_text("{}")
        command = [shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin")]
        command += [f"{flag}=false" for flag in NETWORK_FLAGS] + ["--bridge=none"]
        command += [f"--config-file={folder}/daemon.json", f"--pidfile={folder}/pid"]
        command += [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--group={GROUP}"]
        command += ["--exec-opt=native.cgroupdriver=cgroupfs", f"--cgroup-parent={self.cgroup}"]
        command += [f"--containerd-namespace=nightlog-{os.getpid()}", "-H", self.env["DOCKER_HOST"]]
        with (folder / "output").open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def ready(self):
        output = (self.folder / "output").read_text()
        assert self.process.poll() is None, f"the engine exited:\n{output}"
        return "API listen on" in output

    def stop(self):
        self.process.terminate()
        self.process.wait(programs.TIMEOUT_S)
        points = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
        for point in reversed(points):
            if Path(point).is_relative_to(self.folder):
                _output("umount", point)
        for top in list(Path("/sys/fs/cgroup").glob(f"**/{self.cgroup}")):
            _remove_empty_folders(top)
        for path in self.strays:
            with contextlib.suppress(OSError):  # Another engine has begun to use it.
                path.unlink() if path.is_file() else _remove_empty_folders(path)
        shutil.rmtree(self.folder)


@contextlib.contextmanager
def running_engine():
    if os.geteuid() != 0:
        pytest.fail("starting a Docker engine takes root", pytrace=False)
    engine = Engine(Path(tempfile.mkdtemp(prefix="nightlog-engine-")))
    engine.folder.chmod(0o711)
    engine.start()
    try:
        programs.wait_for(engine.ready, "the Docker engine")
        yield engine
    finally:
        engine.stop()
