"""The installed units, set up as the manuals say, and a reset of the machine under them."""

import json

import pytest
from records import USE_TOO_MUCH_MEMORY, V2, controls, findings, report
from support import manuals, model_server, programs

LOG = "--log http://127.0.0.1:6962 --policy /etc/nightlog/policy"
TOKEN = "NIGHTLOG_READ_TOKEN_FILE=/root/read-token"
MODEL_PORT = 8901


def follow(machine, manual, section, block, user="root"):
    return machine.sh(manuals.blocks(manual, section)[block], user).ok()


def ask(machine, path, body=None):
    script = 'curl -fsS -H "Authorization: Bearer $(cat /var/lib/nightlog-agent/token)"'
    script += f" localhost:8000{path}" + (" -d @-" if body else "")
    return json.loads(machine.sh(script, stdin=json.dumps(body).encode()).ok().stdout)


def submit(machine, *commands, **more):
    steps = [{"tool": "shell", "command": command} for command in commands]
    return ask(machine, "/submit", {"plan": {"steps": steps}, **more})["task_id"]


def await_end(machine, task):
    def state():
        found = ask(machine, f"/status/{task}")["state"]
        return found not in ("queued", "running") and found

    return programs.wait_for(state, "the task to end", 600)


def await_services(machine):
    machine.until("curl -fs localhost:8000/health")


def await_sleep(machine, seconds):
    machine.until(rf"grep -qsaP '^sleep\x00{seconds}\x00' /proc/[0-9]*/cmdline")


def served_report(machine, task):
    return report(machine, task, "root", f"{LOG} --read-token-file /root/read-token")


@pytest.fixture(scope="module")
def services(machine):
    """The log's unit, and the agent's unit writing to it."""
    follow(machine, "logd/docs/systemd.md", "As a service", 0)
    machine.until("curl -fs 127.0.0.1:6962/health")
    machine.sh(f"""
        install -D -m 644 policy /etc/nightlog/policy
        home=/var/lib/nightlog-agent
        install -d -m 700 $home; cp read-token $home
        vkey=$(nightlog-agent keygen --name service --out $home/agent.key)
        {TOKEN} nightlog-logd grant "$vkey" {LOG} --root-key root.key
        printf '%s\\n' NIGHTLOG_LOG=http://127.0.0.1:6962 NIGHTLOG_POLICY=/etc/nightlog/policy \\
            NIGHTLOG_READ_TOKEN_FILE=$home/read-token NIGHTLOG_KEY=$home/agent.key \\
            NIGHTLOG_TIMEOUT=3600 >/etc/nightlog/agent.env
    """).ok()
    follow(machine, "agent/docs/systemd.md", "Under systemd", 0)
    await_services(machine)
    machine.sh("sync").ok()
    yield
    machine.sh("systemctl disable --now nightlog-agent nightlog-logd").ok()


def test_the_services_run_a_task_with_every_limit_and_survive_a_restart(machine, services):
    for _ in range(2):
        steps = USE_TOO_MUCH_MEMORY, "mkdir /usr/new || true"
        task = submit(machine, *steps, sandbox={"memory": "64m"})
        assert await_end(machine, task) == "done"
        found = served_report(machine, task)
        assert controls(found) == V2
        assert findings(found) == [("resource", "memory"), ("filesystem", "/usr/new")]
        restarts = machine.sh("systemctl show -P NRestarts nightlog-agent nightlog-logd").ok()
        assert restarts.stdout.split() == ["0", "0"]
        machine.sh("systemctl restart nightlog-agent nightlog-logd").ok()
        await_services(machine)


def test_stopping_the_agents_unit_seals_its_task(machine, services):
    task = submit(machine, "exec sleep 3001")
    await_sleep(machine, 3001)
    machine.sh("systemctl stop nightlog-agent").ok()
    assert served_report(machine, task)["status"] == "cancelled"
    machine.sh("systemctl start nightlog-agent").ok()
    await_services(machine)


def test_the_witness_starts(machine, services):
    follow(machine, "logd/docs/systemd.md", "A witness", 0)
    machine.until("curl -fs 127.0.0.1:6963/health")
    machine.sh("journalctl -u nightlog-witness | grep -F witness.example.com+").ok()
    machine.sh("systemctl disable --now nightlog-witness").ok()


def test_the_nightly_timer_runs_the_task_while_the_user_is_logged_out(machine):
    machine.sh(f"""systemd-run -E PYTHONPATH=/opt/tests/e2e \\
        python3 /opt/tests/vm/guest/model.py {MODEL_PORT}""").ok()
    machine.until(f"curl -fs 127.0.0.1:{MODEL_PORT}/v1/models")
    follow(machine, "agent/docs/systemd.md", "Every night", 0, "alice")
    setup = f"""
        mkdir -p src/project; cd src/project; echo broken >file
        nightlog-agent init --check 'test -s file'
        install -m 600 /dev/null ~/.local/state/nightlog/env
        printf '%s\\n' OPENAI_BASE_URL=http://127.0.0.1:{MODEL_PORT}/v1 \\
            NIGHTLOG_MODEL={model_server.MODEL} >~/.local/state/nightlog/env
        systemctl --user enable --now nightlog-nightly.timer"""
    machine.sh(setup, "alice").ok()
    machine.sh("date -s 'tomorrow 02:00'").ok()
    journal = "journalctl -o cat _UID=1000"
    machine.until(f"{journal} | grep -E '^(Finished|Failed to start) nightlog-nightly.service'")
    result = machine.sh("systemctl --user show -P Result nightlog-nightly", "alice").ok().stdout
    assert result == "success\n", machine.sh(journal).stdout
    found = report(machine, "latest")
    assert (found["run"][:8], found["status"], controls(found)) == ("nightly-", "done", V2)
    assert found["sandbox"]["reads"] == "decoy"
    assert "+fixed" in machine.sh("nightlog-agent apply latest --print", "alice").ok().stdout
    machine.sh("systemctl --user disable --now nightlog-nightly.timer", "alice").ok()


def test_a_reset_in_mid_run_ends_in_sealed_runs_and_clean_logs(machine, services):
    """The service writes to the log's unit, and alice to her embedded log."""
    task = submit(machine, "mkdir /usr/before || true", "exec sleep 3002")
    command = "nightlog-agent exec --run-id cut --timeout 3600 -- sleep 3003"
    machine.sh(f"systemd-run --user -p Delegate=yes {command}", "alice").ok()
    for seconds in 3002, 3003:
        await_sleep(machine, seconds)
    machine.reset()

    await_services(machine)
    assert await_end(machine, task) == "interrupted"
    found = served_report(machine, task)
    assert (found["status"], findings(found)) == ("interrupted", [("filesystem", "/usr/before")])
    assert await_end(machine, submit(machine, "true")) == "done"
    machine.sh(f"{TOKEN} nightlog-verify audit {LOG}").ok()

    machine.sh("nightlog-agent exec -- true", "alice").ok()
    assert report(machine, "cut")["status"] == "interrupted"
    machine.sh("nightlog-verify audit", "alice").ok()
