"""An ordinary user, logged in under systemd, cgroup v2 and Yama."""

import pytest
from records import USE_TOO_MUCH_MEMORY, V2, controls, findings, report

EXEC = f"nightlog-agent exec --memory 64m -- sh -c '{USE_TOO_MUCH_MEMORY}'"
DELEGATED = "systemd-run --user --quiet --wait --pipe -p Delegate=yes -p KillMode=mixed"


def test_doctor_says_full(machine):
    script = "id -u; cat /proc/sys/kernel/yama/ptrace_scope; stat -fc %T /sys/fs/cgroup"
    assert machine.sh(script, "alice").ok().stdout.split() == ["1000", "1", "cgroup2fs"]
    assert "full" in machine.sh("nightlog-agent doctor", "alice").ok().stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("user", "start"),
    [("alice", ""), ("root", ""), ("alice", DELEGATED)],
    ids=["login", "root", "unit"],
)
def test_the_kernel_enforces_the_limits_and_no_cgroup_is_left(machine, user, start):
    assert machine.sh(f"{start} {EXEC}", user).ok().stdout == "survived\n"
    found = report(machine, "latest", user)
    assert (controls(found), findings(found)) == (V2, [("resource", "memory")])
    machine.until("! find /sys/fs/cgroup -name 'nightlog-step-*' | grep -q .")


def test_without_a_user_manager_the_level_is_reduced_and_the_fix_is_named(machine):
    result = machine.sh(f"env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS {EXEC}", "alice")
    found = report(machine, "latest")
    assert (controls(found)["level"], findings(found)) == ("reduced", [("resource", "memory")])
    assert "Delegate=yes" in result.stderr


@pytest.mark.parametrize("delegate", ["yes", "no"])
def test_a_reload_of_systemd_never_leaves_a_step_without_its_limits(machine, delegate):
    result = machine.sh(
        f"""systemd-run --user --quiet --wait --pipe -p Delegate={delegate} -p KillMode=mixed \\
            nightlog-agent exec --timeout 600 -- sh -c 'sleep 301; echo ran on' &
        until found=$(grep -lsaP '^sleep\\x00301\\x00' /proc/[0-9]*/cmdline); [ "$found" ]; do
            kill -0 $!; sleep 1
        done
        step=$(echo "$found" | cut -d/ -f3)
        systemctl --user daemon-reload
        if [ {delegate} = yes ]; then
            cat "/sys/fs/cgroup$(cut -d: -f3 /proc/$step/cgroup)/memory.max" >&2
            kill $step
        fi
        wait $!""",
        "alice",
    )
    if delegate == "yes":
        assert result.ok().stdout == "ran on\n"
    else:
        assert result.status != 0 and "ran on" not in result.stdout
        assert "was taken away" in result.stderr
