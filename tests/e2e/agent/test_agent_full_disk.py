"""The log, the spool, the tasks and the workspaces on one small disk, which then fills up."""

import json
import os
import signal

import pytest
from support.agent_runs import read_until
from support.programs import is_locked, wait_for
from support.service import Service, plan
from support.small_disk import MIB, small_disk

EDIT = "echo edited >> notes"
DENIED = "for i in $(seq 20); do true > /usr/$i-$(printf %0200d 0); done 2> /dev/null"
FILL = "cat /dev/zero >> {}"
LOG_FILL = FILL.format("build.log")


@pytest.fixture
def disk(home):
    make_project(home)
    with small_disk(home, "64m") as mounted:
        yield mounted


@pytest.fixture
def service(home, disk):
    started = Service(home, "--jobs", 1, "--workspace-root", home.work).start()
    yield started
    started.stop()


def make_project(home):
    (project := home.work / "w").mkdir()
    (project / ".gitignore").write_text("*.log\n")
    (project / "notes").write_text("notes\n")
    home.own()


def tolerant(*commands):
    return {"steps": [step | {"may_fail": True} for step in plan(*commands)["steps"]]}


def report(home, run):
    verified = json.loads(home.run("verify", "run", run, "--json").ok().stdout)
    assert verified["verdict"] == "verified"
    return verified


def changes(service, task):
    return {f["path"]: f["change"] for f in json.loads(service.blob(task, "patch", "files"))}


def health(service):
    reply = service.client.get("/health")
    return reply.json().get("reason") if reply.status == 503 else reply.ok().json()["status"]


def assert_given_back(service, disk, at_least=56 * MIB):
    assert disk.free() > at_least
    later = service.submit(plan=plan(EDIT), workspace="w")
    assert (service.finished(later)["state"], health(service)) == ("done", "ok")


@pytest.mark.parametrize("ordinary", [False, True])
@pytest.mark.parametrize("file", ["build.log", "big"])
def test_a_step_that_fills_the_disk_cannot_lose_its_evidence(make_home, file, ordinary):
    home = make_home(ordinary=ordinary)
    make_project(home)
    script = f"{DENIED}; {EDIT}; yes > {file}"
    with small_disk(home, "64m") as disk:
        result = home.run("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script)
        verified = report(home, "r")
        rows = [row for row in verified["findings"] if row["class"] == "filesystem"]
        assert ([row["count"] for row in rows], verified["status"]) == ([20], "failed")
        assert ("no room for 1 changed file" in result.stderr) == (file == "big")
        assert disk.free() > 56 * MIB
        assert os.listdir(home.nightlog / "runs" / "r") == ["provenance.log"]
        home.run("agent", "apply", "r", "--workspace", "w").ok()
    assert (home.work / "w" / "notes").read_text() == "notes\nedited\n"


def test_an_ignored_file_does_not_hold_up_later_tasks(service, disk):
    task = service.submit(plan=plan(f"{EDIT}; {LOG_FILL}"), workspace="w")
    assert service.finished(task)["reason"].startswith("step 1: ")
    assert changes(service, task) == {"notes": "modified"}
    assert_given_back(service, disk)


def test_a_later_step_can_clean_up_again_and_again(service, disk):
    steps = tolerant(*[LOG_FILL, "rm build.log"] * 6, EDIT)
    task = service.submit(plan=steps, workspace="w")
    assert service.finished(task)["state"] == "done"
    exits = [commit.body["exit"] for commit in service.commits(task) if commit.kind == "result"]
    assert [status == 0 for status in exits] == [False, True] * 6 + [True]
    assert_given_back(service, disk)


@pytest.mark.parametrize("file", ["~/cache", "/tmp/cache"])
def test_a_lasting_home_or_tmp_that_fills_it_is_given_up_first(home, disk, file):
    flags = ["--profile", "dev", "--disk", "1g", "--workspace-root", home.work]
    service = Service(home, *flags).start()
    task = service.submit(plan=plan(f"{DENIED}; {EDIT}; {FILL.format(file)}"), workspace="w")
    assert service.finished(task)["reason"].startswith("step 1: ")
    assert service.commits(task)[0].body["sandbox"]["profile"] == "dev"
    assert "filesystem" in [row["class"] for row in report(home, task)["findings"]]
    assert changes(service, task) == {"notes": "modified"}
    assert_given_back(service, disk)
    service.stop()


def test_the_log_gets_room_for_much_output(service):
    steps = tolerant(f"head -c 2500000 /dev/urandom; {LOG_FILL}", "rm build.log")
    status = service.finished(service.submit(plan=steps, workspace="w"))
    assert (status["state"], status["steps"]) == ("done", 2)


def test_steps_that_keep_filling_it_end_the_run(service, disk):
    task = service.submit(plan=tolerant(EDIT, *[f"{DENIED}; {LOG_FILL}"] * 20), workspace="w")
    status = service.finished(task)
    assert (status["state"], status["steps"] < 21) == ("failed", True)
    assert "this run's files keep the disk full" in status["reason"]
    rows = [row for row in report(service.home, task)["findings"] if row["class"] == "filesystem"]
    assert [row["step"] for row in rows] == list(range(2, status["steps"]))
    assert changes(service, task) == {"notes": "modified"}
    (counted,) = report(service.home, task)["ignored_folders"]
    assert counted["path"] == "." and counted["added"] > 0
    assert_given_back(service, disk)


def test_unchanged_files_make_way_for_the_patch(home):
    """It fits only once `data` is gone from both the copy and the starting state."""
    make_project(home)
    (home.work / "w" / "data").write_bytes(os.urandom(7 * MIB // 2))
    (home.work / "w" / "gone").write_text("gone\n")
    script = f"{EDIT}; rm gone; head -c 4600K /dev/urandom > new"
    with small_disk(home, "16m"):
        home.run("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script).ok()
        home.run("agent", "apply", "r", "--workspace", "w").ok()
    assert sorted(os.listdir(home.work / "w")) == [".gitignore", "data", "new", "notes"]
    assert (home.work / "w" / "notes").read_text() == "notes\nedited\n"


@pytest.mark.parametrize(("script", "kept"), [("yes | head -c 30M", True), ("yes", False)])
def test_a_change_that_does_not_fit_is_named_and_kept_if_it_can_be(service, disk, script, kept):
    task = service.submit(plan=tolerant(f"{EDIT}; mkdir d; {script} > d/big"), workspace="w")
    status = service.finished(task)
    assert status["state"] == "failed" and "no room for 1 changed file" in status["reason"]
    assert changes(service, task) == {"d/big": "omitted", "notes": "modified"}
    files = [path for path in disk.path.glob(f"runs/{task}/unsaved/**/*") if path.is_file()]
    assert [(path.name, path.stat().st_size) for path in files] == [("big", 30 * MIB)] * kept
    assert ("unsaved" in status["reason"]) == kept
    assert_given_back(service, disk, 26 * MIB if kept else 56 * MIB)


def test_a_change_fits_or_not_by_the_size_of_its_diff(home):
    make_project(home)
    script = (
        "head -c 5M /dev/zero > zeroes; head -c 4M /dev/urandom > noise; rm notes; ln -s a notes"
    )
    with small_disk(home, "16m"):
        result = home.run("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script)
        assert "no room for 1 changed file" in result.stderr
        applied = home.run("agent", "apply", "r", "--workspace", "w").ok()
    assert "noise, which is not in the patch: the disk had no room" in applied.stderr
    assert sorted(os.listdir(home.work / "w")) == [".gitignore", "notes", "zeroes"]
    assert os.readlink(home.work / "w" / "notes") == "a"


def test_running_out_of_inodes_is_a_full_disk_too(home):
    make_project(home)
    script = f"{DENIED}; {EDIT}; i=0; while echo -n > $i.log; do i=$((i+1)); done"
    with small_disk(home, "64m", "nr_inodes=500"):
        home.run("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script)
        assert report(home, "r")["findings"]
        home.run("agent", "apply", "r", "--workspace", "w").ok()
        assert os.statvfs(home.nightlog).f_favail > 400
    assert (home.work / "w" / "notes").read_text() == "notes\nedited\n"


@pytest.mark.parametrize("has_reserve", [True, False])
def test_recovery_on_a_full_disk(home, disk, has_reserve):
    script = f"{EDIT}; echo started; sleep 600"
    agent = home.spawn("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script)
    read_until(agent.stdout, "started")
    agent.kill()
    agent.wait()
    home.stop_daemon(signal.SIGKILL)
    folder = disk.path / "runs" / "r"
    if not has_reserve:
        (folder / "reserve").unlink()
    disk.fill()
    disk.filler.rename(folder / "workspace" / "files" / "build.log")

    home.run("agent", "exec", "true").ok()
    assert report(home, "r")["status"] == "interrupted"
    assert disk.free() > 56 * MIB
    home.run("agent", "apply", "r", "--workspace", "w").ok()
    assert (home.work / "w" / "notes").read_text() == "notes\nedited\n"


@pytest.mark.parametrize("room_comes", [True, False])
def test_a_small_change_waits_for_room_and_is_never_dropped(agent, disk, room_comes):
    """A run with a secret, whose patch recovery has to write to a file."""
    script = "seq 50000 > new; echo started; sleep 600"
    flags = ["--workspace", "w", "--secret", "TOKEN"]
    name, cut = agent.start("exec", *flags, "sh", "-c", script, env={"TOKEN": "a-long-secret"})
    read_until(cut.stdout, "started")
    cut.kill()
    cut.wait()
    folder = disk.path / "runs" / name
    (folder / "reserve").unlink()
    disk.fill()

    _, following = agent.start("exec", "true")
    read_until(following.stderr, "waiting for room on the disk")
    if room_comes:
        disk.filler.unlink()
        agent.home.finish(following).ok()
        assert "+50000" in (folder / "withheld.patch").read_text()
        return
    following.terminate()
    agent.home.finish(following)
    disk.filler.unlink()
    agent.exec("true").done()
    assert "in the run's folder, under unsaved" in agent.read(name).seal["reason"]
    assert (folder / "unsaved" / "files" / "new").read_text().endswith("\n50000\n")


def test_a_task_waits_while_another_holds_the_room_for_its_copy(home, disk):
    (home.work / "large").mkdir()
    (home.work / "large" / "data").write_bytes(bytes(12 * MIB))
    service = Service(home, "--workspace-root", home.work).start()
    first = service.submit(plan=plan("head -c 30M /dev/zero > build.log; sleep 600"), workspace="w")
    service.stuck(first)
    second = service.submit(plan=plan("true"), workspace="large")
    wait_for(lambda: health(service) == "tasks are waiting for room on the disk", "the wait")
    service.cancel(first)
    assert service.finished(second)["state"] == "done"

    (home.work / "large" / "data").write_bytes(os.urandom(40 * MIB))
    status = service.finished(service.submit(plan=plan("true"), workspace="large"))
    assert (status["state"], status["recorded"]) == ("failed", False)
    assert "No space left on device" in status["reason"]
    assert_given_back(service, disk)
    service.stop()


def test_a_pruned_copy_gives_the_same_patch_after_a_crash(home, disk):
    """The copy is as a process leaves it that dies while it prunes."""
    (home.work / "w" / "same").write_text("same\n")
    (home.work / "w" / "gone").write_text("gone\n")
    script = f"{EDIT}; rm gone; echo started; sleep 600"
    agent = home.spawn("agent", "exec", "--run-id", "r", "--workspace", "w", "sh", "-c", script)
    read_until(agent.stdout, "started")
    agent.kill()
    agent.wait()
    copy = disk.path / "runs" / "r" / "workspace"
    (copy / "pruned").write_bytes(b"nightlog-pruned 1\ngone\0\0notes\0\0big\0it is over 64 MiB\0")
    (copy / "files" / "same").unlink()

    home.run("agent", "exec", "true").ok()
    applied = home.run("agent", "apply", "r", "--workspace", "w").ok()
    assert "big, which is not in the patch: it is over 64 MiB" in applied.stderr
    assert sorted(os.listdir(home.work / "w")) == [".gitignore", "notes", "same"]


def test_several_jobs_fill_it_at_once(home, disk):
    service = Service(home, "--jobs", 3, "--workspace-root", home.work).start()
    steps = tolerant(f"{DENIED}; {EDIT}", LOG_FILL)
    tasks = [service.submit(plan=steps, workspace="w") for _ in range(2)]
    while len(tasks) < 6:  # A task cannot be taken at a moment when the disk is full.
        reply = service.request("POST", "/submit", {"plan": steps, "workspace": "w"})
        tasks += [reply.json()["task_id"]] if reply.status != 507 else []
    for task in tasks:
        status = service.finished(task)
        assert status["state"] in ("done", "failed") and status["recorded"], status
        assert report(home, task)["status"] == status["state"]
        assert "patch" not in (status["reason"] or "")
    assert_given_back(service, disk)
    service.stop()


def test_tasks_wait_while_something_else_fills_it(service, disk):
    script = f"{EDIT}; until test -e go; do sleep 0.05; done"
    running = service.submit(plan=tolerant(script, EDIT), workspace="w")
    queued = service.submit(plan=plan(EDIT), workspace="w")
    folder = disk.path / "runs" / running
    notes = folder / "workspace" / "files" / "notes"
    wait_for(lambda: notes.exists() and "edited" in notes.read_text(), "the first step")

    def stays_full():
        disk.fill()
        return "waiting for room" in (service.status(running)["progress"] or "")

    os.truncate(folder / "reserve", 4 * MIB)  # As after earlier steps on a full disk.
    disk.fill()
    notes.with_name("go").touch()
    wait_for(stays_full, "the wait for room")
    reply = service.request("GET", "/health", headers={"Authorization": ""})
    assert (reply.status, reply.json()["reason"]) == (503, "the disk is full")
    assert running not in reply.body.decode()

    disk.filler.unlink()
    assert [service.finished(task)["state"] for task in (running, queued)] == ["done", "done"]
    assert "+edited\n+edited\n" in service.blob(running, "patch", "patch")
    assert_given_back(service, disk)


def test_it_starts_on_a_full_disk_and_goes_on_when_there_is_room(service, disk):
    cut = service.submit(plan=plan(f"{EDIT}; sleep 600"), workspace="w")
    queued = service.submit(plan=plan(EDIT), workspace="w")
    service.stuck(cut)
    service.kill().home.stop_daemon(signal.SIGKILL)
    (disk.path / "runs" / cut / "reserve").unlink()
    disk.fill()
    service.start()

    def stays_full():
        disk.fill()
        return "waiting for" in service.output

    wait_for(stays_full, "the wait")
    assert health(service) == "the disk is full"
    disk.filler.unlink()
    assert [service.finished(task)["state"] for task in (cut, queued)] == ["interrupted", "done"]
    assert changes(service, cut) == {"notes": "modified"}
    assert_given_back(service, disk)


def test_an_embedded_log_that_cannot_say_where_it_is_does_not_stay(home, disk):
    home.run("agent", "exec", "true").ok()
    home.stop_daemon()
    (disk.path / "log" / "url.spare").unlink()
    disk.fill()
    refused = home.run("agent", "exec", "--log-wait", 1, "true")
    assert refused.status != 0 and "its disk is full" in refused.stderr
    wait_for(lambda: not is_locked(disk.path / "log" / "lock"), "the daemon's exit", timeout=20)

    waiting = home.spawn("agent", "exec", "--run-id", "r", "--log-wait", 600, "true")
    assert "its disk is full" in read_until(waiting.stderr, "waiting for the log")
    disk.filler.unlink()
    home.finish(waiting).ok()
    assert report(home, "r")["status"] == "done"


def test_serve_shows_a_torn_log_on_a_full_disk_and_goes_on_when_there_is_room(service, disk):
    first = service.submit(plan=plan(EDIT), workspace="w")
    service.finished(first)
    service.stop().home.stop_daemon(signal.SIGKILL)
    with max(disk.path.glob("log/segments/*")).open("ab") as segment:
        segment.write(b"eleven torn")
    disk.fill()
    assert "+edited" in service.start().blob(first, "patch", "patch")

    disk.filler.unlink()
    assert service.finished(service.submit(plan=plan(EDIT), workspace="w"))["state"] == "done"
    assert [path.read_bytes() for path in disk.path.glob("log/aside/*")] == [b"eleven torn"]


def test_a_daemon_of_its_own_serves_on_a_full_disk(home, disk):
    home.run("agent", "exec", "--run-id", "r", "true").ok()
    home.stop_daemon()
    (disk.path / "log" / "url.spare").unlink()
    disk.fill()
    flags = ["--dir", disk.path / "log", "--listen", "127.0.0.1:0", "--idle-exit", 600]
    url = home.spawn("logd", "serve", *flags).stdout.readline().strip()
    assert not (disk.path / "log" / "url").exists()
    home.run("verify", "run", "r", "--log", url, "--policy", disk.path / "log" / "policy").ok()
