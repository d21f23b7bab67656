"""How `wrap` finds an agent, sets it up, tells it from its steps and reads its answer."""

import hashlib
import json
import shlex
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest
from support import products, projects
from support.wire_server import KEY, WireServer, call, error, say

STAND_IN = "nightlog-gateway"
GATEWAY = "http://127.0.0.1:61081"
# For agents that ask no model.
NO_SERVER = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "http://model.invalid"}
PROLOGUE = "#!/usr/bin/python3\nimport json, os, pathlib, subprocess, sys\n"
REPORT_SET_UP = """
home = pathlib.Path.home()
paths = [p for p in home.rglob("*") if p.is_file()]  # One is ripgrep, if the machine has it.
files = {str(p.relative_to(home)): p.read_text() for p in paths if p.name != "rg"}
seen = {"argv": sys.argv[1:], "env": dict(os.environ), "files": files}
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


@pytest.fixture
def project(home):
    return projects.repository(home.work / "project", {"notes.txt": "teh end\n"})


@pytest.fixture
def wrap(home, project):
    def run(*arguments, env=NO_SERVER):
        env = {"PATH": f"{home.base}/npm/bin:/usr/bin:/bin"} | env
        return home.run("agent", "wrap", "--run-id", "night", *arguments, env=env, cwd=project)

    return run


def install(home, name, body=None, files=None):
    script = products.FAKE_AGENT if body is None else PROLOGUE + textwrap.dedent(body)
    return products.install(home.base / "npm", name, script, files)


def steps(home):
    """Each as its tool, its command and whether it is housekeeping."""
    return [
        (s["body"]["tool"], s["blobs"]["command"].decode(), s["body"].get("housekeeping", False))
        for s in projects.Record(home).all("step")
    ]


def seen_by_agent(home, project):
    home.run("agent", "apply", "night", "--workspace", project, "--force").ok()
    return json.loads((project / "seen.json").read_text())


def test_a_users_product_does_a_checked_task_whose_patch_applies(home, project, wrap):
    package = install(home, "fake")
    products.describe(home, "fake")
    script = [call("shell", command="sed -i s/teh/the/ notes.txt"), say("Fixed it.")]
    with WireServer(script) as model:
        flags = ["--check", "grep the notes.txt", "--model", "large"]
        done = wrap("fake", "Fix the typo", *flags, "--", "--stream", env=model.env).ok()
    assert [(r.key, r.model, r.streamed) for r in model.requests] == [(KEY, "large", True)] * 2
    assert "done, check passed" in done.stdout and "\nFixed it.\n" in done.stdout
    record = projects.Record(home)
    task = record.one("task")["body"]
    assert (task["product"], task["product_version"], task["model"]) == ("fake", "1.2.3", "large")
    assert task["sandbox"]["profile"] == "dev"
    assert task["product_sha256"] == hashlib.sha256((package / "main").read_bytes()).digest()
    assert record.report["findings"] == []
    assert steps(home)[0] == ("shell", "sed -i s/teh/the/ notes.txt", False)
    assert (project / "notes.txt").read_text() == "teh end\n"
    home.run("agent", "apply", "night", "--workspace", project).ok()
    assert (project / "notes.txt").read_text() == "the end\n"


def in_workspace(home, project):
    projects.write(project, {"agent.py": products.FAKE_AGENT})
    (project / "agent.py").chmod(0o755)
    return ["./agent.py"]


def by_interpreter(home, project):
    projects.write(home.path, {"agent.py": products.FAKE_AGENT})
    return ["python3", "-u", home.path / "agent.py"]


def in_virtualenv(home, project):
    venv = home.path / "venv"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    listed = {"fake-4.5.dist-info/RECORD": "../../../bin/fake,sha256=x,1\n"}
    projects.write(packages, {"fake.py": products.FAKE_AGENT} | listed)
    projects.write(venv, {"bin/fake": f"#!{venv}/bin/python\nimport fake\nfake.main()\n"})
    (venv / "bin/fake").chmod(0o755)
    return [venv / "bin/fake"]


@pytest.mark.parametrize(
    ("place", "api", "version"),
    [
        (in_workspace, "chat", None),
        (by_interpreter, "gemini", None),
        (in_virtualenv, "responses", "4.5"),
    ],
)
def test_a_program_needs_no_data_file(home, project, wrap, place, api, version):
    command = place(home, project)
    with WireServer([call("shell", command="echo hi"), say("Said hi.")]) as model:
        done = wrap("--profile", "strict", "--", *command, "--api", api, "Go", env=model.env).ok()
    assert done.stdout.startswith("Said hi.\n")
    assert [request.key for request in model.requests] == [KEY] * 2
    assert steps(home) == [("shell", "echo hi", False)]
    task = projects.Record(home).one("task")["body"]
    assert (task["model"], task.get("product_version")) == ("default", version)


@pytest.mark.parametrize("loaded", [True, False])
def test_a_version_managers_runtime_is_there_under_strict(home, wrap, loaded):
    runtime = home.path / ".nvm/versions/node/v22.0.0"
    products.install(runtime, "fake", '#!/usr/bin/env node\necho "ran $4"\n')
    shutil.copy("/bin/sh", runtime / "bin/node")
    products.describe(home, "fake")
    other = projects.write(home.base / "other", {"node": "#!/bin/sh\necho too old\n"})
    (other / "node").chmod(0o755)
    env = NO_SERVER | {"PATH": f"{runtime}/bin:" * loaded + f"{other}:/usr/bin:/bin"}
    assert wrap("fake", "it", "--profile", "strict", env=env).ok().stdout.startswith("ran it\n")


def test_a_launcher_of_pnpm_leads_to_the_package(home, wrap):
    target = "global/5/.pnpm/fake@1.2.3/node_modules/fake"
    launcher = f'#!/bin/sh\nbasedir=$(dirname "$0")\nexec node  "$basedir/{target}/cli" "$@"\n'
    files = {f"{target}/package.json": '{"version": "1.2.3"}', f"{target}/cli": PROLOGUE}
    pnpm = projects.write(home.path / "pnpm", files | {"fake": launcher})
    (pnpm / "fake").chmod(0o755)
    wrap("--profile", "strict", "--", pnpm / "fake").ok()
    assert projects.Record(home).one("task")["body"]["product_version"] == "1.2.3"
    assert steps(home) == []


@pytest.mark.parametrize(
    ("name", "folder", "instructions", "settings", "key"),
    [
        ("claude", ".claude", "CLAUDE.md", {"settings.json": '{"model": "chosen"}'}, "ANTHROPIC"),
        ("codex", ".codex", "AGENTS.md", {"config.toml": 'model = "chosen"\n'}, "OPENAI"),
        (
            "gemini",
            ".gemini",
            "GEMINI.md",
            {"settings.json": '{"model": {"name": "chosen"}} // mine'},
            "GEMINI",
        ),
        (
            "opencode",
            ".config/opencode",
            "AGENTS.md",
            {"opencode.jsonc": '\ufeff{/* "model": "no" */ "a": "//\\"", "model": "chosen",}'},
            "ANTHROPIC",
        ),
    ],
)
def test_instructions_and_model_carry_over_and_nothing_else(
    home, project, wrap, name, folder, instructions, settings, key
):
    install(home, name, REPORT_SET_UP)
    private = dict.fromkeys([".credentials.json", "auth.json", "history.jsonl"], "private-4f1c")
    projects.write(home.path / folder, {instructions: "Be brief."} | settings | private)
    urls = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
    env = dict.fromkeys(urls, "http://model.invalid") | {"NIGHTLOG_MODEL": "for-our-own-loop"}
    projects.write(home.nightlog, {"env": f"{key}_API_KEY={KEY}\n"})
    task = "--a task\nwith $HOME"
    wrap(name, f" {task}", "--profile", "strict", "--", "--extra", env=env).ok()
    seen = seen_by_agent(home, project)
    assert seen["files"][f"{folder}/{instructions}"] == "Be brief."
    assert seen["argv"][seen["argv"].index("--model") + 1] == "chosen"
    assert "--extra" in seen["argv"] and seen["argv"][-1].endswith(task)
    assert seen["env"][f"{key}_API_KEY"] == STAND_IN
    assert any(seen["env"].get(url, "").startswith(GATEWAY) for url in urls)
    assert KEY not in json.dumps(seen) and "private-4f1c" not in json.dumps(seen)
    assert projects.Record(home).one("task")["body"]["model"] == "chosen"


@pytest.mark.parametrize(
    ("name", "file", "text", "variable"),
    [
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "URL_"}}', "ANTHROPIC"),
        ("codex", ".codex/config.toml", 'openai_base_url = "URL_"', "OPENAI"),
        (
            "codex",
            ".codex/config.toml",
            'model_provider = "ours"\n[model_providers.ours]\nbase_url = "URL_"',
            "OPENAI",
        ),
        ("gemini", ".gemini/.env", "GOOGLE_GEMINI_BASE_URL=URL_", "GOOGLE_GEMINI"),
        (
            "opencode",
            ".config/opencode/opencode.json",
            '{"provider": {"openai": {"options": {"baseURL": "URL_"}}}}',
            "OPENAI",
        ),
    ],
)
def test_a_server_in_the_settings_is_not_swapped_for_the_makers(
    home, wrap, name, file, text, variable
):
    install(home, name, "")
    url = "http://ours.invalid"
    projects.write(home.path, {file: text.replace("URL_", url)})
    env = {f"{variable.removeprefix('GOOGLE_')}_API_KEY": KEY}
    refused = wrap(name, "Go", env=env)
    assert refused.status == 2 and "does not carry over. Set" in refused.stderr
    assert f"{variable}_BASE_URL" in refused.stderr
    wrap(name, "Go", "--profile", "strict", env=env | {f"{variable}_BASE_URL": url}).ok()


def test_a_helper_is_shown_or_else_named_in_a_warning(home, wrap):
    body = "print([p.read_text() for p in sorted(pathlib.Path.home().glob('bin/*'))])"
    install(home, "fake", body)
    projects.write(home.path, {"fetched/finder": "a program"})
    helpers = "helper $home/bin/finder ~/fetched\nhelper $home/bin/lacking ~/fetched\n"
    products.describe(home, "fake", products.DESCRIPTION + helpers)
    done = wrap("fake", "Go", "--profile", "strict").ok()
    assert done.stdout.startswith("['a program', '']\n")
    assert "`lacking` is not installed" in done.stderr and "finder" not in done.stderr


def test_an_install_that_a_step_could_replace_is_named_in_a_warning(wrap):
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix:
        products.install(Path(prefix), "fake", PROLOGUE)
        done = wrap("--profile", "strict", "--", f"{prefix}/bin/fake").ok()
    assert "warning: the agent is installed under /tmp, where" in done.stderr


def test_a_token_goes_to_the_server_as_a_bearer(home, wrap):
    install(home, "fake")
    with WireServer([say("Done.")]) as model:
        env = {"ANTHROPIC_BASE_URL": model.url, "CLAUDE_CODE_OAUTH_TOKEN": KEY}
        wrap("--profile", "strict", "--", "fake", "--api", "messages", "Go", env=env).ok()
    headers = model.requests[0].headers
    assert (headers["Authorization"], headers["x-api-key"]) == (f"Bearer {KEY}", None)


def test_only_the_installs_own_programs_are_the_agent(home, wrap):
    body = """
        here = pathlib.Path(__file__).parent
        pathlib.Path("/tmp/link").symlink_to(here / "helper")
        pathlib.Path("/tmp/other").write_text("")
        own = [[here / "helper"], [here / "native"], ["python3", "-u", here / "helper"]]
        climbing = f"{here}{'/..' * len(here.parts)}/tmp/other"
        others = [["-c", "1", here / "helper"], ["-i", here / "helper"], ["/tmp/link"], [climbing]]
        for command in own + [["python3", *words] for words in others]:
            subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    """
    with open("/bin/true", "rb") as native:
        package = install(home, "fake", body, {"helper": PROLOGUE, "native": native.read()})
    wrap("--profile", "strict", "--", "fake").ok()
    first_words = [json.loads(command)[1] for _, command, _ in steps(home)]
    assert first_words[:3] == ["-c", "-i", "/tmp/link"]
    assert len(first_words) == 4 and first_words[3].startswith(f"{package}/..")


def test_a_wrapper_is_taken_off_only_if_nothing_else_can_run(home, wrap):
    def wrapped(quoted, before="", after=""):
        snapshot = "/home/agent/.claude/shell-snapshots/snapshot-bash-1.sh"
        return (
            f"source {snapshot} 2>/dev/null || true && {before}"
            f"eval {quoted} < /dev/null && pwd -P >| /tmp/claude-1a-cwd{after}"
        )

    asked = ["echo 'a b' \"$HOME\"\necho \\!", "true' && eval 'true"]
    whole = [
        wrapped("'true'; echo more; eval 'true'"),
        wrapped('"$(echo more)"'),
        wrapped("'true' `echo more`"),
        wrapped("'true'", before="echo more && "),
        *(
            wrapped("'true'", before=f"{start}; echo more 2>/dev/null || :; }} && ")
            for start in (
                "{ 'eval' 'case \":${LD_LIBRARY_PATH}\" in esac'",
                "{ { \\builtin test -x /home/agent/.claude/rm-guard/1a/rm; }",
            )
        ),
        wrapped("'true'", after="\necho more"),
    ]
    texts = [wrapped(shlex.quote(text)) for text in asked] + [wrapped('"echo \\"\\$a\\n\\""')]
    commands = [["bash", "-c", "-l", text] for text in texts + whole]
    as_they_are = [["sh", "-c", "$0 $1", "echo", "more"], ["git", "-c", "alias.x=!true", "status"]]
    probe = ["git", "-c", "core.fsmonitor=", "--no-optional-locks", "status", "--short"]
    install(home, "claude", f"for c in {[*commands, *as_they_are, probe]!r}: subprocess.run(c)")
    result = wrap("claude", "Go", "--profile", "strict", "--heuristics", "off").ok()
    found = steps(home)
    assert f"{len(found)} steps (1 of housekeeping), " in result.stdout + result.stderr
    assert found[:-3] == [("shell", text, False) for text in [*asked, 'echo "$a\\n"', *whole]]
    assert [(tool, json.loads(argv), folded) for tool, argv, folded in found[-3:]] == [
        *(("exec", argv, False) for argv in as_they_are),
        ("exec", probe, True),
    ]


def test_a_pattern_can_know_text_by_its_hash(home, wrap):
    texts = ["cd .; true", "cd /; true"]
    install(home, "fake", f"for text in {texts!r}: subprocess.run(['sh', '-c', text])")
    digest = hashlib.sha256(b"cd .").hexdigest()
    patterns = f'define start ([^;]+)(?C"sha256:{digest}")\ncommand (?&start); (?<plain>.+)\n'
    products.describe(home, "fake", products.DESCRIPTION + patterns)
    wrap("fake", "Go", "--profile", "strict").ok()
    assert [command for _, command, _ in steps(home)] == ["true", "cd /; true"]


@pytest.mark.parametrize(
    ("body", "status", "shown"),
    [
        ("""print('a notice\\n{"is_error": false,\\n "result": "All well"}')""", 0, "All well\n"),
        (
            """print('{"is_error": true, "result": "No credit"}')""",
            1,
            "Reason: claude failed: No credit\n",
        ),
        ("sys.exit('first\\nIt broke')", 1, "Reason: claude failed (exit status 1): It broke\n"),
    ],
)
def test_the_answer_and_a_failure_are_read(home, wrap, body, status, shown):
    install(home, "claude", body)
    result = wrap("claude", "Go", "--profile", "strict")
    assert result.status == status and shown in result.stdout, result
    assert "is_error" not in result.stdout


@pytest.mark.parametrize(
    ("flags", "reply", "reason"),
    [
        (["--max-steps", "2"], call("shell", command="true"), "--max-steps"),
        (["--max-tokens", "200"], call("shell", command="true"), "--max-tokens"),
        (["--max-hours", "0.001"], call("shell", command="sleep 60"), "--max-hours"),
        (["--check", "false"], say("Done."), "check"),
        ([], error(401, "bad key"), "fake failed (exit status 1)"),
    ],
)
def test_a_run_fails_with_its_reason(home, wrap, flags, reply, reason):
    install(home, "fake")
    with WireServer(lambda _: reply) as model:
        result = wrap("--profile", "strict", *flags, "--", "fake", "Go", env=model.env)
    assert result.status == 1
    assert reason in result.stdout.partition("Reason: ")[2].splitlines()[0]
    assert projects.Record(home).report["status"] == "failed"


def test_mistakes_are_named_before_a_run_starts(home, project, wrap):
    install(home, "claude", "")
    projects.write(home.path, {".claude/.credentials.json": "{}"})
    products.install(project / "tools", "codex")
    projects.write(project, {"products/mine.product": products.DESCRIPTION})
    in_project = {"PATH": f"{project}/tools/bin"}
    for arguments, env, message in [
        ([], {}, "name a product"),
        (["mine", "Go"], {}, '"mine" is not a product (claude, codex, gemini, opencode)'),
        (["codex", "Go"], in_project, "Install it with: npm install -g @openai/codex"),
        (["claude", "Go"], {"ANTHROPIC_API_KEY": None}, "needs a key: set ANTHROPIC_AUTH_TOKEN,"),
        (["claude", "Go"], {"ANTHROPIC_API_KEY": None}, "refreshing. Run `claude setup-token`"),
        (["claude"], {}, "claude needs a terminal"),
        (["claude", " "], {}, "the task is empty"),
        (["claude", "Fix", "it"], {}, "put the task in quotes"),
        (["claude", "Go", "--max-steps", "0"], {}, "--max-steps"),
        (["claude", "Go"], {"ANTHROPIC_BASE_URL": "model.invalid"}, "must start with https://"),
        (["claude", "Go", "--env", "ANTHROPIC_API_KEY"], {}, "the gateway reads that variable"),
        (["claude", "Go", "--env", "ANTHROPIC_BASE_URL=x"], {}, "the gateway reads that variable"),
        (["claude", "Go", "--secret", "COPY"], {"COPY": KEY}, "the key in ANTHROPIC_API_KEY"),
        (["claude", "Go", "--env", f"A=Bearer {KEY}"], {}, "the key in ANTHROPIC_API_KEY"),
        (["--", "claude", f"--key={KEY}"], {}, "an argument holds the key"),
        (["claude", "Go", "--sandbox", "docker"], {}, "give --sandbox bwrap"),
        (["--image", "a", "--", "claude"], {"NIGHTLOG_SANDBOX": "docker"}, "--sandbox bwrap"),
        (["--", "absent"], {}, "absent: no such program on PATH"),
        (["--model", "large", "--", "claude"], {}, "--model is for products"),
    ]:
        result = wrap(*arguments, env=NO_SERVER | env)
        assert result.status == 2 and message in result.stderr, (arguments, result)
        assert KEY not in result.stderr
    assert not (home.nightlog / "runs/night").exists()


def test_a_bad_data_file_is_refused_by_line(home, wrap):
    install(home, "fake", "")
    good = products.DESCRIPTION
    for text, message in [
        ("", 'it lacks the line "format 1"'),
        ("format 2\n", "line 1: this version of Nightlog reads format 1, not 2"),
        ("# Mine\r\nprogram fake\r\n", 'line 2: "format 1" must come first'),
        ("format 1\nprogram fake\n", 'it lacks the line "provider'),
        (good.replace("$task", ""), "no `args` line passes $task on"),
        (good + "arg -v\n", 'line 7: "arg" is not a statement'),
        (good + "copy one\n", 'line 7: write "copy FILES PLACE"'),
        (good + "provider other KEY\n", "line 7: the provider must be anthropic, openai or"),
        (good + "write /etc/x text\n", "line 7: /etc/x is not a path under $home"),
        (good + "command (\n", "line 7: the pattern is not valid"),
        (good + "command .*\n", "line 7: the pattern needs one group"),
        (good + "own /usr\n", "line 7: /usr is shared with other programs"),
        (good + "own /bin/sh\n", "is shared with other programs"),
        (good + "set A=$ANTHROPIC_API_KEY\n", "variable A would hold the key"),
        (good + "write $home/a $ANTHROPIC_API_KEY\n", "/home/agent/a would hold the key"),
    ]:
        products.describe(home, "fake", text)
        result = wrap("fake", "Go")
        assert result.status == 2 and message in result.stderr, (text, result)
