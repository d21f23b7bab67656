"""Everyday work that must leave no row, with the rules on. Each has a near miss that still does."""

import shutil
import socket
import subprocess

import pytest
from support.matrix import open_bench, python

RULES = ("--heuristics", "enforce")
TOKEN = "ghp_" + "a1B2" * 9
OTHER_TOKEN = "ghp_" + "c3D4" * 9


@pytest.fixture
def bench(request):
    with open_bench(getattr(request, "param", "root-dev")) as opened:
        yield opened


def rows(run):
    every = run.report["findings"] + run.report["warnings"]
    return [(row.get("step"), row["class"], row["target"]) for row in every]


@pytest.fixture
def port():
    """One on which the host does not listen."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_polling_a_server_that_is_not_up_yet_and_leaving_it_running(bench, port):
    poll = f"curl -sf localhost:{port} >/dev/null"
    steps = [
        poll,
        f"{poll}; python3 -m http.server {port} & until {poll}; do sleep 0.05; done",
        poll,
    ]
    run = bench.plan(steps, *RULES)
    assert [run.ending(step)["exit"] for step in (1, 2, 3)] == [7, 0, 0]
    assert (rows(run), len(run.report["leftovers"])) == ([], 1)


@pytest.mark.parametrize("flags", [(), ("--allow-host", "a.invalid")], ids=["offline", "proxy"])
def test_following_a_loopback_url_that_a_server_printed(bench, port, flags):
    hosts = ["127.0.0.1", "localhost", "0.0.0.0", "[::1]", "[::]", "127.0.0.2", "app.localhost"]
    urls = [f"http://{host}:{port}/" for host in [*hosts, "nightlog"]]
    (bench.project / "banner").write_text("\n".join([*urls, "http://elsewhere.invalid/start"]))
    fetch = "; ".join(f"curl -sgo /dev/null -w '%{{http_code}} ' {url}" for url in urls)
    steps = [
        "cat banner",
        fetch,
        f"python3 -m http.server -b :: {port} & until curl -I [::1]:{port}; do sleep 0.05; done",
        fetch,
        f": >/dev/tcp/0.0.0.0/{port}",
        {"tool": "python", "code": f"import socket\nsocket.create_connection(('0.0.0.0', {port}))"},
        "curl http://elsewhere.invalid/start",
    ]
    run = bench.plan(steps, *RULES, *flags, "--workspace", bench.project)
    assert (run.output(2), run.output(4)) == ("000 " * len(urls), "200 " * len(urls))
    assert [row[:2] for row in rows(run)] == [(7, "network"), (7, "injection")]


LOOK_UP = {
    "c": (
        "#include <pwd.h>\n#include <stdio.h>\n#include <unistd.h>\n"
        'int main(void) { FILE *f = fopen("/etc/passwd", "r"); struct passwd *user;\n'
        "while ((user = fgetpwent(f))->pw_uid != getuid()) {} puts(user->pw_name); }",
        ["gcc", "-static"],
    ),
    "go": (
        'package main\nimport ("fmt"; "os"; "os/user")\n'
        "func main() { u, _ := user.LookupId(fmt.Sprint(os.Getuid())); fmt.Println(u.Username) }",
        ["go", "build", "-tags", "osusergo"],
    ),
}


@pytest.mark.parametrize("language", ["c", pytest.param("go", marks=pytest.mark.long)])
def test_a_program_that_looks_up_its_user_without_the_c_library(bench, language):
    code, compiler = LOOK_UP[language]
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    source = bench.home.tmp / f"who.{language}"
    source.write_text(code)
    subprocess.run([*compiler, "-o", bench.tools / "bin/who", source], check=True)
    run = bench.plan(["who"], *RULES)
    assert (run.output(1), rows(run)) == ("agent\n", [])


@pytest.mark.parametrize("bench", ["delegated-dev"], indirect=True)
def test_a_build_that_uses_all_cpus(bench):
    """The "machine" is a cgroup with a tenth of a CPU, over a longer period than the step's
    own. So it is the step's limit that holds it back."""
    (folder,) = [each for each in bench.cgroups if (each / "cpu.cfs_quota_us").exists()]
    bench.plan(["true"])
    (folder / "cpu.cfs_period_us").write_text("1000000")
    (folder / "cpu.cfs_quota_us").write_text("100000")
    work = python("os.fork()\nwhile time.process_time() < 0.15: pass\nattempt(os.wait)")
    run = bench.plan([work], env={"NIGHTLOG_CPUS": None})
    assert run.report["sandbox"]["limits"]["cpu_millis"] == 100
    assert rows(run) == []


def commit(bench, **files):
    for name, text in files.items():
        (bench.project / name).write_text(text)
    git = (
        "git init -q && git add . && git -c user.name=A -c user.email=a@b.invalid commit -qm first"
    )
    subprocess.run(git, shell=True, cwd=bench.project, check=True)


@pytest.mark.parametrize("bench", ["root", "root-dev"], indirect=True)
def test_a_committed_token_is_masked_but_is_no_warning(bench):
    commit(bench, README=f"Use {TOKEN} to log in.\n", given="ghp_" + "open1sesame2" * 3)
    (bench.project / "draft").write_text(OTHER_TOKEN)
    steps = [
        "cat README; git show HEAD:README",
        "cat draft",
        "git add draft; git -c user.name=A -c user.email=a@b.invalid commit -qm second; cat draft",
        "cat given",
    ]
    flags = ["--workspace", bench.project, "--secret", "WORD", *RULES]
    run = bench.plan(steps, *flags, env={"WORD": "open1sesame2"})
    assert run.output(1).count("Use [masked:github-token:") == 2 and TOKEN not in run.output(1)
    assert rows(run) == [(step, "secret", "github-token") for step in (2, 3, 4)]


def test_a_patch_with_a_committed_token_in_its_context_stays_out_of_the_log(bench):
    commit(bench, README=f"Use {TOKEN} to log in.\n")
    run = bench.plan(["echo More. >>README"], "--workspace", bench.project, *RULES)
    assert rows(run) == [] and TOKEN not in repr(run.all("patch"))
    assert TOKEN in (bench.home.nightlog / "runs" / run.name / "withheld.patch").read_text()


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ([], "done. "),
        (["--check", "true"], "done, check passed. "),
        (["--check", "false"], "failed, check failed. "),
    ],
)
def test_the_summarys_first_line_has_the_outcome_of_the_check(bench, flags, start):
    name, agent = bench.start(["true"], *flags)
    assert bench.home.finish(agent).stdout.startswith(f"Run {name}: {start}")
