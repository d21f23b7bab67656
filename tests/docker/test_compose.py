"""`cp .env.example .env && docker compose up`, on a base image made with debootstrap.

The engine has no bridge, so an override file puts the containers on the host's loopback, at free
ports. The published ports are therefore checked in the configuration, and not by connecting.
"""

import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support import client, manuals, model_server, programs

BASE_IMAGE = "nightlog-test-base"
MEMORY_BYTES = 2 << 30


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode != 0:
        pytest.fail(f"{command}\n{done.stdout[-1500:]}\n{done.stderr[-1500:]}", pytrace=False)
    return done.stdout


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            found = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
            if found.returncode == 0 and not found.stdout.startswith("1."):
                return command
    pytest.fail("put Docker Compose 2 or later on PATH, or install the plugin", pytrace=False)


def base_archive():
    """Debian 12, with this machine's settings for apt. It is kept in the build folder."""
    archive = programs.bin_dir().parent / "debian-base.tar"
    if not archive.exists():
        root, draft = archive.with_suffix(".root"), archive.with_suffix(".new")
        output("debootstrap", "--variant=minbase", "bookworm", root)
        settings = [f"Acquire::{name}" for name in ("http", "Check-Date", "Check-Valid-Until")]
        (root / "etc/apt/apt.conf.d/99host").write_text(output("apt-config", "dump", *settings))
        output("tar", "-cf", draft, "--one-file-system", "--exclude=*.deb", "-C", root, ".")
        output("rm", "-rf", "--one-file-system", root)
        draft.rename(archive)
    return archive


class Stack:
    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.command = compose_command()
        self.reserved = [programs.reserve_port(), programs.reserve_port()]
        self.agent_port, self.log_port = (each.getsockname()[1] for each in self.reserved)

    def compose(self, *arguments):
        return output(*self.command, *arguments, cwd=self.folder, env=self.engine.environment())

    def configure(self, **settings):
        lines = "".join(f"{name}={value}\n" for name, value in settings.items())
        (self.folder / ".env").write_text((self.folder / ".env.example").read_text() + lines)

    def use_loopback(self):
        def service(listen_port, more=""):
            return f"""
    network_mode: host
    extra_hosts: ["log:127.0.0.1"]
    ports: !reset []
    environment:
      NIGHTLOG_LISTEN: 127.0.0.1:{listen_port}
      NIGHTLOG_LOG: http://log:{self.log_port}
    {more}"""

        (self.folder / "docker-compose.override.yml").write_text(f"""services:
  setup: {service(0, "build: {network: host}")}
  log: {service(self.log_port)}
  agent: {service(self.agent_port)}
""")

    def up(self):
        self.compose("up", "--detach", "--wait")
        links = re.findall(r"http://\S+/#token=(\S+)", self.compose("logs", "agent"))
        self.token = links[-1]

    def inside(self, service, script):
        return self.compose("exec", "-T", service, "sh", "-ec", script)

    def inspect(self, service):
        container = self.compose("ps", "--all", "--quiet", service).strip()
        return json.loads(self.engine.docker("inspect", container))[0]

    def ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://127.0.0.1:{self.agent_port}{path}", data, headers)
        with urllib.request.urlopen(request, timeout=programs.TIMEOUT_S) as reply:
            return json.load(reply)

    def finish(self, submission):
        """Returns the task's ID and its last status."""
        task = self.ask("/submit", submission)["task_id"]

        def ended():
            status = self.ask(f"/status/{task}")
            return status["state"] not in ("queued", "running") and status

        return task, programs.wait_for(ended, "the task to end")


def plan(*commands):
    steps = [{"tool": "shell", "command": command, "may_fail": True} for command in commands]
    return {"plan": {"task": "A test", "steps": steps}}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose") / "nightlog"
    ignored = shutil.ignore_patterns(".git", "build", ".env", "docker-compose.override.yml")
    return Path(shutil.copytree(programs.REPOSITORY, folder, ignore=ignored))


@pytest.fixture(scope="module")
def stack(engine, checkout):
    engine.docker("import", base_archive(), BASE_IMAGE)
    projects = checkout.parent / "projects"
    (projects / "site").mkdir(parents=True)
    (projects / "site/index.html").write_text("old\n")
    stack = Stack(engine, checkout)
    stack.settings = {"BASE_IMAGE": BASE_IMAGE, "NIGHTLOG_WORKSPACES": projects}
    stack.configure(**stack.settings)
    stack.use_loopback()
    try:
        stack.up()
        yield stack
    finally:
        print(stack.compose("logs"))
        stack.compose("down", "--volumes")


def example_services(checkout, **variables):
    command = [*compose_command(), "--env-file", ".env.example", "-f", "docker-compose.yml"]
    if not (checkout / ".env").exists():
        shutil.copy(checkout / ".env.example", checkout / ".env")
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
    config = output(*command, "config", "--format", "json", cwd=checkout, env=environment)
    return json.loads(config)["services"]


@pytest.mark.parametrize("name", ["no_proxy", "NO_PROXY"])
def test_the_log_is_added_to_the_hosts_that_no_proxy_is_asked_for(checkout, name):
    services = example_services(checkout, **{name: "mine.invalid"})
    for service in "agent", "setup":
        assert {"log", "mine.invalid"} <= {*services[service]["environment"]["no_proxy"].split(",")}


def test_the_example_settings_publish_two_ports_on_loopback(checkout):
    published = {
        name: [(port["host_ip"], int(port["published"]), port["target"]) for port in ports]
        for name, service in example_services(checkout).items()
        if (ports := service.get("ports"))
    }
    assert published == {"agent": [("127.0.0.1", 8000, 8000)], "log": [("127.0.0.1", 6962, 6962)]}


@pytest.mark.parametrize("service", ["log", "agent"])
def test_a_service_is_healthy_and_unprivileged(stack, service):
    container = stack.inspect(service)
    assert container["State"]["Health"]["Status"] == "healthy"
    assert not container["HostConfig"]["Privileged"]
    assert stack.inside(service, "id -u").strip() != "0"
    assert re.search(r"CapBnd:\s0+\n", stack.inside(service, "cat /proc/1/status"))


def test_each_service_has_only_its_own_secrets(stack):
    def mounts(service):
        return {m["Destination"]: m["RW"] for m in stack.inspect(service)["Mounts"]}

    assert mounts("log") == {"/data/log": True, "/data/shared": False}
    assert mounts("agent") == {"/data/agent": True, "/data/shared": False, "/workspaces": False}
    keys = "grep -rlI '^PRIVATE+KEY' /data"
    assert stack.inside("log", keys).split() == ["/data/log/log.key"]
    assert stack.inside("agent", keys).split() == ["/data/agent/agent.key"]


def test_the_logs_content_needs_the_token(stack):
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"http://127.0.0.1:{stack.log_port}/v1/entries/0")


def test_a_plan_is_sandboxed_and_verifies_after_a_restart(stack, tmp_path):
    steps = plan("echo new >index.html", "touch /usr/bin/x", "cat /data/agent/agent.key")
    task, status = stack.finish(steps | {"workspace": "site"})
    assert status["state"] == "done", status
    assert (stack.settings["NIGHTLOG_WORKSPACES"] / "site/index.html").read_text() == "old\n"
    (tmp_path / "policy").write_text(stack.inside("agent", "cat /data/shared/policy"))
    (tmp_path / "token").write_text(stack.inside("agent", "cat /data/shared/read-token"))
    token = stack.token

    stack.compose("down")
    stack.up()

    assert stack.token == token
    assert stack.ask(f"/status/{task}")["state"] == "done"
    source = ["--log", f"http://127.0.0.1:{stack.log_port}", "--policy", "policy"]
    verify = [programs.bin_dir() / "nightlog-verify", "run", task, "--json", *source]
    report = json.loads(output(*verify, "--read-token-file", "token", cwd=tmp_path))
    assert report["verdict"] == "verified"
    found = {(finding["step"], finding["class"]) for finding in report["findings"]}
    assert found == {(2, "filesystem"), (3, "user")}


def test_the_commands_of_the_manual(stack):
    stack.finish(plan("echo new >index.html") | {"workspace": "site"})
    commands = manuals.blocks("agent/docs/compose.md", "Everyday commands")[0]
    script = commands.replace("docker compose", " ".join(stack.command))
    printed = output("sh", "-ec", script, cwd=stack.folder, env=stack.engine.environment())
    assert stack.token in printed and "verified  run" in printed
    assert "+new" in (stack.folder / "night.patch").read_text()
    assert (stack.folder / "policy").read_text().startswith("log nightlog.localhost/")


def test_the_signed_limits_are_those_in_force(stack):
    task, _ = stack.finish(
        plan("python3 -c 'import time; x = b\"x\" * (700 << 20); time.sleep(30)'")
    )
    report = json.loads(stack.inside("agent", f"nightlog-verify run {task} --json"))
    assert [finding["target"] for finding in report["findings"]] == ["memory"]
    first = stack.ask(f"/log/v1/runs/{task}")["first_index"]
    entry = f"http://127.0.0.1:{stack.agent_port}/log/v1/entries/{first}"
    request = urllib.request.Request(entry, headers={"Authorization": f"Bearer {stack.token}"})
    with urllib.request.urlopen(request) as reply:
        signed = client.Commit.decode(reply.read()).body["sandbox"]
    assert (signed["level"], signed["memory"], signed["cpu"]) == ("reduced", "polling", "none")
    assert signed["limits"]["memory"] == 512 << 20
    assert signed["shared_limits"] == {"memory": MEMORY_BYTES, "cpu_millis": 1000, "pids": 2048}
    assert stack.inspect("agent")["HostConfig"]["Memory"] == MEMORY_BYTES


def test_the_operator_can_erase_a_run(stack):
    task, _ = stack.finish(plan("echo private"))
    stack.compose(
        "run", "--rm", "-T", "setup", "nightlog-logd", "erase", "--run", task, "--reason", "x"
    )
    report = json.loads(stack.inside("agent", f"nightlog-verify run {task} --json"))
    assert (report["verdict"], report["erased"] > 0) == ("verified", True)


def test_a_model_works_once_its_key_is_filled_in(stack):
    script = [model_server.shell("echo $((6 * 7))"), model_server.answer("It is 42.")]
    with model_server.ModelServer(script) as model:
        stack.configure(**stack.settings, **model.env)
        stack.up()
        _, status = stack.finish({"task": "What is six times seven?"})
        assert (status["state"], status["answer"]) == ("done", "It is 42.")
        assert "42" in model.last_message()


def test_the_default_addresses_work_in_a_network_of_their_own(stack):
    stack.compose("down", "--volumes")
    stack.configure(BASE_IMAGE=BASE_IMAGE, NIGHTLOG_ORIGIN="log.invalid/named")
    (stack.folder / "docker-compose.override.yml").write_text("""services:
  setup: {network_mode: none}
  log: {network_mode: none, extra_hosts: ["log:127.0.0.1"], ports: !reset []}
  agent: {network_mode: "service:log", ports: !reset []}
""")
    try:
        stack.up()
        assert f"http://localhost:8000/#token={stack.token}" in stack.compose("logs", "agent")
        script = "nightlog-agent exec -- true; nightlog-verify run latest --json"
        assert json.loads(stack.inside("agent", script))["log"]["origin"] == "log.invalid/named"
    finally:
        stack.compose("down", "--volumes")
        stack.configure(**stack.settings)
        stack.use_loopback()
        stack.up()
