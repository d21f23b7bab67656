"""The figures of logd/docs/s3.md, with the default settings. They are printed on stderr."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import client, fleet, logs


def say(text):
    print(f"{text}  (load average {os.getloadavg()[0]:.1f})", file=sys.stderr)


def send_all(daemon, bodies):
    """Returns the seconds that each took."""
    connection, times = daemon.client.connect(), []
    for body in bodies:
        began = time.monotonic()
        connection.request("POST", "/v1/commits", body, {"Content-Type": "application/cbor-seq"})
        reply = connection.getresponse()
        assert reply.read() and reply.status == 200
        times.append(time.monotonic() - began)
    connection.close()
    return times


def requests_of(group, name, count, batch):
    """Commits with a blob of 1 KB, signed beforehand."""
    run = group.run(name)
    commits = [run.commit("step", blobs={"output": os.urandom(1000)}) for _ in range(count * batch)]
    return [client.append_body(commits[i : i + batch]) for i in range(0, len(commits), batch)]


@pytest.mark.parametrize("direct", [True, False], ids=["speed", "requests"])
@pytest.mark.parametrize(("clients", "count", "batch"), [(1, 400, 1), (64, 60, 1), (8, 15, 100)])
def test_appends(make_fleet, store, clients, count, batch, direct):
    """Requests are counted at the gate, which is too slow to stay in the way of the timing."""
    group = make_fleet(*(["--endpoint", store.url] if direct else [])).start(1)
    writer, commits = group.leader(), clients * count * batch
    work = [requests_of(group, f"run-{i}", count, batch) for i in range(clients)]
    writer.gate.counts.clear()
    began = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        times = sorted(sum(pool.map(lambda bodies: send_all(writer, bodies), work), []))
    seconds, counts = time.monotonic() - began, writer.gate.counts.copy()
    assert writer.client.checkpoint().size == commits + 2
    what = f"{clients} clients, {batch} a request:"
    if direct:
        median, slow = statistics.median(times) * 1000, times[len(times) * 99 // 100] * 1000
        say(f"{what} {commits / seconds:.0f} commits/s, median {median:.1f} ms, p99 {slow:.1f} ms")
    else:
        groups = logs.metric(writer, "groups_total")
        say(f"{what} {counts.total() * 1e6 / commits:.0f} requests a million; {groups} groups")
        say(str(dict(counts)))


def test_a_take_over_needs_under_ten_seconds(make_fleet, store):
    group, times = make_fleet("--endpoint", store.url).start(3), []
    with group.load():
        for end in [fleet.Daemon.kill] * 3 + [fleet.Daemon.stop]:
            group.await_receipts(20)
            seconds, ended = fleet.time_take_over(group, end)
            times.append(round(seconds, 2))
            ended.start()
    say(f"SeaweedFS {store.version}; seconds to a receipt after 3 SIGKILL and 1 SIGTERM: {times}")
    assert max(times) < 10
    group.check()
