"""POST /evidence/{run}"""

import hashlib
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pytest
from support import programs
from support.agent_runs import Agent, kinds
from support.client import Key, check_receipt, hash_text
from support.log_proxy import LogProxy
from support.reports import TOKEN, everything, reported, verify
from support.service import STUCK, Service, plan

FIXTURE = Path(__file__).parents[1] / "fixtures/reported/v1.idempotency"
NOTE = {"kind": "note"}


@pytest.fixture(scope="module")
def service(shared_log):
    with programs.scratch_home() as home:
        service = Service(home, *Agent(home, shared_log).flags(), "--jobs", 1).start()
        yield service
        service.stop()


def post(service, run, body=NOTE, key=None):
    headers = {} if key is None else {"Idempotency-Key": key}
    return service.request("POST", f"/evidence/{run}", body, headers)


def refused(reply, status, cause):
    assert reply.status == status and cause in reply.json()["detail"], reply.body


def test_curl_alone_gets_a_receipt(service, agent):
    claim = {"class": "network", "source": "sandbox", "outcome": "blocked", "target": TOKEN}
    body = json.dumps({"kind": "evidence", "body": claim}, indent=2)
    arguments = ["-sS", "--fail", "-H", f"Authorization: Bearer {service.client.token}", "-d", body]
    url = f"{service.client.url}/evidence/by-curl?seal=true"
    reply = json.loads(agent.home.run(Path("/usr/bin/curl"), *arguments, url).ok().stdout)
    run = agent.read("by-curl")
    assert kinds(run) == ["task", "reported", "seal"] and TOKEN not in everything(run)
    assert reply["commit"] == hash_text(run.commits[1].id)
    receipt = check_receipt(reply["receipt"], run.commits[1].id, agent.log.vkey)
    assert receipt.index == reply["index"]
    report = json.loads(verify(agent, "by-curl", "--json").ok().stdout)
    assert [finding["source"] for finding in report["findings"]] == ["reported"]
    refused(post(service, "by-curl"), 409, "sealed")


def test_retries_at_the_same_time_are_recorded_once(service, agent):
    keys = ["a", "b", None] * 8
    with ThreadPoolExecutor(len(keys)) as pool:
        replies = list(pool.map(lambda key: post(service, "raced", key=key).ok().json(), keys))
    distinct = [len({reply["commit"] for reply in replies[at::3]}) for at in range(3)]
    assert distinct == [1, 1, 8] and len(reported(agent.read("raced"))) == 10
    refused(post(service, "raced", {"kind": "other"}, "a"), 422, "another request")
    refused(post(service, "raced?seal=1", NOTE, "a"), 422, "another request")
    post(service, "another-run", {"kind": "other"}, "a").ok()


def test_a_key_survives_a_crash_and_the_seal(home):
    service = Service(home).start()
    first = post(service, "kept", key="1").ok().json()
    last = post(service, "kept?seal=1", key="2").ok().json()
    service.kill().start()
    for path, key, before in [("kept", "1", first), ("kept?seal=1", "2", last)]:
        again = post(service, path, key=key).ok().json()
        assert (again["commit"], again["index"]) == (before["commit"], before["index"])
    assert service.kinds("kept") == ["task", "reported", "reported", "seal"]
    service.stop()


def test_a_key_whose_commit_was_never_spooled_is_free(service, agent):
    folder = service.home.nightlog / "runs/torn/keys"
    folder.mkdir(parents=True)
    path = folder / hashlib.sha256(b"once").hexdigest()
    path.write_text(FIXTURE.read_text().replace(" 1\n", " 2\n"))
    refused(post(service, "torn", key="once"), 500, "needs a newer nightlog-agent")
    path.write_text(FIXTURE.read_text())
    commit = post(service, "torn", key="once").ok().json()["commit"]
    assert path.read_text() == FIXTURE.read_text().replace("ab" * 32, commit.split(":")[1])
    assert len(reported(agent.read("torn"))) == 1


def test_no_report_enters_another_kind_of_run(service, agent):
    running, queued = (service.submit(plan=plan(STUCK)) for _ in range(2))
    here, process = Agent(service.home, agent.log).start(
        "exec", "--", "sh", "-c", "echo up; cat", stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == "up\n"
    elsewhere = agent.exec("--", "true").name
    other = Key("other")
    agent.log.client.append(agent.log.admin().grant(other.vkey))
    agent.log.client.append(agent.log.run("foreign", other).commit("task"))
    for name in (running, queued, here, elsewhere, "foreign"):
        refused(post(service, name, key="k"), 409, "takes no reports")
    service.cancel(queued), service.cancel(running), service.finished(running)
    service.home.finish(process, "").ok()
    assert not any(reported(agent.read(name)) for name in (running, here, elsewhere))


@pytest.mark.parametrize(
    ("run", "body", "key", "cause"),
    [
        ("bad", "", None, "not valid JSON"),
        ("bad", '{"kind": "a"}\n{"kind": "b"}', None, "not valid JSON"),
        ("bad", {"kind": "a", "blob": {}}, None, '"blob"'),
        ("bad", NOTE, "k" * 256, "Idempotency-Key"),
        ("bad?seal=please", NOTE, None, "seal"),
        ("admin", NOTE, None, "reserved"),
        (".hidden", NOTE, "k", "cannot name a run"),
    ],
)
def test_a_bad_request_records_nothing(service, agent, run, body, key, cause):
    refused(post(service, run, body, key), 400, cause)
    assert agent.read("bad").commits == []


def test_a_log_that_goes_down_doubles_and_loses_nothing(agent):
    failing = {"GET", "POST"}

    def alter(method, _path, _forward):
        return (503, b"") if method in failing else None

    def insist(key):  # A second is short on a loaded machine.
        return programs.wait_for(
            lambda: (reply := post(service, "outage", key=key)).status != 503 and reply
        )

    with LogProxy(agent.log, alter) as proxy:
        agent.url = proxy.url
        service = Service(agent.home, *agent.flags(), "--log-wait", 1).start()
        assert post(service, "outage").status == 503
        failing.remove("GET")
        spooled = insist("k")
        assert spooled.status == 202
        failing.clear()
        programs.wait_for(lambda: agent.read("outage").commits, "the delivery")
        assert insist("k").ok().json()["commit"] == spooled.json()["commit"]
        assert len(reported(agent.read("outage"))) == 1
        service.stop()


def test_a_refused_commit_is_named_and_kept(agent):
    refusing = []

    def alter(method, _path, _forward):
        return (403, b"") if refusing and method == "POST" else None

    with LogProxy(agent.log, alter) as proxy:
        agent.url = proxy.url
        service = Service(agent.home, *agent.flags()).start()
        post(service, "refused").ok()
        refusing.append(True)
        reply = post(service, "refused", key="k")
        assert reply.status == 502
        refusing.clear()
        assert post(service, "refused", key="k").ok().json()["commit"] == reply.json()["commit"]
        assert len(reported(agent.read("refused"))) == 2
        service.stop()


def test_only_128_requests_wait(agent):
    held, released = threading.Event(), threading.Event()

    def alter(method, _path, _forward):
        if method == "POST":
            held.set()
            released.wait(programs.TIMEOUT_S)

    with LogProxy(agent.log, alter) as proxy, ThreadPoolExecutor(130) as pool:
        agent.url = proxy.url
        service = Service(agent.home, *agent.flags()).start()
        first = pool.submit(post, service, "crowded")
        assert held.wait(programs.TIMEOUT_S)
        # Empty bodies wait like any other, and then cost no write.
        crowd = [pool.submit(service.client.request, "POST", "/evidence/x", "") for _ in range(129)]
        refused(next(as_completed(crowd)).result(), 503, "too many reports")
        released.set()
        first.result().ok()
        assert sorted(each.result().status for each in crowd) == [400] * 128 + [503]
        service.stop()
