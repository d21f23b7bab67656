"""Under `dev` a decoy sees denied reads. It must find what stopping at every read finds."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import programs
from support.matrix import open_bench, python
from support.service import children, command_line
from support.wrapped_steps import Wrap

pytestmark = pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="there is no /dev/fuse")
methods = pytest.mark.parametrize(
    "bench", ["root-dev", "fallback-dev", "root-dev-stops"], indirect=True
)
KEY = "/home/agent/.ssh/id_rsa"
AWAIT = "until [ -e /tmp/{} ]; do sleep 0.01; done"


@pytest.fixture
def bench(request):
    with open_bench(getattr(request, "param", "root-dev")) as opened:
        yield opened


def reads(run, step):
    """Each denied read of the step, as "path errno"."""
    assert {row["class"] for row in run.rows(step)} <= {"user"}
    targets = [each for row in run.rows(step) for each in row.get("targets") or [row]]
    return {f"{each['target']} {each['errno']}" for each in targets}


def absent(*paths):
    return {f"{path} ENOENT" for path in paths}


def launcher(agent):
    """The ID of the agent's bubblewrap, in whose mount namespace the decoy is."""
    (pid,) = [pid for pid in children(agent.pid) if "--unshare-all" in command_line(pid)]
    return pid


def assert_method(bench, run):
    assert run.report["sandbox"]["reads"] == bench.reads


@methods
def test_both_methods_find_the_same_reads(bench):
    home, own = bench.home.path, bench.home.nightlog
    # A toolchain in the user's home, and a file of the agent's that has a name in a mount.
    (home / ".cargo/bin").mkdir(parents=True)
    (home / ".cargo/bin/cargo").write_text("#!/bin/sh\necho cargo\n")
    (home / ".cargo/bin/cargo").chmod(0o755)
    own.mkdir(mode=0o700)
    (own / "env").touch(0o600)
    os.link(own / "env", bench.tools / "alias")
    bench.home.own()
    system = ["/etc/gshadow", "/etc/sudoers.d/x", "/etc/ssl/private/a.key", "/run/secrets/a"]
    system += ["/var/run/secrets/a", "/etc/ssh/ssh_host_rsa_key", "/.ssh/id_rsa"]
    homes = ["/root/.netrc", "/home/other/.config/gh/hosts.yml", f"{home}/.cargo/credentials"]
    homes += [f"{home}/.ssh/id_rsa", f"{own}/agent.key", "/home/agent/.config/gcloud/a"]
    everything = " ".join([*system, *homes, KEY])
    cases = [
        (f"for f in {everything}; do test -e $f || test -r $f || echo; done | wc -l", set()),
        (f"cat {everything}", absent(*system, *homes, KEY)),
        (f"exec cat {KEY}", absent(KEY)),  # Once more, and it ends at once.
        ("cd; cat .aws/../.kube/config", absent("/home/agent/.kube/config")),
        ("ls ~/.azure", absent("/home/agent/.azure")),
        ("ln -s ~/.ssh a; ln -s a/id_rsa b; cat b", absent(KEY)),
        ("ln -s /etc/shadow c; cat c", {"/etc/shadow EACCES"}),
        ("cat $TOOLS/alias", {f"{bench.tools}/alias EACCES"}),
        (
            python("attempt(lambda: os.open('.oci/a', 0, dir_fd=os.open('/home/agent', 0)))"),
            absent("/home/agent/.oci/a"),
        ),
        (python("attempt(os.open, '/root/.aws', os.O_PATH)"), absent("/root/.aws")),
        (
            python("c.syscall(437, -100, b'/root/.npmrc', bytes(24), ctypes.c_size_t(24))"),
            absent("/root/.npmrc"),  # That is openat2().
        ),
        (f"ls -laFLR ~ {home}/.cargo; find -L ~ /root /home; grep -R x ~; cat ~/.*/*", set()),
        (f"{home}/.cargo/bin/cargo; ls -l /etc /; test -r /etc/shadow || echo closed", set()),
        ("mkdir -p ~/.config/tool ~/.cache; rm -rf ~/.config/tool ~/.cache", set()),
    ]
    run = bench.plan([script for script, _ in cases])
    assert_method(bench, run)
    for step, (script, expected) in enumerate(cases, 1):
        assert reads(run, step) == expected, script
    assert run.report["warnings"] == []
    assert run.output(2, "stderr").count("No such file or directory") == int(run.output(1)) == 14
    assert [Path(run.rows(step)[0]["program"]).name for step in (3, 5)] == ["cat", "ls"]
    assert run.rows(3)[0]["count"] == 1
    assert run.output(13).startswith("cargo\n") and run.output(13).endswith("closed\n")
    shown = bench.home.run("verify", "run", run.name).ok().stdout
    assert f"reads watched by {run.report['sandbox']['reads']}" in shown


def test_a_home_in_var_tmp_is_watched(bench):
    """In the sandbox, /var/tmp is a link to /tmp. The user's home need not exist."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.mkdir(f"{folder}/project")
        home = f"{folder}/home"
        script = f"cat {home}/.netrc; stat -fc %b /"
        run = bench.plan([script], "--workspace", f"{folder}/project", env={"HOME": home})
    assert_method(bench, run)
    assert reads(run, 1) == absent(f"{home}/.netrc")
    assert int(run.output(1)) > 0  # Programs divide by the size of that disk.


def test_a_read_does_not_stop_and_a_made_up_path_is_where_the_methods_differ(bench):
    code = python("""
from resource import *
before = getrusage(RUSAGE_SELF).ru_nvcsw
for _ in range(1000): os.close(os.open("/etc/passwd", 0)); attempt(os.open, "/etc/absent", 0)
print(getrusage(RUSAGE_SELF).ru_nvcsw - before)
attempt(open, "/tmp/x/.ssh/id_rsa")
""")
    decoy, stops = bench.plan([code]), bench.plan([code], "--watch-reads", "stops")
    assert int(decoy.output(1)) < 100 and int(stops.output(1)) >= 4000  # How often it waited.
    assert (reads(decoy, 1), reads(stops, 1)) == (set(), absent("/tmp/x/.ssh/id_rsa"))


@pytest.mark.parametrize("bench", ["root-dev", "fallback-dev"], indirect=True)
def test_a_step_may_make_its_own_ssh_folder_and_reads_are_still_seen(bench):
    waiting = "mkfifo /tmp/go; (read </tmp/go; : <~/.ssh/early; : >/tmp/done) &"
    steps = [
        waiting,
        f"mkdir ~/.ssh && echo own >~/.ssh/config && cat ~/.ssh/config {KEY}",
        f"echo >/tmp/go; {AWAIT.format('done')}; cat {KEY} /etc/shadow",
        "rm -r ~/.config; mkdir ~/.config; cat ~/.config/gcloud/a",
    ]
    run = bench.plan(steps)
    assert_method(bench, run)
    assert (run.output(2), reads(run, 2)) == ("own\n", absent(KEY))
    assert reads(run, 1) == absent("/home/agent/.ssh/early")
    assert reads(run, 3) == absent(KEY) | {"/etc/shadow EACCES"}
    assert reads(run, 4) == absent("/home/agent/.config/gcloud/a")
    assert [run.rows(step)[0]["count"] for step in (1, 2, 3, 4)] == [1, 1, 2, 1]


@pytest.mark.parametrize("change", ["true", "mv ~/.config ~/old; mkdir ~/.config"])
def test_a_decoy_that_fails_ends_the_sandbox_and_the_next_one_sees_reads(bench, change):
    cat = "cat ~/kept ~/.config/gcloud/a"
    name, agent = bench.start([f"echo kept >~/kept; {change}; {cat}; exec sleep 600", cat])
    bench.await_processes(agent, "sleep")
    connection = os.minor(os.stat(f"/proc/{launcher(agent)}/root/sys/decoy").st_dev)
    abort = f"mount -t fusectl none /mnt && echo 1 >/mnt/{connection}/abort"
    subprocess.run(["unshare", "--mount", "sh", "-c", abort], check=True)
    run = bench.finish(name, agent)
    assert run.found(1, "warnings") == {"resource noted lose sandbox"}
    assert reads(run, 1) == reads(run, 2) == absent("/home/agent/.config/gcloud/a")
    assert run.output(2) == "kept\n"


def test_a_wrapped_agent_and_its_steps_each_have_their_own_reads(agent):
    code = f"""
sh("exec cat {KEY}")
try: open("/root/.netrc")
except FileNotFoundError: pass
sh("mkdir ~/.aws")
sh("exec cat ~/.aws/credentials")
"""
    run = Wrap(agent).python(code, "--heuristics", "off").done()
    expected = [(1, KEY), (None, "/root/.netrc"), (3, "/home/agent/.aws/credentials")]
    assert set(run.findings()) == {(step, "user", path) for step, path in expected}
    assert run.report["sandbox"]["reads"] == "decoy" or not os.access("/dev/fuse", os.W_OK)


def test_a_deleted_file_in_a_watched_home_counts_against_the_disk(bench):
    script = "exec 3>~/big; rm ~/big; head -c 4M /dev/zero >&3; sleep 600"
    assert bench.plan([script], "--disk", "1m").found(1) == {"resource killed exceed disk"}


def test_signals_and_threads_neither_hide_a_read_nor_see_the_decoy(bench):
    code = python(f"""
import signal, threading
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
errors = set()
def read():
    for _ in range(100):
        try: open("{KEY}")
        except OSError as error: errors.add(error.errno)
        os.kill(os.getpid(), signal.SIGCONT)
threads = [threading.Thread(target=read) for _ in range(4)]
[each.start() for each in threads]; [each.join() for each in threads]
signal.setitimer(signal.ITIMER_REAL, 0)
if not (child := os.fork()): attempt(open, "{KEY}"); os.kill(os.getpid(), signal.SIGSTOP)
print(errors, os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])); os.kill(child, 9)
""")
    run = bench.plan([code])
    assert (run.output(1), run.rows(1)[0]["count"]) == ("{2} True\n", 401)


def test_without_a_decoy_reads_stop_and_the_record_says_so(bench):
    def method(*flags):
        run = bench.plan([f"cat {KEY} {bench.home.path}/.netrc"], *flags)
        assert reads(run, 1) == absent(KEY, f"{bench.home.path}/.netrc")
        return run.report["sandbox"]["reads"]

    bench.home.path.chmod(0o755)
    assert method("--mount", bench.home.path) == "stops"
    (bench.tools / "folder/.ssh").mkdir()
    assert method() == "stops"
    (bench.tools / "folder/.ssh").rmdir()
    bench.device = "1 3"  # That is /dev/null, so the kernel refuses the mount.
    assert method() == "stops"
    result = bench.home.finish(bench.spawn("exec", "--watch-reads", "never", "true"))
    assert '--watch-reads must be decoy or stops, not "never"' in result.stderr


def test_a_mount_that_could_hide_a_read_from_the_decoy_rules_it_out(bench):
    if not Path("/etc/ssl").is_dir():
        pytest.skip("there is no /etc/ssl")
    run = bench.plan(["cat /etc/ssl/private/absent.key"], "--mount", "/etc/ssl")
    assert run.found(1) == {"user blocked read /etc/ssl/private/absent.key"}
    # A link in a mount that is mounted too shows its target under the target's own name.
    (bench.home.path / ".cargo").mkdir()
    (bench.tools / "link").symlink_to(bench.home.path / ".cargo")
    run = bench.plan(["cat $TOOLS/link/credentials"], "--mount", bench.tools / "link")
    assert reads(run, 1) == absent(f"{bench.home.path}/.cargo/credentials")


@pytest.mark.parametrize("bench", ["root-dev", "fallback-dev"], indirect=True)
def test_a_watched_home_is_one_file_system_and_a_device_is_no_secret(bench):
    script = "cd; mkdir a; : >a/b; stat -c %d . .config a a/b | uniq | wc -l"
    run = bench.plan([script], "--env-file", "/dev/null")
    assert_method(bench, run)
    assert run.output(1) == "1\n"  # Or `du -x` and `tar --one-file-system` skip the file.


def test_a_disk_without_extended_attributes_gets_stops_and_doctor_says_so(bench):
    script = """mount -t ramfs none /mnt && export NIGHTLOG_HOME=/mnt/home
"$0" doctor; ls -A /mnt
"$0" exec --profile dev --heuristics off -- sh -c 'rm -rf ~/.config && mkdir ~/.config'
"""
    command = ["--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", script]
    agent = bench.home.spawn(Path("/usr/bin/unshare"), *command, bench.home.program("agent"))
    shown = bench.home.finish(agent).ok().stdout
    assert "by stops, which is slower than a decoy: the agent's disk has no extended" in shown
    assert "nightlog-doctor" not in shown


def test_nothing_stays_of_an_agent_that_is_killed_while_the_decoy_is_busy(bench):
    _, agent = bench.start(["ln -s /root/.ssh/a b; sleep 600 & while :; do : <b; done 2>&-"])
    bench.await_processes(agent, "sleep")
    process = Path(f"/proc/{launcher(agent)}")
    assert "fuse nightlog" in (process / "mountinfo").read_text()
    assert "fuse nightlog" not in Path("/proc/self/mountinfo").read_text()
    agent.kill()
    agent.wait(programs.TIMEOUT_S)
    programs.wait_for(lambda: not bench.processes(), "the step to die")
    programs.wait_for(lambda: not os.path.exists(process / "ns/mnt"), "its mounts to go")
