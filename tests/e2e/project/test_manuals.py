"""Runs the commands of the manuals, so that they cannot go stale.

Every `sh` block is in a section that a test @follows, or in NOT_RUN. A test unpacks its section's
blocks, so a new one there fails it too.
"""

import contextlib
import itertools
import json
import re
import shutil
import subprocess

import pytest
from support import bucket_store, installed, manuals, model_server, programs

pytestmark = pytest.mark.skipif(
    programs.sanitized(), reason="the manuals are the same, and each command has tests of its own"
)

README, AGENT, LOGD, VERIFY = (f"{f}README.md" for f in ("", "agent/", "logd/", "verify/"))
# By page and the block's first words.
NOT_RUN = {
    (README, "make run"): "it would start these tests again; test_the_demo runs the demo",
    (README, "make deb"): "it writes to system folders; test_install.py uses scratch ones",
    (README, "cp .env.example"): "tests/docker/test_compose.py runs it",
    (AGENT, 'nightlog-agent run "Review'): "test_agent_jobs.py runs it",
    (AGENT, "nightlog-agent apply latest --print |"): "test_agent_jobs.py applies the patches",
    (AGENT, "nightlog-agent exec --workspace . --mount"): "test_agent_wrap.py runs it",
    (AGENT, "docker pull"): "it needs a registry; tests/docker/ tries an image of its own",
    (AGENT, "docker compose logs"): "tests/docker/test_compose.py runs it",
    (AGENT, "ssh -N"): "it needs a second machine",
    (LOGD, "export AWS_"): "it needs several machines; test_logd_bucket.py gives those commands",
    (VERIFY, "sudo apt-get install"): "it installs; test_the_verifiers_packages checks the list",
    ("spec/vectors/README.md", "PYTHONPATH="): "it rewrites files; test_vectors.py compares them",
}
OTHER_PROGRAMS_FLAGS = {
    "--jinja": "llama.cpp",
    "--enable-auto-tool-choice": "vLLM",
    "--tool-call-parser": "vLLM",
    "--shared": "git",
    "--volumes": "docker compose",
    **dict.fromkeys(["--network", "--read-only", "--cap-drop", "--security-opt", "--rm"], "docker"),
}
FOLLOWED = set()


def excuses(page, text):
    return [key for key in NOT_RUN if key[0] == page and text.startswith(key[1])]


def follows(page, *headings):
    """Gives the test `blocks`: those of these sections, in order."""
    FOLLOWED.update((page, heading) for heading in headings)
    found = [text for heading in headings for text in manuals.blocks(page, heading)]
    found = [text for text in found if not excuses(page, text)]
    return pytest.mark.parametrize("blocks", [found], ids=[page])


@pytest.fixture
def reader(home):
    with contextlib.closing(manuals.Reader(home)) as made:
        yield made


@pytest.fixture
def model(reader):
    """For each task it adds a line to notes.txt, and answers."""
    turns = [model_server.shell("echo fixed >>notes.txt"), model_server.answer("Fixed it.")]
    with model_server.ModelServer(itertools.cycle(turns), key=None) as server:
        reader.swaps |= {"http://localhost:11434/v1": server.url, "your-model": model_server.MODEL}
        reader.swaps["--model NAME"] = f"--model {model_server.MODEL}"
        yield server


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    installed.make("install", f"PREFIX={folder}").ok()
    return folder


def start_enabled_unit(reader, prefix, port):
    *words, name = (reader.home.path / "systemctl.calls").read_text().splitlines()[-1].split()
    assert words == ["enable", "--now"]
    unit = prefix / f"lib/systemd/system/{name}.service"
    return reader.start(installed.unit_script(unit, reader.var_lib), port).output.read_text()


def start_last_line(reader, block, port):
    """Returns what the server there prints once it is ready."""
    before, _, server = block.strip().rpartition("\n")
    reader.follow(before)
    return reader.start(server, port).output.read_text()


@follows(README, "Use it")
def test_a_first_night(reader, model, blocks):
    hello, night, morning = blocks
    assert reader.follow(hello).startswith("hi\nverified")
    reader.follow(night)
    assert "Fixed it." in reader.follow(morning)
    assert (reader.home.work / "notes.txt").read_text() == "fixed\n"
    assert (reader.home.work / "night.bundle").exists()


@follows(AGENT, "nightlog-agent", "Models", "Your own tools")
def test_a_command_a_model_a_plan_and_a_tool(reader, model, blocks):
    hello, task, tool = blocks
    assert reader.follow(hello).startswith("hi\nverified")
    assert "Fixed it." in reader.follow(task)
    work = reader.home.work
    (work / "tools").mkdir()
    (work / "tools/count.json").write_text(manuals.blocks(AGENT, "Your own tools", "json")[0])
    (work / "README.md").write_text("one\n")
    reader.follow(tool)
    (work / "plan.json").write_text(manuals.blocks(AGENT, "Plans", "json")[0])
    reader.follow("nightlog-agent run --plan plan.json --workspace .")
    (work / "rules").write_text(manuals.blocks(AGENT, "Rule files", "ini")[0])
    reader.follow("echo terraform destroy | nightlog-agent scan --rules rules # exits 1")


@follows(AGENT, "A two-minute demo")
def test_the_demo(reader, blocks):
    (afterwards,) = blocks
    for folder in ("verify/core", "logd", "agent/examples"):
        shutil.copytree(programs.REPOSITORY / folder, reader.home.work / folder)
    reader.follow(f"agent/examples/demo.sh {reader.home.bin}")
    assert "+++ b/REPORT.md" in reader.follow(afterwards)


@follows(AGENT, "Claude Code and Codex CLI", "JSON Lines")
def test_recording_another_agent(reader, blocks):
    settings, lines = blocks
    for line in settings.splitlines():
        assert "nightlog-agent hook" in json.dumps(json.loads(reader.follow(line))["hooks"])
    assert "verified  run ci-7" in reader.follow(lines)


@follows(AGENT, "The service", "Over HTTP")
def test_the_service(reader, model, blocks):
    serve, client, evidence = blocks
    reader.env |= model.env
    (reader.home.path / "src/app").mkdir(parents=True)
    address, token = reader.start(serve, "8000").output.read_text().strip().split("/#token=")
    auth, submit, status, verify = client.splitlines()
    reader.swaps["TASK_ID"] = json.loads(reader.follow(f"{auth}\n{submit}"))["task_id"]
    programs.wait_for(lambda: json.loads(reader.follow(f"{auth}\n{status}"))["state"] == "done")
    assert reader.follow(verify).startswith("verified")
    reader.env |= {"SERVICE": address, "TOKEN": token}
    assert "receipt" in json.loads(reader.follow(evidence))
    reader.follow("nightlog-verify run deploy-7")


@follows(AGENT, "Under systemd")
def test_the_agents_unit(reader, prefix, blocks):
    enable, link = blocks
    reader.follow(enable)
    printed = start_enabled_unit(reader, prefix, "8000")
    assert reader.follow(link) == printed.replace("127.0.0.1", "localhost")


@follows(AGENT, "Every night")
def test_the_nightly_timer(reader, model, prefix, blocks):
    copy, enable = blocks
    reader.swaps["/usr/share"] = prefix / "share"
    (reader.home.path / "src/project").mkdir(parents=True)
    reader.home.nightlog.mkdir(parents=True)
    (reader.home.nightlog / "env").write_text("".join(f"{k}={v}\n" for k, v in model.env.items()))
    reader.follow(copy + enable)
    calls = (reader.home.path / "systemctl.calls").read_text().splitlines()
    timer, service = (reader.home.path / ".config/systemd/user" / c.split()[-1] for c in calls)
    assert installed.settings(timer, "OnCalendar")[0] in enable
    script = installed.unit_script(service.with_suffix(".service"), reader.var_lib)
    assert "verified  run nightly-" in reader.follow(script)


@follows(LOGD, "nightlog-logd", "Witnesses", "Backups")
def test_a_log_a_witness_and_a_backup(reader, blocks):
    log, write, witness, backup = blocks
    start_last_line(reader, log, "6962")
    assert "hello\nverified" in reader.follow(write)
    reader.follow("cp log/policy policy")
    assert start_last_line(reader, witness, "6963").startswith("witness.example.com+")
    reader.follow(backup)
    assert "verified" in reader.follow("nightlog-verify audit --dir backup --policy backup/policy")


@follows(LOGD, "On S3, with fail-over")
def test_moving_a_log(reader, blocks):
    (move,) = blocks
    with contextlib.closing(bucket_store.Gate(bucket_store.MemoryStore())) as gate:
        reader.env |= bucket_store.CREDENTIALS | {"AWS_ENDPOINT_URL": gate.url}
        reader.swaps["s3://records/agents"] = f"s3://{bucket_store.BUCKET}/agents"
        reader.follow("nightlog-logd init --dir log --origin log.example.com/agents")
        assert "\nverified" in reader.follow(move)


@follows(LOGD, "As a service")
def test_the_units_of_the_log_and_the_witness(reader, prefix, blocks):
    log, witness = blocks
    reader.follow(log)
    start_enabled_unit(reader, prefix, "6962")
    audit = "nightlog-verify audit --log http://127.0.0.1:6962 --policy policy"
    reader.follow(f"{audit} # exits 2\n{audit} --read-token-file read-token")
    reader.follow(witness)
    assert start_enabled_unit(reader, prefix, "6963").startswith("witness.example.com+")


@follows(VERIFY, "nightlog-verify", "`monitor`")
def test_an_auditor(reader, log, blocks):
    verify, monitor = blocks
    run = log.run("night")
    log.client.append(run.commit("task"), run.seal())
    shutil.copy(log.policy, reader.home.work)
    reader.swaps |= {"https://log.example": log.url, "--state state": "--state state --once"}
    reader.follow(
        f"nightlog-verify export night --out night.bundle --log {log.url} --policy policy"
    )
    assert len(re.findall("^verified", reader.follow(verify), re.MULTILINE)) == 3
    reader.follow(monitor)
    assert (reader.home.work / "state").read_text().startswith("nightlog-monitor 1\n")


@follows(VERIFY, "`run`")
def test_the_cron_job_mails_only_about_a_bad_night(reader, blocks):
    (job,) = blocks
    reader.follow("nightlog-agent exec -- true\n" + job)
    assert not (reader.home.path / "mail").exists()
    reader.follow("nightlog-agent exec -- touch /usr/x # exits 1\n" + job)
    assert "/usr/x" in (reader.home.path / "mail").read_text()


def test_the_verifiers_packages():
    named = manuals.blocks(VERIFY, "nightlog-verify")[0].split()
    libraries = re.search(r"VERIFY_PACKAGES := (.*)", manuals.text_of("verify/flags.mk"))[1].split()
    files = subprocess.check_output(["pkg-config", "--path", *libraries], text=True).split()
    owners = subprocess.check_output(["dpkg-query", "--search", *files], text=True).splitlines()
    assert {line.split(":")[0] for line in owners} == {w for w in named if w.endswith("-dev")}


def test_every_block_is_run_or_excused():
    found = [b for page in manuals.pages() for b in manuals.blocks_of(page) if b.language == "sh"]
    left = [b for b in found if (b.page, b.heading) not in FOLLOWED and not excuses(b.page, b.text)]
    assert not left, f"follow these in a test, or give the reason in NOT_RUN: {left}"
    assert sorted(key for b in found for key in excuses(b.page, b.text)) == sorted(NOT_RUN)
    for block in found:
        subprocess.run(["bash", "-n", "-c", block.text], check=True)


@pytest.fixture(scope="module")
def helps():
    with programs.scratch_home() as home:
        return {
            (program, command): home.run(program, command, "--help").ok().stdout
            for program in manuals.PROGRAMS
            for command in manuals.commands_of(home, program)
        }


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


@pytest.mark.parametrize("page", manuals.pages())
def test_what_a_page_names_exists(helps, page):
    known = flags_in("".join(helps.values())) | {"--version", *OTHER_PROGRAMS_FLAGS}
    spans = re.findall(r"`([^`]+)`", manuals.prose_of(page))
    ours = [span for span in spans if not span.startswith(("docker ", "git ", "build/"))]
    assert flags_in(" ".join(ours)) - known == set()
    code = "\n".join(spans + [block.text for block in manuals.blocks_of(page)]).replace("\\\n", "")
    calls = re.findall(rf"(?<!/)({'|'.join(manuals.PROGRAMS)}) ([a-z]+)\b([^\n|#&]*)", code)
    for program, command, rest in calls:
        assert (program, command) in helps
        assert flags_in(rest.split(" -- ")[0]) <= flags_in(helps[program, command]), rest
    rules = "".join(path.read_text() for path in programs.REPOSITORY.glob("*/**/*.mk"))
    targets = re.findall(r"^([a-z -]+):", rules + manuals.text_of("Makefile"), re.MULTILINE)
    named = re.findall(r"(?:^|&& |sudo )make ([a-z-]+)(?!\S)", code, re.MULTILINE)
    assert set(named) - {"-j", *" ".join(targets).split()} == set()


def test_the_variables_that_are_named_exist(helps):
    files = [*manuals.pages(), ".env.example", "docker-compose.yml"]
    named = set(re.findall(r"NIGHTLOG_[A-Z_]+", "".join(map(manuals.text_of, files))))
    known = set(re.findall(r"NIGHTLOG_[A-Z_]+", "".join(helps.values())))
    # These have no flag: Compose reads the first, and the agent the second.
    assert named - known == {"NIGHTLOG_WORKSPACES", "NIGHTLOG_IDLE_EXIT"}


@pytest.mark.parametrize("page", manuals.pages())
def test_relative_links_resolve(page):
    here = programs.REPOSITORY / page
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", manuals.prose_of(page)):
        path, _, anchor = link.partition("#")
        target = here.parent / path if path else here
        assert target.exists(), link
        if anchor:
            headings = manuals.HEADING.findall(manuals.prose_of(target))
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, link
