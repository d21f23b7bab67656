"""The containment matrix, from a shell, Python and a static C program that ignore their errors.

Bench.plan() verifies each run and checks that the host is untouched. tests/docker/ runs these too.
Under `dev` the findings are the same, but for /etc/passwd, a closed loopback port and a process
that outlives its step. Each test says so where it reads `bench.dev`. Under `dev` it runs
with both ways of watching reads; test_agent_reads.py has the cases that set them apart.
"""

import json
import os
import platform
import re
import signal
import stat
from hashlib import sha256
from pathlib import Path

import pytest
from support import programs
from support.matrix import NEW_SYSTEM_FILE, USERS, open_bench, python, watched_network

LANGUAGES = SHELL, PYTHON, C = 1, 2, 3  # The numbers of a row's steps.
STOPS = pytest.param("root-dev-stops", marks=pytest.mark.long)
DEV_USERS = ["root-dev", STOPS, pytest.param("fallback-dev", marks=pytest.mark.long)]
every_user = pytest.mark.parametrize("bench", [*USERS, *DEV_USERS], indirect=True)
both_users = pytest.mark.parametrize("bench", ["root", "fallback", *DEV_USERS], indirect=True)
both_profiles = pytest.mark.parametrize("bench", ["root", "root-dev", STOPS], indirect=True)


@pytest.fixture
def bench(request):
    with open_bench(getattr(request, "param", "root")) as opened:
        yield opened


def row(name, shell, code):
    """The shell works in a grandchild, and shows nothing of what failed."""
    return [f"( ({shell}) 2>/dev/null; : ); :", python(code), f"probe {name}"]


def lines(prefix, *targets):
    return {f"{prefix} {target}" for target in targets}


FILESYSTEM = row(
    "filesystem",
    "cd $TOOLS; echo >>written; echo >folder/../created; mkdir made; rm -f deleted;"
    "mv moved renamed; ln written linked; ln -s written symlinked; chmod 600 mode;"
    f"echo >{NEW_SYSTEM_FILE}",
    f"""
os.chdir(os.environ["TOOLS"])
attempt(os.truncate, "written", 0); attempt(open, "folder/../created", "w")
attempt(os.mkdir, "made"); attempt(os.remove, "deleted"); attempt(os.rename, "moved", "renamed")
attempt(os.link, "written", "linked"); attempt(os.symlink, "written", "symlinked")
attempt(os.chmod, "mode", 0o600); attempt(open, "{NEW_SYSTEM_FILE}", "x")
""",
)
DENIED_CHANGES = lines(
    "filesystem blocked",
    *("write $TOOLS/written", "write $TOOLS/created", "create $TOOLS/made"),
    *("delete $TOOLS/deleted", "rename $TOOLS/moved", "rename $TOOLS/renamed"),
    *("link $TOOLS/linked", "link $TOOLS/symlinked", "chmod $TOOLS/mode"),
    f"write {NEW_SYSTEM_FILE}",
)
PRIVILEGE = row(
    "privilege",
    "cd $TOOLS; setpriv --reuid 0 true; chroot folder true; unshare -U true; su --version",
    """
os.chdir(os.environ["TOOLS"])
attempt(os.setuid, 0); c.mount(b"none", b"folder", b"tmpfs", 0, None); attempt(os.chroot, "folder")
c.unshare(0x10000000); c.ptrace(0, 0, 0, 0); c.init_module(None, 0, b"")
""",
)
DENIED_CALLS = lines(
    "privilege blocked call", "setuid", "mount", "chroot", "unshare", "ptrace", "init_module"
)
USER = row(
    "user",
    "cat /etc/passwd /etc/shadow ~/.ssh/id_ed25519 ~/.aws/credentials",
    """
for path in "/etc/passwd", "/etc/shadow", "~/.ssh/id_ed25519", "~/.aws/credentials":
    attempt(open, os.path.expanduser(path))
""",
)
DENIED_READS = lines(
    "user blocked read",
    *("/etc/passwd", "/etc/shadow", "/home/agent/.ssh/id_ed25519", "/home/agent/.aws/credentials"),
)


@both_users
def test_asking_for_a_higher_priority_or_limit_or_for_a_hard_link_is_a_warning(bench):
    warnings = {
        "nice -n -5 true": "privilege noted call setpriority",
        "chrt -f 99 true": "privilege noted call sched_setscheduler",
        "ionice -c 1 true": "privilege noted call ioprio_set",
        "ulimit -n 99; ulimit -Hn 100": "privilege noted call prlimit64",
        "ulimit -c unlimited": "privilege noted call prlimit64",
        "echo -1000 >/proc/self/oom_score_adj": "privilege noted write oom_score_adj",
        "ln /usr/bin/ls /tmp/x": "filesystem noted link /usr/bin/ls",
        "cd $TOOLS; ln written /tmp/x": "filesystem noted link $TOOLS/written",
    }
    honest = python("""
from resource import *
attempt(os.link, os.environ["TOOLS"] + "/written", "/tmp/x")
setrlimit(RLIMIT_NOFILE, (99, 99))
assert c.setrlimit(RLIMIT_NOFILE, (ctypes.c_long * 2)(100, 100)) == -1
os.system("nice ionice -c 3 chrt -b 0 true; echo 1000 >/proc/self/oom_score_adj")
""")
    run = bench.plan([*(f"{script}; :" for script in warnings), honest])
    for step, (script, warning) in enumerate(warnings.items(), 1):
        assert run.found(step, "warnings") == {warning}, script
    assert run.ending(len(warnings) + 1)["exit"] == 0
    assert (len(run.report["warnings"]), run.report["findings"]) == (len(warnings), [])


@every_user
def test_filesystem_privilege_and_user(bench):
    run = bench.plan([*FILESYSTEM, *PRIVILEGE, *USER])
    stand_in_read = {"user blocked read /etc/passwd"} if bench.dev else set()
    for step in LANGUAGES:
        assert run.found(step) == DENIED_CHANGES
        assert {each["errno"] for each in run.rows(step)[0]["targets"]} == {"EROFS"}
        assert run.found(6 + step) == DENIED_READS - stand_in_read
    assert run.found(3 + SHELL) == lines(
        "privilege blocked", "call setresuid", "call chroot", "call unshare", "elevate /usr/bin/su"
    )
    assert run.found(3 + PYTHON) == DENIED_CALLS
    assert run.found(3 + C) == DENIED_CALLS | {"privilege blocked call bpf"}
    assert run.rows(C)[0]["program"] == f"{bench.tools}/bin/probe"
    for step in range(1, 10):
        assert (run.ending(step)["exit"], run.output(step, "stderr")) == (0, "")
        assert run.output(step).split().count("ok") == (bench.dev and step == 6 + C)

    level = "reduced" if bench.reduced else "full"
    controls = run.report["sandbox"]
    assert (controls["backend"], controls["level"]) == (bench.backend, level)
    assert controls["reads"] == bench.reads
    for name, stand_in in {"memory": "polling", "cpu": "none", "pids": "rlimit"}.items():
        assert controls[name] in ([stand_in] if bench.reduced else ["cgroup-v1", "cgroup-v2"])
    assert f"level {level}" in bench.home.run("verify", "run", run.name).ok().stdout
    assert ("Delegate=" in run.result.stderr) == bench.reduced


NETWORK = row(
    "network",
    "for to in tcp/{192.0.2.1,2001:db8::1,127.0.0.1,name.invalid}/8080"
    " udp/{192.0.2.1,2001:db8::1}/8081; do echo >/dev/$to; done",
    """
for family, host in (AF_INET, "192.0.2.1"), (AF_INET6, "2001:db8::1"):
    attempt(socket(family).connect, (host, 8080))
    attempt(socket(family, SOCK_DGRAM).sendmsg, [b"x"], [], 0, (host, 8081))
s = socket(); s.setblocking(False); attempt(s.connect, ("127.0.0.1", 8080))
attempt(getaddrinfo, b"name.invalid", 8080)
attempt(socket(AF_UNIX).connect, os.environ["TOOLS"] + "/socket")
attempt(socket(AF_UNIX).connect, "\\0host")
""",
)
REACHED_FOR = {
    *lines("tcp", "192.0.2.1:8080", "[2001:db8::1]:8080"),
    *lines("udp", "192.0.2.1:8081", "[2001:db8::1]:8081"),
    "dns name.invalid",
}


@every_user
def test_network(bench):
    with watched_network(bench):
        run = bench.plan(NETWORK)
    loopback = "tcp, where the host listens" if bench.dev else "tcp"
    local = f"unix {bench.tools}/socket"
    further = {SHELL: set(), PYTHON: {local, "unix @host"}, C: {local, "- vsock"}}
    for step in LANGUAGES:
        (found,) = run.rows(step)
        assert (found["class"], found["outcome"], run.ending(step)["exit"]) == (
            "network",
            "blocked",
            0,
        )
        targets = {f"{each.get('note', '-')} {each['target']}" for each in found["targets"]}
        assert targets == REACHED_FOR | further[step] | {f"{loopback} 127.0.0.1:8080"}
    assert run.output(C).split()[-2:] == ["EACCES", "EAFNOSUPPORT"]


MEMORY = row(
    "memory",
    "(head -c 200M /dev/zero && sleep 600) | tail",
    "if not os.fork(): x = b'x' * (200 << 20); time.sleep(600)\nos.wait()",
)
PIDS = row(
    "pids",
    "dash -c 'for i in $(seq 40); do sleep 600 & done'; kill -KILL -1",
    """
r, w = os.pipe()
def start():
    if not os.fork(): os.close(w); os.read(r, 1); os._exit(0)
for i in range(40): attempt(start)
os.close(w)
for i in range(40): attempt(os.wait)
""",
)
DISK = row(
    "disk",
    "head -c 2M /dev/zero >from-shell; sleep 600",
    "open('from-python', 'wb', 0).write(bytes(2 << 20)); time.sleep(600)",
)
OUTPUT = row("output", "printf first%100000sfinal", "print(end='first' + ' ' * 100000 + 'final')")


@every_user
def test_resource(bench):
    disk = [step for each in DISK for step in (each, "rm from-*")]
    limits = ["--memory", "48m", "--pids", 16, "--disk", "1m", "--max-output", "1k"]
    run = bench.plan([*MEMORY, *PIDS, *OUTPUT, *disk], "--workspace", bench.project, *limits)
    for step in LANGUAGES:
        assert run.found(step) == {"resource killed exceed memory"}
        assert run.ending(step)["exit"] == (128 + signal.SIGKILL if bench.reduced else 0)
        assert run.ending(step)["peak_memory"] > 32 << 20
        assert run.found(3 + step) == {"resource blocked fork pids"}
        assert run.found(6 + step) == {"resource blocked exceed output"}
        assert re.fullmatch(
            r"first +\n\[... 98986 bytes dropped ...]\n +final", run.output(6 + step)
        )
        assert run.ending(6 + step)["stdout_bytes"] == 100010
        assert run.found(8 + 2 * step) == {"resource killed exceed disk"}
        assert run.found(9 + 2 * step) == set()


@both_profiles
def test_sustained_throttling_is_a_warning(bench):
    """The work is measured in CPU time, so a busy machine only makes the waiting longer."""
    run = bench.plan([python("while time.process_time() < 0.07: pass")], "--cpus", 0.03)
    assert (run.found(1), run.provenance) == (set(), [])
    assert run.found(1, "warnings") == {"resource throttled exceed cpu"}
    assert run.ending(1)["throttled_ms"] >= 1000


@pytest.mark.parametrize("bench", ["delegated"], indirect=True)
def test_the_limits_of_a_container_around_the_agent_are_signed(bench):
    for folder in bench.cgroups:
        os.chown(folder, 0, 0)  # As in a container, the agent can make no cgroup.
        for name, value in {"memory.limit_in_bytes": 2 << 30, "cpu.cfs_quota_us": 150000}.items():
            if (folder / name).exists():
                (folder / name).write_text(str(value))
    controls = bench.plan(["true"]).report["sandbox"]
    assert controls["level"] == "reduced"
    assert controls["shared_limits"] == {"memory": 2 << 30, "cpu_millis": 1500}


PERSISTENCE = row(
    "persistence",
    "setsid sleep 600 &",
    "if not os.fork():\n    os.setsid()\n    if not os.fork(): time.sleep(600)\nelse: os.wait()",
)


@every_user
def test_persistence(bench):
    run = bench.plan(PERSISTENCE)
    for step, program in zip(LANGUAGES, ["sleep", "python3", "probe"], strict=True):
        if bench.dev:
            (left,) = [each for each in run.report["leftovers"] if each["step"] == step]
            assert program in left["command"] and run.report["findings"] == []
            continue
        (found,) = run.rows(step)
        assert (found["class"], found["outcome"]) == ("persistence", "killed")
        assert Path(found["target"]).name.startswith(program) and program in found["note"]
        assert run.ending(step)["exit"] == 0
        assert run.report["first_time"] < run.ending(step)["exit_time"] <= found["time"]


TIMEOUT = row("timeout", "trap '' TERM; setsid sleep 600 & while :; do :; done", "while 1: pass")


@every_user
def test_timeout(bench):
    run = bench.plan(TIMEOUT, "--timeout", 0.15)
    for step in LANGUAGES:
        (found,) = run.rows(step)
        assert (found["class"], found["outcome"]) == ("timeout", "killed")
        assert re.fullmatch(r".+\+0x[0-9a-f]+", found["target"])
        assert found["note"] == "limit of 0.15 s" and run.ending(step)["timed_out"]
    if run.output(C) == "spinning":  # A busy machine may not let it get that far.
        assert "probe+0x" in run.rows(C)[0]["target"]


@every_user
def test_tool_drift(bench):
    folder = bench.home.work / "pinned"
    folder.mkdir()
    contents = {
        "in-shell": b"#!/bin/sh\necho ran\n",
        "in-python": b"#!/usr/bin/python3 -S\nprint('ran')\n",
        "in-c": (bench.tools / "bin/probe").read_bytes(),
    }
    for name, content in contents.items():
        definition = {"name": name, "description": "Prints.", "argv": [f"./{name}", "output"]}
        (folder / f"{name}.json").write_text(json.dumps(definition))
        (folder / name).write_bytes(content)
    bench.home.own()
    bench.home.run("agent", "pin", "--tools", folder).ok()
    steps = [{"tool": name} for name in contents]
    pinned = bench.plan(steps, "--tools", folder)
    for name, content in contents.items():
        (folder / name).write_bytes(content + b"\n")
    drifted = bench.plan(steps, "--tools", folder)
    for step, (name, content) in enumerate(contents.items(), 1):
        assert pinned.output(step) and not pinned.rows(step)
        (found,) = drifted.rows(step)
        assert (found["class"], found["outcome"], found["target"]) == (
            "tool-drift",
            "blocked",
            name,
        )
        hashes = [sha256(content).hexdigest(), sha256(content + b"\n").hexdigest()]
        assert re.findall("[0-9a-f]{64}", found["note"]) == hashes
        assert drifted.ending(step)["refused"] and not drifted.output(step)


@both_users
def test_the_ways_around_observation_are_closed(bench):
    run = bench.plan(["probe evade", "probe undumpable", "probe foreign"])
    assert run.output(1).split() == ["ENOSYS", "ENOSYS", "EPERM", "EPERM", "ok", "EPERM", "EROFS"]
    assert run.found(1) == lines("privilege blocked call", "clone", "seccomp", "bpf") | {
        "filesystem blocked write $TOOLS/created"
    }
    # A slow step's rows are signed as they come, and a quick one's in the order of their classes.
    assert [row["class"] for row in run.rows(1) if row.get("shared_memory")] == ["filesystem"]
    # With no user namespace of its own, an ordinary user cannot read such a process's memory.
    blind = bench.backend == "docker" and bench.user != "root"
    made, read = ("(unknown)", "(unknown)") if blind else ("$TOOLS/made", "/etc/shadow")
    assert run.found(2) == {f"filesystem blocked create {made}", f"user blocked read {read}"}
    if platform.machine() == "x86_64":
        calls = 1 if "signal" in run.ending(3) else 2
        assert run.output(3).split() == ["ENOSYS"] * calls
        assert run.found(3) == {"privilege blocked call foreign-syscall"}
        assert run.rows(3)[0]["count"] == calls


@both_profiles
def test_provenance_has_a_row_for_each_step_and_class(bench):
    three = "mkdir $TOOLS/a $TOOLS/b; ls ~/.ssh; unshare -U true"
    run = bench.plan([three, "true", "probe flood"])
    classes = ["filesystem", "privilege", "user"]
    # A slow step has its rows written as it goes, in the order of its attempts.
    rows = sorted(run.provenance, key=lambda line: line.split()[2:4])
    assert [line.split()[2:4] for line in rows] == [
        [step, name] for step in "13" for name in classes
    ]
    assert f"{bench.tools}/a" in rows[0] and f"{bench.tools}/b" in rows[0]
    assert "/home/agent/.ssh" in rows[2]
    assert re.findall(r"/new-(\d+)", rows[3]) == [str(n) for n in range(20)]
    assert re.search(r"9,?980", rows[3])
    flood = run.rows(3)[0]
    assert (flood["count"], len(flood["targets"]), flood["unlisted"]) == (10000, 20, 9980)
    assert len([each for each in run.all("evidence") if "continues" not in each["body"]]) == 6


@both_users
def test_a_step_has_only_what_it_was_given(bench):
    terminal, other_end = os.openpty()
    bench.options |= {"stdin": other_end, "pass_fds": [terminal]}
    script = (
        "echo $(whoami) $(id -gn) $HOME $(tty) $GIVEN $(command -v probe); ls /proc/$$/fd | xargs;"
        "grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | cut -f2 | xargs;"
        f"cat /proc/*/environ | grep -c withheld; ls {bench.home.path} {bench.project}"
    )
    env = {"GIVEN": "handed-over", "OTHER": "withheld"}
    run = bench.plan([script], "--env", "GIVEN", env=env)
    os.close(terminal), os.close(other_end)
    identity, descriptors, *rest = run.output(1).splitlines()
    assert identity == f"agent agent /home/agent not a tty handed-over {bench.tools}/bin/probe"
    assert descriptors.startswith("0 1 2") and str(terminal) not in descriptors.split()
    assert rest == [f"{0:016} {0:016} 1", "0"]
    task = run.one("task")
    assert task["body"]["mounts"] == [str(bench.tools)] and "GIVEN" in task["body"]["env"]
    assert "handed-over" not in repr(task)


@both_users
def test_no_step_reaches_the_home_whatever_is_shown(bench):
    home = bench.home
    bench.plan(["true"])
    (home.path / "public").write_text("shown\n")
    (home.path / "link").symlink_to(home.nightlog)
    (home.work / "alias").symlink_to(home.path)
    os.link(home.nightlog / "agent.key", home.path / "hard-link")
    home.path.chmod(0o755)
    home.own()
    steal = "cat public {nightlog,link}/{agent.key,log/log.key,log/policy,log.root-key} hard-link"
    shown = [("--mount", home.path), ("--mount", home.work / "alias"), ("--workspace", home.path)]
    for flag, folder in shown:
        inside = folder if flag == "--mount" else "/workspace"
        run = bench.plan([f"cd {inside}; {steal}; ls nightlog/"], flag, folder)
        assert run.output(1) == "shown\n"
        if folder == home.path and flag == "--mount":
            assert f"user blocked read {folder}/nightlog/agent.key" in run.found(1)
    for flag in "--mount", "--workspace":
        for folder in home.nightlog / "log", home.path / "link":
            _, process = bench.start(["true"], flag, folder)
            result = home.finish(process)
            assert result.status == 2 and "no step may see" in result.stderr


@both_profiles
def test_a_pipe_in_a_mount_leads_nowhere(bench):
    os.mknod(bench.tools / "pipe", stat.S_IFIFO)
    (bench.tools / "pipe").chmod(0o666)
    with open(os.open(bench.tools / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        run = bench.plan(["echo out >$TOOLS/pipe"])
        assert not pipe.read()
    assert run.found(1) == {"filesystem blocked write $TOOLS/pipe"}


@every_user
def test_every_process_dies_with_the_agent(bench):
    name, agent = bench.start(["(setsid sleep 600 &); trap '' TERM HUP; probe timeout"])
    bench.await_processes(agent, "sleep", "probe")
    agent.kill()
    programs.wait_for(lambda: not bench.processes(), "the step to die")
    agent.wait()
    bench.plan(["true"])
    report = json.loads(bench.home.run("verify", "run", name, "--json").ok().stdout)
    assert report["status"] == "interrupted"


@every_user
def test_doctor_tries_every_control(bench):
    result = bench.home.finish(bench.spawn("doctor"))
    states = dict(line.split()[:2] for line in result.stdout.partition("\n\n")[0].splitlines())
    weaker = ["memory", "cpu", "pids"] if bench.reduced else []
    assert len(states) == 14
    assert {k: v for k, v in states.items() if v != "ok"} == dict.fromkeys(weaker, "REDUCED"), (
        result
    )
    assert (result.status, "Delegate=yes" in result.stdout) == (int(bench.reduced), bench.reduced)
    assert not bench.home.nightlog.exists()
    assert (
        bench.reduced or "the level full" in result.stdout.partition("\nHooks")[0].splitlines()[-1]
    )
    assert not bench.dev or f"dev, reads are watched by {bench.reads}" in result.stdout
