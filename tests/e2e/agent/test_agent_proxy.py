"""--allow-host, against servers of the test's own on loopback."""

import shlex
import socket
import ssl
from pathlib import Path

import pytest
from support.file_server import FileServer
from support.projects import Record, execute

PRELUDE = """
import os, select, socket, urllib.request, urllib.error
def get(url, data=None):
    try:
        return urllib.request.urlopen(url, data).read()
    except urllib.error.HTTPError as error:
        return error.code
def ask(request):
    proxy = socket.create_connection(("127.0.0.1", int(os.environ["https_proxy"].split(":")[2])))
    proxy.sendall(request.encode())
    return proxy
def status(request):
    return int(ask(request).makefile().readline().split()[1])
"""


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


def run_python(home, code, *hosts, flags=(), folder=None, **options):
    allow = [flag for host in hosts for flag in ("--allow-host", host)]
    script = "/usr/bin/python3 -c " + shlex.quote(PRELUDE + code)
    execute(home, folder, script, *allow, *flags, **options).ok()
    return Record(home)


def connections(record):
    listed = record.one("result")["body"].get("connections", [])
    return {item["target"]: (item["sent"], item["received"]) for item in listed}


def refusals(record):
    (body,) = record.report["findings"]
    assert (body["class"], body["source"], body["outcome"]) == ("network", "sandbox", "blocked")
    return {target["target"]: target for target in body.get("targets", [body])}


@pytest.mark.parametrize("ordinary", [False, True], ids=["invoker", "ordinary user"])
def test_plain_http_is_relayed_and_counted(make_home, server, ordinary):
    code = f"""
body = os.urandom(3_000_000)
assert get("http://{server.host}/", body) == body
assert status("GET http://{server.host}/ HTTP/1.1\\r\\nHost: other.invalid\\r\\n\\r\\n") == 200
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname())
assert urllib.request.proxy_bypass("localhost")
"""
    record = run_python(make_home(ordinary=ordinary), code, server.host)
    ((sent, received),) = connections(record).values()
    assert 3_000_000 < sent < 3_001_000 and 3_000_000 < received < 3_001_000
    assert [headers["Host"] for _, headers in server.requests] == [server.host] * 2
    assert record.one("task")["body"]["allow_hosts"] == [server.host]
    assert not record.all("evidence")


def test_a_tunnel_counts_exactly_and_passes_on_the_end_of_input(home, server):
    request = "GET / HTTP/1.1\r\n\r\n"
    code = f"""
tunnel = ask("CONNECT {server.host} HTTP/1.1\\r\\n\\r\\n" + {request!r})
tunnel.shutdown(socket.SHUT_WR)
established, reply = tunnel.makefile("rb").read().split(b"\\r\\n\\r\\n", 1)
assert established.startswith(b"HTTP/1.1 200") and reply.endswith(b"hello\\n")
print(len(reply))
"""
    record = run_python(home, code, "127.0.0.1")
    received = int(record.one("result")["blobs"]["stdout"])
    assert connections(record) == {server.host: (len(request), received)}


def test_https_works_by_name_and_the_system_certificates_are_there(home):
    folder = home.work / "project"
    folder.mkdir()
    key, certificate = home.work / "key.pem", folder / "ca.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=DNS:localhost"
    home.run(Path("/usr/bin/openssl"), *request.split(), "-keyout", key, "-out", certificate).ok()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FileServer(tls) as server:
        name = f"localhost:{server.server_port}"
        code = f"""
assert "BEGIN CERTIFICATE" in open(os.environ["SSL_CERT_FILE"]).read()
os.environ["SSL_CERT_FILE"] = "ca.pem"
assert get("https://{name}/") == b"hello\\n"
"""
        record = run_python(home, code, name, server.host, folder=folder)
    assert list(connections(record)) == [name]
    assert not record.all("evidence")


def test_each_refusal_is_evidence(home, server):
    with FileServer() as other:
        code = f"""
assert get("http://elsewhere.invalid/upload", bytes(500_000)) == 403
assert get("http://{other.host}/") == 403
assert get("http://localhost:{other.server_port}/") == 403
assert status("CONNECT elsewhere.invalid:80 HTTP/1.1\\r\\n\\r\\n") == 403
assert status("GET / HTTP/1.1\\r\\n\\r\\n") == 400
assert status("GET http://{server.host}/ HTTP/1.1\\r\\n" + "X: y\\r\\n" * 20000) == 400
assert socket.socket().connect_ex(("127.0.0.1", {server.server_port})) != 0
ask("CONNECT parting.invalid:443 HTTP/1.1\\r\\n\\r\\n")
os._exit(0)
"""
        record = run_python(home, code, server.host, f"localhost:{other.server_port}")
    found = refusals(record)
    assert {target: found[target].get("count", 1) for target in found} == {
        "elsewhere.invalid:80": 2,
        other.host: 1,
        f"localhost:{other.server_port}": 1,
        "(unknown)": 2,
        server.host: 1,
        "parting.invalid:443": 1,
    }
    assert "resolves to" in found[f"localhost:{other.server_port}"]["note"]
    assert (connections(record), server.requests, other.requests) == ({}, [], [])


def test_an_allowed_host_that_is_down_is_no_finding(home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        record = run_python(home, f"assert get('http://{host}/') == 502", host)
    assert (connections(record), record.all("evidence")) == ({host: (0, 0)}, [])


def test_connections_are_bounded_and_none_is_lost(home, server):
    code = f"""
held = [ask("CONNECT {server.host} HTTP/1.1\\r\\n\\r\\n") for _ in range(256)]
assert all(b" 200 " in tunnel.recv(100) for tunnel in held)
waiting = ask("GET http://{server.host}/ HTTP/1.1\\r\\n\\r\\n")
assert not select.select([waiting], [], [], 0.2)[0]
held.pop().close()
assert waiting.makefile("rb").read().endswith(b"hello\\n")
late = [ask(f"CONNECT host-{{n}}.invalid:443 HTTP/1.1\\r\\n\\r\\n") for n in range(100)]
os._exit(0)
"""
    (body,) = run_python(home, code, server.host).report["findings"]
    assert (body["count"], len(body["targets"]), body["unlisted"]) == (100, 20, 80)


def test_without_the_flag_there_is_no_proxy(home):
    assert "proxy" not in execute(home, None, "env").ok().stdout.lower()


@pytest.mark.parametrize("host", ["https://packages.invalid/simple", "*.invalid"])
def test_a_wrong_host_is_refused_before_anything_runs(home, host):
    result = execute(home, None, "true", "--allow-host", host)
    assert result.status in (2, 125) and "HOST or HOST:PORT" in result.stderr
