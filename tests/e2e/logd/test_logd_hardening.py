"""Confinement, TLS, and clients that are slow, idle, oversized or malformed."""

import contextlib
import os
import pwd
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import client, logs, programs

MIB = 1024 * 1024
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into the daemon")


@pytest.fixture
def sockets():
    """Opens connections, and closes them after the test."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    with contextlib.ExitStack() as stack:
        yield lambda log: stack.enter_context(logs.connect(log))


def post_head(length, extra=""):
    lines = f"Content-Type: application/cbor-seq\r\nContent-Length: {length}\r\n{extra}"
    return f"POST /v1/commits HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode()


def status_of(reply):
    return int(reply.split(b" ", 2)[1])


def thread_fields(log, name):
    tasks = Path(f"/proc/{log.process.pid}/task").iterdir()
    pattern = re.compile(rf"^{name}:\s+(\S+)", re.MULTILINE)
    return {pattern.search((task / "status").read_text())[1] for task in tasks}


def is_honest_client_served(log):
    return log.client.append(log.run(f"honest-{time.time_ns()}").commit("task")).index > 1


@as_root
def test_each_control_is_really_in_force(make_log, sanitized):
    log = make_log(ordinary=True)
    log.home.user = None  # The folder is nobody's, and root starts the daemon.
    log.start("--user", "nobody")
    assert is_honest_client_served(log)
    assert thread_fields(log, "Uid") == {str(pwd.getpwnam("nobody").pw_uid)}
    for name in ("CapEff", "CapPrm", "CapBnd"):
        assert thread_fields(log, name) == {"0" * 16}
    assert thread_fields(log, "NoNewPrivs") == {"1"}
    assert thread_fields(log, "Seccomp") == {"2"}
    process = Path(f"/proc/{log.process.pid}")
    assert re.search(r"Max core file size\s+0\s+0", (process / "limits").read_text())
    assert (process / "environ").stat().st_uid == 0  # As it is for a process that cannot be traced.
    # One read-only page that dumps leave out, between two that cannot be touched.
    mappings = re.findall(
        r"^\S+ (\S+) .*?^VmFlags:(.*?)$", (process / "smaps").read_text(), re.M | re.S
    )
    keys = [i for i, (mode, flags) in enumerate(mappings) if mode == "r--p" and "dd" in flags]
    assert any(mappings[i - 1][0] == mappings[i + 1][0] == "---p" for i in keys)
    hardening = log.client.get("/v1/info").json()["hardening"]
    assert [name for name, on in hardening.items() if not on] == ["hardened_build"] * sanitized
    assert (
        "in force: not_root, no_capabilities, landlock, seccomp, guarded_key, no_core" in log.output
    )


@as_root
def test_root_without_a_user_keeps_no_capability_and_says_what_it_is(log):
    assert thread_fields(log, "CapEff") == {"0" * 16}
    assert "NOT in force: not_root" in log.output
    log.stop()
    assert "no such user" in logs.refusal(log, "--user", "nobody-at-all")
    assert "Permission denied" in logs.refusal(log, "--user", "nobody")


@pytest.mark.parametrize("program", ["logd", "agent", "verify"])
def test_the_build_is_hardened(home, program, sanitized):
    if sanitized:
        pytest.skip("the sanitizers replace these flags")
    command = ["readelf", "-W", "--dynamic", "--segments", "--dyn-syms", home.program(program)]
    elf = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for mark in ("PIE", "NOW", "GNU_RELRO", "__stack_chk_fail", "printf_chk"):
        assert mark in elf
    assert re.search(r"GNU_STACK.* RW ", elf)


def test_settings_that_would_expose_or_confuse_are_refused(make_log):
    log = make_log()
    (log.home.work / "short").write_text("abc\n")
    for flags, cause in [
        (["--listen", "0.0.0.0:0"], "beyond loopback"),
        (["--listen", "6962"], "HOST:PORT"),
        (["--public", "--read-token-file", "short"], "exclude"),
        (["--read-token-file", "short"], "8 to 512"),
        (["--tls-cert", "short"], "go together"),
        (["--tls-cert", "short", "--tls-key", "short"], "PEM"),
        (["--segment-size", "huge"], "--segment-size"),
        (["--dir", "absent"], "no log in absent"),
    ]:
        assert cause in logs.refusal(log, *flags)


def test_tls(make_log):
    log = make_log()
    for name in ("server", "other"):
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        flags = f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        command = ["openssl", *request.split(), *flags.split()]
        subprocess.run(command, cwd=log.home.work, capture_output=True, check=True)
    assert "belong together" in logs.refusal(
        log, "--tls-cert", "server.pem", "--tls-key", "other.key"
    )
    (log.home.work / "token").write_text("a-read-token")
    log.start("--tls-cert", "server.pem", "--tls-key", "server.key", "--read-token-file", "token")
    assert log.url.startswith("https://")
    access = ["--ca-file", "server.pem", "--read-token-file", "token"]
    logs.order(log, "grant", client.Key("a").vkey, *access).ok()
    trust = ["--log", log.url, "--policy", log.policy, "--key", log.writer_key_file]
    log.home.run("agent", "exec", *trust, *access, "--", "true").ok()
    logs.verify(log, "run", "latest", "--log", log.url, *access)
    for wrong in ([], ["--ca-file", "other.pem"]):
        assert (
            "certificate" in logs.verify(log, "audit", "--log", log.url, *wrong, status=2)["error"]
        )


def test_a_foreign_host_is_refused_on_loopback(log):
    def statuses(*hosts):
        return {log.client.get("/v1/runs", {"Host": host}).status for host in hosts}

    assert statuses("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:6962") == {200}
    assert statuses("a.invalid", "localhost.a.invalid", "127.0.0.1.a.invalid", "[::1", "") == {403}
    log.restart("--host-name", "a.invalid")
    assert (statuses("a.invalid:443", "localhost"), statuses("b.invalid")) == ({200}, {403})


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (post_head(5, "Content-Length: 6\r\n"), 400),
        (post_head(5, "Transfer-Encoding: chunked\r\n"), 400),
        (post_head("x"), 400),
        (post_head(32 * MIB + 1), 413),
        (post_head(2**63), 413),
        (b"GET /checkpoint HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n", 413),
        (b"GET /checkpoint HTTP/1.1\r\nHost: localhost\r\nX: " + b"a" * 40000, 431),
    ],
    ids=range(7),
)
def test_a_bad_head_is_refused_without_waiting_for_a_body(log, sockets, sent, status):
    connection = sockets(log)
    connection.sendall(sent)
    assert status_of(logs.read_to_end(connection)) == status
    assert is_honest_client_served(log)


def test_noise_and_endless_chunks_are_refused(log, sockets):
    connection = sockets(log)
    connection.sendall(bytes(range(256)) + b"\r\n\r\n")
    assert b" 200 " not in logs.read_to_end(connection)
    assert log.client.post(iter([bytes(MIB)] * 33)).status == 413
    assert log.client.post(bytes(33 * MIB)).status == 413  # Sent whole before the reply is read.
    assert logs.metric(log, "bytes_in_flight") == 0


def test_slow_and_idle_clients_meet_their_deadline(log, sockets):
    log.restart("--request-timeout", "0.5")
    idle, in_head, in_body = sockets(log), sockets(log), sockets(log)
    in_head.sendall(b"GET /checkpoint HTTP/1.1\r\nX: ")
    in_body.sendall(post_head(MIB))

    def is_dropped(connection):
        try:
            connection.sendall(b"a")  # Never idle for long, and never done.
        except OSError:
            return True
        return False

    programs.wait_for(lambda: is_dropped(in_head) & is_dropped(in_body), "the deadline")
    assert logs.read_to_end(idle) == b""


def test_1000_idle_connections_harm_nobody(log, sockets):
    log.restart("--request-timeout", "3600")
    for _ in range(1000):
        sockets(log)
    assert is_honest_client_served(log)
    assert logs.metric(log, "connections") > 1000


def test_at_the_cap_the_longest_idle_makes_room(log, sockets):
    log.restart("--max-connections", "20", "--request-timeout", "3600")
    log.process.send_signal(signal.SIGSTOP)  # So that it finds them all waiting at once.
    try:
        idle = [sockets(log) for _ in range(60)]
    finally:
        log.process.send_signal(signal.SIGCONT)
    assert is_honest_client_served(log)
    assert logs.read_to_end(idle[0]) == b""
    assert logs.metric(log, "connections") <= 20


def test_128_256_and_512_clients_at_once(log, sockets):
    log.restart("--request-timeout", "3600")
    for count in (128, 256, 512):
        commits = [log.run(f"run-{count}-{i}").commit("task") for i in range(count)]
        connections = [sockets(log) for _ in commits]
        programs.wait_for(lambda n=count: logs.metric(log, "connections") > n)
        log.process.send_signal(signal.SIGSTOP)  # So that all are ready in one instant.
        for connection, commit in zip(connections, commits, strict=True):
            connection.sendall(post_head(len(commit.entry), "Connection: close\r\n") + commit.entry)
        log.process.send_signal(signal.SIGCONT)
        for connection, commit in zip(connections, commits, strict=True):
            receipt = logs.read_to_end(connection).partition(b"\r\n\r\n")[2].decode()
            client.check_receipt(receipt, commit.id, log.vkey)
    assert logs.metric(log, "groups_total") < logs.metric(log, "commits_total") == 896


def test_large_reads_queue_apart_from_small_ones(log):
    blobs = {"small": b"x" * 1000, "noise": os.urandom(100_000), "zeroes": bytes(8 * MIB)}
    commit = log.run("blobs").commit("task", blobs=blobs)
    for each in [commit, *(log.run(f"run-{i}").commit("task") for i in range(11))]:
        log.client.append(each)
    logs.fill(log, "long", 251, batch=251)
    small, noise, zeroes = (commit.blob_hashes[name].hex() for name in blobs)
    for path, is_large, holds in [
        (f"/v1/blobs/{small}", False, blobs["small"]),
        (f"/v1/blobs/{noise}", True, blobs["noise"]),
        (f"/v1/blobs/{zeroes}", True, blobs["zeroes"]),
        (f"/v1/blobs?hashes={small}", False, blobs["small"]),
        (f"/v1/blobs?hashes={small},{noise}", True, blobs["noise"]),
        (f"/v1/blobs?hashes={','.join([small] * 5)}", True, blobs["small"]),
        ("/v1/runs?limit=10", False, b'"long"'),
        ("/v1/runs?before=10", False, b'"blobs"'),
        ("/v1/runs", True, b'"blobs"'),
        ("/v1/runs/long?from=1", False, b'"next": null'),
        ("/v1/runs/long", True, b'"next": null'),
        ("/v1/checkpoints", True, log.origin.encode()),
        ("/tile/entries/000", True, commit.entry),
        ("/tile/0/000", False, commit.id),
        ("/v1/entries/2", False, commit.entry),
        ("/v1/receipts/2", False, b"index 2"),
    ]:
        before = logs.metric(log, "large_reads_total")
        found = holds in log.client.get(path).ok().body
        assert (found, logs.metric(log, "large_reads_total") - before) == (True, is_large), path


def test_stalled_uploads_and_downloads_hold_bounded_memory(log, sockets, sanitized):
    log.restart("--request-timeout", "3600")
    large = log.run("large").commit("task", blobs={"task": os.urandom(8 * MIB)})
    log.client.append(large)
    for _ in range(8):
        with contextlib.suppress(OSError):  # It may be dropped to make room for the next.
            sockets(log).sendall(post_head(32 * MIB) + bytes(31 * MIB))
    path = f"/v1/blobs/{large.blob_hashes['task'].hex()}"
    readers = [sockets(log) for _ in range(30)]
    for reader in readers:
        reader.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    for reader in readers:
        reader.recv(1)
    assert is_honest_client_served(log)
    assert logs.metric(log, "bytes_in_flight") <= 72 * MIB
    if not sanitized:
        assert int(thread_fields(log, "VmHWM").pop()) < 160 * 1024
    # Those that have stalled give way to a large honest request.
    body = client.append_body([log.run("next").commit("task", blobs={"task": bytes(8 * MIB)})])
    programs.wait_for(lambda: log.client.post(body).status == 200, "room")
