"""The log's read routes, held against spec/logd.openapi.yaml."""

import gzip
import threading

import pytest
from support import client, logs, openapi, programs

SIZE = 600
HUGE = 2**64 - 1
TOKEN = "a-read-token"
UNKNOWN = "ab" * 32
CONTENT = [
    "/tile/entries/000.p/1",
    "/v1/entries/0",
    "/v1/runs",
    "/v1/runs/admin",
    f"/v1/blobs?hashes={UNKNOWN}",
]
OPEN = [
    "/checkpoint",
    "/v1/checkpoints/latest",
    "/v1/checkpoints",
    "/tile/0/000.p/1",
    "/v1/proof/inclusion?index=0&size=1",
    "/v1/proof/consistency?old=1&new=2",
    "/v1/receipts/0",
    "/v1/info",
]


@pytest.fixture(scope="module")
def full():
    """600 commits over several segments: half in the index's files, and half in its memory."""
    with programs.scratch_log() as log:
        log.start("--segment-size", "20000")
        log.first = logs.fill(log, "first", 298, batch=37, blob=True)
        log.restart("--segment-size", "20000")
        logs.fill(log, "second", 300, batch=150)
        log.entries = log.client.entries()
        log.leaves = [client.leaf_hash(entry) for entry in log.entries]
        assert len(log.entries) == SIZE
        assert len(logs.segments(log)) > 2
        yield log


def pages(log, path, key, cursor_name="before"):
    cursor = ""
    while cursor is not None:
        page = log.client.get(path + cursor).ok().json()
        yield from page[key]
        cursor = None if page["next"] is None else f"&{cursor_name}={page['next']}"


def test_every_route_answers_as_described(full):
    api = openapi.Document("logd.openapi.yaml")
    blob, commit = full.first[0].blob_hashes["output"].hex(), full.first[0].id.hex()
    answers = {
        200: [
            *OPEN,
            *CONTENT,
            *["/", "/health", "/metrics", f"/v1/blobs/{blob}", f"/v1/receipts/{commit}"],
            f"/v1/receipts/sha256:{commit.upper()}",
            f"/v1/entries/{SIZE - 1}",
            f"/v1/proof/inclusion?index={SIZE - 1}&size={SIZE}",
            f"/v1/proof/consistency?old={SIZE}&new={SIZE}",
            f"/v1/runs?before={HUGE}&limit={HUGE}",
            f"/v1/runs/first?from={HUGE}",
            f"/v1/checkpoints?before={HUGE}",
            "/v1/checkpoints?before=0",
        ],
        400: [
            *[f"/v1/entries/{x}" for x in ("x", "-1", "01", HUGE + 1, "1%00")],
            *[f"/tile/{x}" for x in ("0/0", "0/000.p/0", "0/000.p/256", "64/000", "0/x000/001")],
            "/tile/entries/00",
            "/v1/blobs/abc",
            "/v1/blobs",
            *[f"/v1/blobs?hashes={x}" for x in ("", "abc", f"{blob},", f"{blob};{blob}", blob * 2)],
            "/v1/blobs?hashes=" + ",".join([blob] * 101),
            "/v1/receipts/abc",
            "/v1/proof/inclusion?index=1",
            "/v1/proof/inclusion?index=5&size=5",
            "/v1/proof/consistency?old=5&new=4",
            "/v1/proof/consistency?old=x&new=4",
            "/v1/runs?limit=0",
            "/v1/runs/.hidden",
            "/v1/checkpoints?before=soon",
        ],
        404: [
            *[f"/v1/{x}/{n}" for x in ("entries", "receipts") for n in (SIZE, HUGE)],
            *[f"/v1/proof/inclusion?index=0&size={n}" for n in (SIZE + 1, HUGE)],
            *[f"/v1/proof/consistency?old=1&new={n}" for n in (SIZE + 1, HUGE)],
            f"/v1/proof/inclusion?index={SIZE}&size={SIZE}",
            *[f"/tile/{x}" for x in ("0/002", "0/002.p/89", "1/000.p/3", "2/000.p/1", "63/000")],
            "/tile/entries/002.p/89",
            "/tile/entries/x018/x446/x744/x073/x709/x551/615",
            f"/v1/blobs/{commit}",
            f"/v1/receipts/{blob}",
            "/v1/runs/absent",
        ],
    }
    for status, paths in answers.items():
        for path in paths:
            assert api.check("GET", path, full.client.get(path)).status == status, path
    late = full.run("first").commit("task")
    stranger = full.run("third", client.Key("stranger")).commit("task")
    bodies = {200: client.append_body(full.first[:1]), 400: b"x", 403: stranger.entry}
    for status, body in (bodies | {409: late.entry}).items():
        assert api.check("POST", "/v1/commits", full.client.post(body)).status == status
    assert api.seen == api.operations()


def test_other_methods_and_paths_are_refused(full):
    assert full.client.get("/v1/nothing").status == 404
    assert full.client.get("/v1/commits").headers["Allow"] == "POST"
    assert full.client.request("DELETE", "/v1/entries/0").status == 405
    assert "cbor-seq" in full.client.request("POST", "/v1/commits", b"x").json()["detail"]
    head = full.client.request("HEAD", "/v1/entries/0").ok()
    assert (int(head.headers["Content-Length"]), head.body) == (len(full.entries[0]), b"")


def test_tiles_hold_the_tree(full):
    for index, width in [(0, 256), (1, 256), (2, 88), (0, 1), (1, 255), (2, 5)]:
        tile = full.client.get(client.tile_path(0, index, width)).ok()
        assert tile.body == b"".join(full.leaves[256 * index :][:width])
        assert tile.headers["Cache-Control"] == "public, max-age=31536000, immutable"
    roots = [client.tree_root(full.leaves[start : start + 256]) for start in (0, 256)]
    assert full.client.get("/tile/1/000.p/2").body == b"".join(roots)
    assert full.client.get("/checkpoint").headers["Cache-Control"] == "no-store"
    assert full.client.get("/tile/0/002").headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    ("accepted", "zipped"),
    [("gzip", True), ("br, GZIP;q=0.5", True), ("gzip;q=0", False), ("br", False)],
)
def test_entry_bundles_are_gzipped_when_asked(full, accepted, zipped):
    reply = full.client.get("/tile/entries/001", {"Accept-Encoding": accepted}).ok()
    assert reply.headers.get("Content-Encoding") == ("gzip" if zipped else None)
    assert reply.headers["Vary"] == "Accept-Encoding"
    expected = b"".join(len(e).to_bytes(2, "big") + e for e in full.entries[256:512])
    assert (gzip.decompress(reply.body) if zipped else reply.body) == expected


def test_entries_and_receipts_by_index_and_by_id(full):
    for index in (0, 255, 256, 299, 300, 511, 512, SIZE - 1):
        assert full.client.get(f"/v1/entries/{index}").ok().body == full.entries[index]
        for name in (index, full.leaves[index].hex()):
            text = full.client.get(f"/v1/receipts/{name}").ok().text
            assert client.check_receipt(text, full.leaves[index], full.vkey).index == index


def test_no_browser_runs_or_keeps_a_blob(full):
    commit = full.first[7]
    reply = full.client.get(f"/v1/blobs/{commit.blob_hashes['output'].hex()}").ok()
    assert reply.body == commit.blobs["output"]
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert reply.headers["Content-Disposition"] == "attachment"
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    assert reply.headers["Cache-Control"] == "no-store"


def test_the_history_has_every_checkpoint_once(full):
    sizes = [2, *range(39, 300, 37), 300, 450, 600]
    for limit in (1, 4, 1000):
        history = list(pages(full, f"/v1/checkpoints?limit={limit}", "checkpoints"))
        assert [item["size"] for item in history] == sizes[::-1]
    for item in history:
        checkpoint = client.check_checkpoint(item["checkpoint"], full.vkey)
        assert checkpoint.root == client.tree_root(full.leaves[: item["size"]])


def test_the_lists_agree_with_a_full_scan(log):
    evidence = {"class": "network", "source": "sandbox"}
    runs = [log.run(f"run-{i}") for i in range(7)]
    for i, run in enumerate(runs):
        log.client.append(run.commit("task", {"reported": i == 3}))
    log.restart()
    for i, run in enumerate(runs[1:], 1):
        outcomes = ["blocked"] * i + ["noted"]
        log.client.append(*[run.commit("evidence", evidence | {"outcome": o}) for o in outcomes])
        if i % 2:
            log.client.append(run.seal("failed"))
    commits = log.client.commits()
    listed = list(pages(log, "/v1/runs?limit=3", "runs"))
    assert [run["run"] for run in listed] == list(dict.fromkeys(c.run for c in commits))[::-1]
    for run in listed:
        indexes = [i for i, commit in enumerate(commits) if commit.run == run["run"]]
        own = [commits[i] for i in indexes]
        assert list(pages(log, f"/v1/runs/{run['run']}?limit=2", "indexes", "from")) == indexes
        assert run == {
            "run": own[0].run,
            "signer": own[-1].signer,
            "commits": len(own),
            "first_index": indexes[0],
            "last_index": indexes[-1],
            "head": client.hash_text(own[-1].id),
            "first_time": own[0].payload["time"],
            "last_time": own[-1].payload["time"],
            "sealed": own[-1].kind == "seal",
            "status": own[-1].body.get("status"),
            "reported": run["run"] == "run-3",
            "findings": sum(c.body.get("outcome") == "blocked" for c in own),
            "warnings": sum(c.body.get("outcome") == "noted" for c in own),
        }


def test_paging_during_appends_skips_and_repeats_nothing(log):
    def begin_runs():
        for i in range(60):
            log.client.append(log.run(f"run-{i}").commit("task"))

    writer = threading.Thread(target=begin_runs)
    writer.start()
    last_round = False
    while not last_round:
        last_round = not writer.is_alive()
        names = [run["run"] for run in pages(log, "/v1/runs?limit=7", "runs")]
        assert names == [f"run-{i}" for i in reversed(range(len(names) - 1))] + ["admin"]
        sizes = [item["size"] for item in pages(log, "/v1/checkpoints?limit=7", "checkpoints")]
        assert sizes == list(range(sizes[0], 1, -1))
        assert sizes[0] > len(names)
    assert len(names) == 61


def test_a_token_guards_content_and_is_never_logged(make_log):
    log = make_log()
    (log.home.work / "token").write_text(TOKEN + "\r\n")
    log.start("--read-token-file", "token")
    commit = log.run("night").commit("task", blobs={"task": b"private"})
    log.client.append(commit)
    for path in [*CONTENT, f"/v1/blobs/{commit.blob_hashes['task'].hex()}"]:
        for wrong in (None, TOKEN[:-1], TOKEN + "x", TOKEN.upper()):
            reply = client.Client(log.url, token=wrong).get(path)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        reply = client.Client(log.url, token=TOKEN).get(path).ok()
        assert "Access-Control-Allow-Origin" not in reply.headers
        assert "public" not in reply.headers["Cache-Control"]
    for path in OPEN:
        assert log.client.get(path).ok().headers["Access-Control-Allow-Origin"] == "*"
    assert log.client.get("/tile/%65ntries/000.p/1").status == 401
    log.stop()
    assert TOKEN[:-1] not in log.output


def test_only_public_opens_content_to_other_sites(log):
    assert all("Access-Control-Allow-Origin" not in log.client.get(p).headers for p in CONTENT)
    log.restart("--public")
    for path in CONTENT:
        assert log.client.get(path).ok().headers["Access-Control-Allow-Origin"] == "*"
        assert log.client.request("OPTIONS", path).status == 204
    assert log.client.get(CONTENT[0]).headers["Cache-Control"].startswith("public, ")


def test_metrics_count(log):
    logs.fill(log, "night", 30, batch=10)
    assert log.client.get("/v1/entries/99").status == 404
    names = ["tree_size", "commits_total", "groups_total", "ready"]
    assert [logs.metric(log, name) for name in names] == [32, 30, 3, 1]
    assert logs.metric(log, 'http_replies_total{status="4xx"}') == 1
