"""A large workspace: the room that its starting state takes, and its removal in the background."""

import fcntl
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.agent_runs import read_until
from support.programs import is_running, wait_for
from support.projects import Record, contents, execute, git, write
from support.service import command_line
from support.small_disk import MIB, small_disk

NOISE = {f"assets/{i:02}": random.Random(i).randbytes(MIB + i) for i in range(24)}
TEXT = {f"text/{i:02}": (b"a line of file %d\n" % i * 20_000)[: 300_000 + i] for i in range(64)} | {
    "empty": "",
    "notes": "one\n",
}
# Same size and time, other content.
SLY_EDIT = "sly() { touch -r $1 /tmp/t; printf X | dd of=$1 conv=notrunc; touch -r /tmp/t $1; }; "
SPOIL_OBJECTS = "find .git/objects -type f -exec chmod u+w {} + -exec truncate -s 9 {} +"


def commit(folder, *init_flags, packed=True):
    git(folder, "init", "-q", *init_flags)
    threshold = ["-c", "core.bigFileThreshold=1"] * packed
    git(folder, "-c", "core.compression=0", *threshold, "add", ".")
    git(folder, "commit", "-qm", "First")
    return folder


def used(path):
    return int(subprocess.check_output(["du", "-s", "--block-size=1", path]).split()[0])


def start(home, project, script):
    """Returns once the script has run. The step then waits for its input to end."""
    flags = ["--run-id", "night", "--profile", "dev", "--heuristics", "off", "--workspace", project]
    command = ["bash", "-ec", f"{SLY_EDIT}{script}; echo ready; cat"]
    process = home.spawn("agent", "exec", *flags, "--", *command, stdin=subprocess.PIPE)
    read_until(process.stdout, "ready")
    return process


def assert_patch_does(home, script, original):
    """`original` is the project as it was when the run began."""
    expected = shutil.copytree(original, home.work / "expected", symlinks=True)
    script = SLY_EDIT.replace("/tmp/t", f"{home.tmp}/t") + script
    home.run(Path("/bin/bash"), "-ec", script, cwd=expected).ok()
    patch = home.run("agent", "apply", "night", "--print").ok().stdout
    git(original, "apply", stdin=patch.encode(errors="surrogateescape"))
    assert contents(original) == contents(expected)


def files_of(project):
    """Without its history."""
    ignore = shutil.ignore_patterns(".git")
    return shutil.copytree(project, project.with_name("original"), symlinks=True, ignore=ignore)


def inodes(folder):
    return {path: (path.stat().st_nlink, path.stat().st_ctime_ns) for path in folder.rglob("*")}


def test_committed_files_are_not_kept_twice_and_the_users_are_not_linked_to(home):
    project = commit(write(home.work / "project", NOISE | {"notes": "one\n"}))
    edited = project / "assets/21"  # Git takes it for unchanged, but it is not its blob.
    times = edited.stat()
    edited.write_bytes(NOISE["assets/21"][::-1])
    os.utime(edited, ns=(times.st_atime_ns, times.st_mtime_ns))
    original, before = files_of(project), inodes(project)

    script = "sly assets/21; sly assets/22; sly assets/23; touch assets/20; echo two >>notes"
    process = start(home, project, f"{SPOIL_OBJECTS}; {script}")
    assert inodes(project) == before
    assert used(home.nightlog / "runs/night/start.data") < 18 * MIB
    write(project, {"assets/21": "the user's", "assets/22": NOISE["assets/22"][::-1]})
    home.finish(process, "").ok()
    assert set(Record(home).changes()) == {"assets/21", "assets/22", "assets/23", "notes"}
    assert_patch_does(home, script, original)
    git(project, "fsck")


@pytest.mark.parametrize("kind", ["packed", "loose, with SHA-256"])
def test_a_killed_runs_patch_needs_neither_the_project_nor_the_copys_history(home, kind):
    flags = [] if kind == "packed" else ["--object-format=sha256"]
    project = commit(write(home.work / "project", NOISE), *flags, packed=not flags)
    original = files_of(project)
    script = "sly assets/00; sly assets/23"
    process = start(home, project, f"rm -r .git; {script}")
    assert (home.nightlog / "runs/night/start.objects").exists()
    process.kill()
    process.wait()
    shutil.rmtree(project)
    home.run("agent", "exec", "true").ok()
    assert_patch_does(home, script, original)
    assert os.listdir(home.nightlog / "runs/night") == ["provenance.log"]


def test_a_change_is_named_even_if_its_earlier_content_is_lost(home):
    project = commit(write(home.work / "project", NOISE | {"notes": "one\n"}))
    process = start(home, project, f"{SPOIL_OBJECTS}; sly assets/23; touch assets/*; sly notes")
    shutil.rmtree(project)
    home.finish(process, "").ok()
    assert Record(home).changes() == {"assets/23": "omitted", "notes": "modified"}


def test_the_disk_limit_covers_what_the_links_to_gits_objects_hold(home):
    project = commit(write(home.work / "project", NOISE), packed=False)
    flags = ["--profile", "dev", "--disk", "8m"]
    repack = "for file in .git/objects/??/*; do cp $file new; mv -f new $file; done"
    execute(home, project, f"{repack}; head -c 5M /dev/zero >new", *flags, run="honest").ok()
    assert Record(home, "honest").report["findings"] == []
    grow = "chmod u+w $file; head -c 4M /dev/zero >>$file; rm $file"
    execute(home, project, f"for file in .git/objects/??/*; do {grow}; done", *flags)
    assert [finding["target"] for finding in Record(home).report["findings"]] == ["disk"]


def test_what_a_step_added_to_a_deleted_object_still_counts_in_the_check(home):
    """Deleting the pack frees 24 MiB, so either write fits, but not both."""
    project = commit(write(home.work / "project", NOISE), packed=True)
    fill = "head -c 28M /dev/zero"
    grow = f"f=$(ls .git/objects/pack/*.pack); chmod u+w $f; exec 3>>$f; rm $f; {fill} >&3"
    flags = ["--profile", "dev", "--disk", "8m", "--check"]
    execute(home, project, grow, *flags, "touch new", run="fits").ok()
    assert Record(home, "fits").report["findings"] == []
    execute(home, project, grow, *flags, f"{fill} >new")
    assert [finding["target"] for finding in Record(home).report["findings"]] == ["disk"]


def test_a_folder_is_kept_compressed_and_huge_files_by_their_hash(home):
    project = write(home.work / "project", TEXT | {"assets/0": NOISE["assets/00"]})
    (project / "link").symlink_to("notes")
    original = files_of(project)
    for name in "touched", "edited":
        with (project / name).open("w") as file:
            file.truncate(65 * MIB)
    script = "sly text/00; sly text/63; sly assets/0; touch text/*; ln -sf empty link; rm notes"
    process = start(home, project, f"touch touched; sly edited; {script}")
    assert (home.nightlog / "runs/night/start.data").stat().st_size < 21 * MIB
    assert used(home.nightlog / "runs/night/start.data") < 2 * MIB
    shutil.rmtree(project)
    home.finish(process, "").ok()
    changes = Record(home).changes()
    assert changes["edited"] == "omitted" and "touched" not in changes and len(changes) == 6
    assert_patch_does(home, script, original)


def test_compressed_content_outlasts_the_pruning_of_a_full_disk(home):
    project = write(home.work / "project", TEXT)
    script = "sly text/01; sly text/40; sly notes"
    with small_disk(home, "64m"):
        result = execute(home, project, f"{SLY_EDIT}{script}; exec cat /dev/zero >.git")
        assert "No space" in result.stderr or "disk" in result.stderr
        assert_patch_does(home, script, project)


@pytest.mark.skipif(not shutil.which("mkfs.xfs"), reason="xfsprogs is not installed")
def test_with_reflinks_a_run_takes_next_to_no_room(home):
    with (image := home.work / "image").open("w") as file:
        file.truncate(400 * MIB)
    subprocess.run(["mkfs.xfs", "-q", image], check=True)
    with small_disk(home, "1m") as disk:
        if subprocess.run(["mount", "-o", "loop", image, disk.path], check=False).returncode != 0:
            pytest.skip("this kernel cannot mount XFS from a file")
        project = write(disk.path / "project", NOISE | TEXT | {"assets/0a": "small"})
        home.nightlog /= "home"
        original = shutil.copytree(project, home.work / "original")
        home.run("agent", "exec", "true").ok()
        free = disk.free()
        script = "sly assets/01; sly assets/0a; sly text/63; sly notes; touch assets/* text/*"
        process = start(home, project, script)
        assert free - disk.free() - used(home.nightlog / "runs/night/reserve") < 16 * MIB
        with (project / "assets/01").open("r+") as file:
            file.write("the user's")
        home.finish(process, "").ok()
        assert len(Record(home).changes()) == 4
        assert_patch_does(home, script, original)


def owners(trash):
    return {name.partition("@")[0] for name in os.listdir(trash)}


def removers(home):
    pids = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    return [pid for pid in pids if {"empty-trash", str(home.nightlog)} <= set(command_line(pid))]


def test_nobody_waits_for_a_large_copy_to_be_removed_and_none_stays(user_home):
    home = user_home
    if shutil.disk_usage(home.base).free < 2 << 30:
        pytest.skip("on a disk with little room, a copy is removed at once")
    project = write(home.work / "project", {f"{i % 9}/{i}": "" for i in range(2100)})
    outside = write(home.work / "outside", {"file": "mine"})
    home.run("agent", "exec", "true").ok()
    trash = write(home.nightlog / "trash", {"not-ours": ""})
    home.own()

    lock = os.open(trash, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)  # Holds the remover up. The run's pipes must close anyway.
    for run in "night", "nightly":
        execute(home, project, f"ln -s {outside} 1/out; chmod 0 1", run=run).ok()
        assert os.listdir(home.nightlog / "runs" / run) == ["provenance.log"]
    assert owners(trash) == {"night", "nightly", "not-ours"}
    waiting = removers(home)
    assert waiting and all(os.getsid(pid) != os.getsid(0) for pid in waiting)
    for pid in waiting:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, waiting)), "the removers' end")

    home.run("logd", "erase", "--run", "night", "--reason", "asked").ok()
    assert owners(trash) == {"nightly", "not-ours"}
    os.close(lock)  # Only now, as a remover that was just starting may have been missed above.
    home.run("agent", "exec", "true").ok()
    wait_for(lambda: os.listdir(trash) == ["not-ours"], "the next start to empty the trash")
    execute(home, project, "true", run="last").ok()
    wait_for(lambda: os.listdir(trash) == ["not-ours"], "a run to empty the trash")
    assert contents(outside) == {"file": (0, b"mine")}
