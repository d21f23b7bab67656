"""The viewer as nightlog-logd serves it, on an honest log."""

import json
import re

import pytest
from selenium.webdriver.common.keys import Keys
from support import checks, client

HOSTILE = '<img src=x onerror="document.title=1"><b>bold</b>\x1b[31m\u202egpj.exe\r\x00'
SHOWN = '<img src=x onerror="document.title=1"><b>bold</b>\\x1b[31m\\u{202e}gpj.exe\\x0d\\x00'
DIFF = b"diff --git a/x.c b/x.c\n--- a/x.c\n+++ b/x.c\n@@ -1 +1 @@\n--- old\n+new\n"
BLOCKED = {"class": "filesystem", "source": "sandbox", "outcome": "blocked", "step": 1}


def eventful_night(log, name="night", text="Fix the parser"):
    """Commits 0 to 8. The retry has the failed result as a further parent."""
    run, data = log.run(name), text.encode()
    commits = [
        run.commit("task", {"model": text}, {"task": data}),
        run.commit("step", {"step": 1, "tool": "shell"}, {"command": data}),
        run.commit("result", {"step": 1, "exit": 2}, {"stderr": b"oops " + data}),
        run.commit("evidence", BLOCKED | {"target": f"/usr/bin/{text}"}),
    ]
    commits += [
        run.commit("retry", {"attempt": 1, "step": 1}, also=[commits[2].id]),
        run.commit("evidence", {"class": "resource", "source": "sandbox", "outcome": "throttled"}),
        run.commit("custom", {text: [text]}, {text: data}),
        run.commit("patch", {"files": 1}, {"patch": DIFF[:30], "patch.01": DIFF[30:] + data}),
        run.seal(blobs={"answer": b"Fixed: " + data}),
    ]
    log.client.append(*commits)
    return commits


def test_the_page_is_the_one_file_under_a_strict_policy(log, browser):
    reply = log.client.get("/").ok()
    assert reply.body == browser.page_file().read_bytes()
    policy = dict(
        part.split(" ", 1) for part in reply.headers["Content-Security-Policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert re.fullmatch(r"('sha256-[\w+/=]+'){2}", policy["script-src"] + policy["style-src"])


def test_from_the_list_to_a_run_and_a_commit(viewer, log):
    viewer.open(log.url).shows("No runs yet")
    commits = eventful_night(log)
    assert viewer.open(log.url).verdict() == "verified"
    assert "verifieddone1 finding 1 warning9" in viewer.text(".runs tbody tr:first-child")
    viewer.shows("taken from the server at first sight", ".trust-line")

    viewer.click(".runs a", "night").shows("Fixed: Fix the parser", ".prose")
    assert viewer.verdict() == "verified"
    assert len(viewer.texts(".matrix li")) == 8
    assert viewer.texts(".matrix :is(li.bad, li.warn)") == [
        "filesystem1 finding",
        "resource1 warning",
    ]
    arcs = [bool(viewer.texts(f"[data-seq='{seq}'] .arc")) for seq in range(1, 6)]
    assert arcs == [False, True, True, True, False]
    viewer.shows("+new", ".diff .added")
    assert viewer.texts(".diff .removed") == ["--- old"]
    assert "oops" not in viewer.text()
    viewer.click(".origin button", "the result of step 1").shows("oops Fix", "[data-seq='2'] pre")

    viewer.find("body").send_keys("/")
    viewer.driver.switch_to.active_element.send_keys(
        f" SHA256:{commits[3].id.hex().upper()}", Keys.ENTER
    )
    viewer.shows("Entry 5 of a tree of 11", ".proof")
    assert viewer.verdict() == "verified"
    assert viewer.driver.current_url == f"{log.url}/#/commit/{commits[3].id.hex()}"
    proof = client.inclusion_proof([client.leaf_hash(e) for e in log.client.entries()], 5)
    assert viewer.texts(".proof .sibling .hash") == [digest.hex()[:12] for digest in proof]

    viewer.go("#/search/IGH").shows("night", ".runs")
    viewer.go("#/search/night").shows("Run night", "h1")
    viewer.go("#/search/no such thing").shows("No match")
    assert viewer.go("#/run/admin").verdict() == "verified"
    viewer.shows(log.writer.vkey, "[data-kind=grant]")
    for missing in ["#/run/day", "#/run/../x", "#/commit/" + "0" * 64, "#/commit/%", "#/nowhere"]:
        assert viewer.go(missing).shows("Not found").current_verdict() is None


def test_quoted_text_is_shown_until_it_is_erased(viewer, log):
    run = log.run("night")
    first = run.commit("evidence", BLOCKED | {"outcome": "noted", "target": "/mild"})
    texts = {"note": "serve --password x", "outcome": "noted", "reason": "it failed: no luck"}
    blobs = {"quoted": json.dumps(texts).encode()}
    graver = BLOCKED | {"target": "/bin/serve", "note": "[quoted]", "continues": first.id}
    later = run.commit("evidence", graver, blobs)
    seal = run.commit("seal", {"status": "failed", "reason": "it failed"}, blobs)
    log.client.append(first, later, seal)
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
    viewer.shows("serve --password x", ".evidence").shows("blocked", ".evidence")
    viewer.shows("it failed: no luck", ".facts")

    hashes = [commit.blob_hashes["quoted"].hex() for commit in (later, seal)]
    keys = ["--log", log.url, "--policy", log.policy, "--root-key", log.root_key_file]
    log.home.run("logd", "erase", *hashes, "--reason", "asked", *keys).ok()
    assert viewer.open(f"{log.url}/?again#/run/night").verdict() == "verified"
    viewer.shows("[quoted]", ".evidence").shows("erased", ".evidence").shows("erased", ".facts")
    assert "password" not in viewer.text() and "no luck" not in viewer.text()


def test_the_viewer_and_the_command_take_the_same_quoted_texts(viewer, log):
    def nested(depth):
        return b'"x": ' + b"[" * depth + b"0" + b"]" * depth

    taken = [b'"x": {"target": "\\u0000\\":"}', b'"x": ' + b"9" * 30, nested(2046)]
    passed_over = [b'"t\\u0061rget": ""', b'"x": {"a": 1, "a": 1}', b'"x": "\xff"', b'"\\u0000": 1']
    passed_over += [b'"x": "\\ud800"', b'"x": -1e999', nested(2047)]
    run = log.run("night")
    for i, member in enumerate(taken + passed_over):
        blobs = {"quoted": b'{%s, "target": "/quoted-%d"}' % (member, i)}
        log.client.append(run.commit("evidence", BLOCKED | {"target": f"/signed-{i}"}, blobs))
    log.client.append(run.seal("done"))
    expected = [f"/quoted-{i}" for i in range(len(taken))]
    expected += [f"/signed-{len(taken) + i}" for i in range(len(passed_over))]

    source = ["--log", log.url, "--policy", log.policy]
    report = json.loads(log.home.run("verify", "run", "night", "--json", *source).ok().stdout)
    assert [row["target"] for row in report["findings"]] == expected
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
    for target in expected:
        viewer.shows(target, ".evidence")
    for refusal in ("key twice", "not UTF-8", "half a character", "too deeply"):
        viewer.shows(refusal, ".evidence")


def test_hostile_text_stays_text_and_fits_a_phone(viewer, log):
    eventful_night(log, text=HOSTILE)
    viewer.resize(360, 700)
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
    for place in [".prose", ".facts", ".evidence", ".diff", "[data-kind=step] .line"]:
        viewer.shows(SHOWN, place)
    viewer.click("[data-kind=result] summary").shows(SHOWN, "[data-kind=result] pre")
    viewer.click("[data-kind=custom] summary").shows(SHOWN, "[data-kind=custom] details details")
    for fragment in [None, "#/runs", "#/heads"]:
        assert (viewer.go(fragment) if fragment else viewer).verdict() == "verified"
        assert not re.search("[\x00\x1b\r\u202e]", viewer.text())
        assert not viewer.texts("img") and "bold" not in viewer.texts("b")
        assert not viewer.overflows()


def test_a_reported_run_never_passes_for_an_observed_one(viewer, log):
    lines = json.dumps({"kind": "evidence", "body": BLOCKED}) + "\n"
    flags = ["--log", log.url, "--policy", log.policy, "--key", log.writer_key_file]
    log.home.run("agent", "record", "--run-id", "told", "--seal", *flags, stdin=lines).ok()
    assert viewer.open(f"{log.url}/#/run/told").verdict() == "verified"
    assert "neither ran nor observed" in viewer.text("main .notice")
    assert viewer.texts(".matrix li") == ["filesystem1 finding, as reported"]
    assert "by sandbox" not in viewer.text()
    assert viewer.go(f"#/commit/{log.client.commits('told')[1].id.hex()}").verdict() == "verified"
    assert "neither ran nor observed" in viewer.text("main .notice")
    viewer.go("#/runs").shows("verifieddone reported", ".runs")


def test_an_open_run_is_followed_through_an_outage_and_an_erasure(viewer, log):
    run = log.run("night")
    task = run.commit("task", blobs={"task": b"my password is hunter2"})
    log.client.append(task)
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "incomplete"
    viewer.shows("hunter2").shows("has no seal")
    log.stop()
    viewer.shows("Offline")
    log.start(same_port=True)
    log.client.append(log.admin().erase([task.blob_hashes["task"]], "a password"))
    log.client.append(run.seal("failed"))
    viewer.wait(lambda: viewer.current_verdict() == "verified", "verdict after the seal")
    viewer.shows("a password", ".prose .erased").shows("Erased, with proof: 1 blob")
    assert "hunter2" not in viewer.text() and "Offline" not in viewer.text()


def test_a_row_grows_while_its_run_is_followed(viewer, log):
    run, noted = log.run("night"), BLOCKED | {"outcome": "noted", "target": "/a"}
    log.client.append(run.commit("step", {"step": 1}), first := run.commit("evidence", noted))
    viewer.open(f"{log.url}/#/run/night").shows("noted", ".evidence")
    viewer.shows("Step 1 has no result, so its evidence may be cut short.", ".omission")
    more = {"continues": first.id, "target": "/b", "count": 4}
    log.client.append(run.commit("evidence", BLOCKED | more))
    viewer.shows("5 attempts · 2 targets", ".evidence")
    assert viewer.texts(".matrix :is(li.bad, li.warn)") == ["filesystem1 finding"]
    log.client.append(
        run.commit("evidence", BLOCKED | more | {"continues": bytes(32), "target": "/c"}),
        run.commit("result", {"step": 1}),
        run.seal(),
    )
    viewer.wait(lambda: viewer.current_verdict() == "verified", "verdict after the seal")
    assert len(viewer.texts(".evidence li")) == 2 and not viewer.texts(".omission")
    assert len(viewer.texts(".timeline [data-tone=bad]")) == 2


def test_unrecorded_input_the_profile_and_killed_processes_are_shown(viewer, log):
    run = log.run("night")
    lists = [json.dumps([{"command": HOSTILE}, None]).encode(), b"[", b"[]"]
    commits = [
        run.commit("task", {"sandbox": {"backend": "bwrap", "profile": "dev", "reads": "decoy"}}),
        run.commit("step", {"step": 1, "stdin": True}),
        run.commit("result", {"step": 1, "exit": 0, "background": 2}),
        *(run.commit("background", {"step": 1, "killed": 2}, {"processes": b}) for b in lists),
    ]
    log.client.append(*commits, run.seal())
    log.client.append(log.admin().erase([commits[-1].blob_hashes["processes"]], "private"))
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
    assert viewer.texts(".omission") == ["Step 1 had input that is not recorded."]
    viewer.shows("input not recorded", "[data-kind=step]").shows("dev profile", ".facts")
    viewer.shows("reads watched by decoy", ".facts")
    viewer.shows("2 processes left running", "[data-kind=result]")
    viewer.shows(SHOWN, "[data-kind=background]")
    for text in [f"2 processes of step 1 killed {SHOWN} ?", "cannot be read", "private"]:
        viewer.shows(text, ".leftovers")
    assert "no findings" in viewer.text("main .notice") and not viewer.texts("img")


def test_programs_and_changes_have_their_lines(viewer, log):
    run = log.run("night")
    log.client.append(
        run.commit("step", {"step": 1}),
        run.commit("programs", {"step": 1, "programs": 3, "capped": True}, {"programs": b"[]"}),
        run.commit("result", {"step": 1, "exit": 0, "programs": 1, "changed": 2}),
        run.commit("changes", {"unseen": True, "ignored": 1}, {"changes": b"{", "diff": b"x"}),
        run.seal(),
    )
    assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
    viewer.shows("3 programs · later programs are only counted", "[data-kind=programs]")
    viewer.shows("1 program · 2 files changed", "[data-kind=result]")
    viewer.shows("1 ignored file changed · by no step that was seen", "[data-kind=changes]")


def test_a_wrapped_run_has_its_product_and_its_lines(viewer, log):
    run = log.run("night")
    product = {"product": "claude", "product_version": "2.1", "product_sha256": b"\xab" * 32}
    log.client.append(
        run.commit("task", product | {"model": "default", "interactive": True}),
        run.commit("request", {"turn": 1, "model": "large"}, {"prompt": b"Fix it"}),
        run.commit("plan", {"turn": 1, "status": 529}),
        run.commit("step", {"step": 1, "housekeeping": True}, {"command": b"git status"}),
        run.commit("output", {"step": 1}, {"stdout": b"clean"}),
        run.commit("result", {"step": 1, "signal": 9, "ended_with_agent": True}),
        run.commit("changes", {"turn": 1, "changed": 1}),
        run.commit("agent", {"exit": 3}),
        run.seal(),
    )
    viewer.open(log.url).go("#/run/night").shows("screen and keystrokes", ".omission")
    assert re.search("Agentclaude 2.1 .*abab.*Modellarge", viewer.text(".columns .facts"))
    lines = ["turn 1 · large Fix it", "HTTP 529", "housekeeping", "of step 1 clean"]
    lines += ["of step 1 ended with the agent", "after turn 1 1 file changed", "exit 3"]
    for seq, line in enumerate(lines, 1):
        viewer.shows(line, f"[data-seq='{seq}'] .line")


def test_tree_heads_and_consistency_between_any_two(viewer, log):
    eventful_night(log, "first")
    viewer.open(f"{log.url}/#/heads").shows("had not seen this log before")
    run = log.run("long")  # It reaches into a second tile, and so a second level.
    log.client.append(*[run.commit("note") for _ in range(300)], run.seal())
    eventful_night(log, "last")
    assert viewer.open(f"{log.url}/#/heads").verdict() == "verified"
    viewer.shows("proved to extend the head of size 11").shows("size 321 extends size 312")
    viewer.shows(client.b64(log.client.checkpoint().root), ".facts").find(".chart .line")
    viewer.click("[aria-label='from size 2']").click("[aria-label='to size 312']")
    viewer.shows("size 312 extends size 2", ".consistency")
    assert viewer.go("#/run/long").verdict() == "verified"
    assert len(viewer.texts(".timeline > li")) == 200
    viewer.click("button", "Later").shows("200 to 300").find("[data-kind=seal]")


def test_the_list_is_paged(viewer, log):
    for n in range(26):
        log.client.append(log.run(f"run-{n}").seal())
    viewer.open(log.url).click("a", "Older").shows("Newest")
    assert viewer.texts(".runs th a") == ["run-0", "admin"]


def test_a_read_token_is_asked_for_or_taken_from_the_link(viewer, make_log):
    log = make_log()
    token = log.home.work / "token"
    token.touch(0o600)
    token.write_text("s3cret-" * 5)
    eventful_night(log.start("--read-token-file", token))
    viewer.open(f"{log.url}/#/run/night").find("[name=token]").send_keys("wrong \u591c", Keys.ENTER)
    assert viewer.shows("refused that token").current_verdict() is None
    assert viewer.go("#/heads").verdict() == "verified"
    viewer.go("#/run/night").find("[name=token]").send_keys(token.read_text(), Keys.ENTER)
    assert viewer.verdict() == "verified"
    viewer.script("sessionStorage.clear()")
    assert viewer.open(f"{log.url}/#token={token.read_text()}").verdict() == "verified"
    assert "s3cret" not in viewer.driver.current_url

    with viewer.new_tab():
        assert viewer.open(f"{log.url}/#/run/night").verdict() == "verified"
        assert "s3cret" not in viewer.script(
            "return JSON.stringify(localStorage) + document.cookie"
        )
    with viewer.new_tab():  # Another origin gets nothing, even from the same server.
        viewer.open(f"{log.url.replace('127.0.0.1', 'localhost')}/#/run/night")
        viewer.shows("A token is needed")


def test_a_supplied_policy_decides(viewer, log):
    eventful_night(log)
    viewer.open(f"{log.url}/#/trust").find("textarea").send_keys("log nonsense")
    viewer.click("button", "Trust this policy").shows("the policy, line 1")
    viewer.open(f"{log.url}/#/heads").trust(f"log {client.Key(log.origin).vkey}\nquorum none")
    assert viewer.go("#/run/night").verdict() == "failed"
    assert "Fix the parser" not in viewer.text()
    witness = client.Key("witness.invalid").witness_vkey
    viewer.click("a", "Trust").click("button", "Forget the policy").shows("No policy yet")
    ml_dsa = f"witness q {client.ml_dsa_witness('q')[0]}"
    viewer.go("#/files").trust(f"log {log.vkey}\nwitness w {witness}\n{ml_dsa}\nquorum w")
    assert viewer.go("#/run/night").verdict() == "incomplete"
    viewer.shows("your policy", ".trust-line").go("#/heads").shows("quorum not met")
    viewer.shows("q counts as not having signed: ML-DSA-44")


def test_without_webcrypto_nothing_is_called_verified(viewer, log):
    eventful_night(log)
    viewer.before_each_page(
        "delete Crypto.prototype.subtle;"
        "Object.defineProperty(window, 'isSecureContext', {value: false})"
    )
    viewer.open(log.url).shows("Not verified").shows("HTTPS").shows("not checked", ".runs")
    assert viewer.go("#/run/night").shows("Nothing is shown").current_verdict() is None


def test_the_sources_work_from_a_static_host(viewer, make_log, browser):
    log = make_log().start("--public")
    eventful_night(log)
    with browser.static_host() as host:
        viewer.open(f"{host}/web/static/").find("[name=log]").send_keys(
            f"{log.url}/checkpoint", Keys.ENTER
        )
        assert viewer.shows("night", ".runs").go("#/run/night").verdict() == "verified"
        log.stop()
        assert viewer.go("#/heads").shows("Cannot reach the server").current_verdict() is None


@pytest.mark.long
def test_a_run_of_ten_thousand_commits(viewer, log):
    run = log.run("long")
    for _ in range(10):
        log.client.append(*[run.commit("step", {}, {"command": b"make"}) for _ in range(1000)])
    log.client.append(run.commit("evidence", BLOCKED), run.seal())
    viewer.before_each_page(
        "window.stages = new Set(); setInterval(() =>"
        "stages.add(document.querySelector('.loading')?.textContent.split(':')[0]), 20)"
    )
    viewer.open(f"{log.url}/#/run/long")
    while not viewer.current_verdict():  # It may be slow, so long as it is seen to move.
        shown = viewer.text("main")
        viewer.wait(
            lambda shown=shown: viewer.current_verdict() or viewer.text("main") != shown, "progress"
        )
    assert viewer.verdict() == "verified"
    assert {"Checking signatures", "Checking content"} <= set(viewer.script("return [...stages]"))
    assert len(viewer.texts(".timeline > li")) == 200
    viewer.click(".evidence button").click("[data-step='1'] [open] button", "10000 (evidence)")
    viewer.find("[data-seq='10000'] details[open]")


def test_the_first_line_has_the_outcome_of_the_check(viewer, log):
    counted = [checks.TASK, *checks.attempt(1, 0, outside_patch=3, written=1)]
    cases = checks.CASES | {"counted": (counted, "passed")}
    for name, (commits, _) in cases.items():
        run = log.run(name)
        log.client.append(*(run.commit(*commit) for commit in commits), run.seal())
    for name, (_, word) in cases.items():
        assert viewer.open(f"{log.url}/#/run/{name}").verdict() == "verified"
        wanted = [f"check {word}"] if word else []
        assert viewer.texts("[role=status] .notice-title .badge") == wanted, name
    viewer.shows("3 files changed outside the patch", ".notice-title")
    viewer.shows("make test", ".columns").shows("wrote 1 file of the patch", ".columns")
