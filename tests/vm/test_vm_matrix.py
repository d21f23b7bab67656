"""The containment matrix under both profiles, as guest/test_guest_matrix.py runs it."""

import json
import shlex

import pytest

DEV = "root-dev and not stops"
IMAGE = "guest:test"
DOCKER = {"NIGHTLOG_SANDBOX": "docker", "NIGHTLOG_IMAGE": IMAGE}


def run_matrix(machine, selection, agent_variables):
    machine.sh(f"""cd /opt/tests
        export NIGHTLOG_TEST_BIN=/usr/bin PYTHONPATH=e2e:e2e/agent
        export NIGHTLOG_TEST_AGENT={shlex.quote(json.dumps(agent_variables))}
        python3 -m pytest -c pytest.ini vm/guest -k '{selection}' --confcutdir vm/guest |
            tee -a /var/log/matrix""").ok()


@pytest.mark.parametrize("selection", ["not root-dev", DEV], ids=["strict", "dev"])
def test_the_matrix_holds_for_an_ordinary_user(machine, selection):
    run_matrix(machine, selection, {})


@pytest.fixture(scope="module")
def docker(machine):
    """Debian's engine as it is installed, with an image made of the guest's own packages."""
    packages = "bash dash coreutils libc-bin util-linux findutils grep sed python3 git"
    listing = f'import engine; print(*engine.package_files("{packages}".split()), sep="\\n")'
    machine.sh(f"""usermod -aG docker alice; systemctl start docker
        PYTHONPATH=/opt/tests/e2e:/opt/tests/docker python3 -c '{listing}' |
            tar -c --no-recursion -T - | docker import - {IMAGE}""").ok()
    yield " ".join(f"{name}={value}" for name, value in DOCKER.items())
    machine.sh("systemctl stop docker.socket docker containerd").ok()


def test_docker_works_for_an_ordinary_user_under_yama(machine, docker):
    """Under `dev`, as an emulated container takes half a minute to start. `strict` comes next."""
    tests = "privilege_and_user or network or resource or observation or dies"
    run_matrix(machine, f"({tests}) and {DEV}", DOCKER)


def test_where_only_root_may_trace_docker_names_the_fix_and_the_fix_works(machine, docker):
    command = "nightlog-agent exec --cpus 2 -- echo ran"
    machine.sh("echo 2 >/proc/sys/kernel/yama/ptrace_scope").ok()
    try:
        refused = machine.sh(f"{docker} {command}", "alice")
        assert (refused.status, refused.stdout) == (125, "")
        assert "ptrace_scope is 2" in refused.stderr and "--sandbox bwrap" in refused.stderr
        assert machine.sh(command, "alice").ok().stdout == "ran\n"
    finally:
        machine.sh("echo 1 >/proc/sys/kernel/yama/ptrace_scope").ok()
    assert machine.sh(f"{docker} {command}", "alice").ok().stdout == "ran\n"
