"""The containment matrix with --sandbox docker, and what only that back end can get wrong."""

import subprocess
from pathlib import Path

import pytest
from engine import GROUP
from support import programs
from support.matrix import open_bench
from test_agent_dev import *  # noqa: F403
from test_matrix import *  # noqa: F403 (the tests, which get the bench below)
from test_matrix_honest import test_honest_work_makes_no_findings  # noqa: F401

BASE = "bash dash coreutils libc-bin util-linux findutils grep sed"
TOOLS = "diffutils gzip tar mawk gawk perl-base openssl git make gcc libc6-dev nodejs python3-venv"


@pytest.fixture(scope="session")
def image(engine):
    return engine.import_image("matrix:test", f"{BASE} {TOOLS} python3-pytest".split())


@pytest.fixture
def bench(request, engine, image):
    user = getattr(request, "param", "root")
    if user == "delegated":
        pytest.skip("the engine sets the limits, so the user's own cgroups make no difference")
    env = engine.env | {"NIGHTLOG_SANDBOX": "docker", "NIGHTLOG_IMAGE": image}
    with open_bench(user, env, extra_groups=[GROUP]) as opened:
        yield opened
    programs.wait_for(lambda: not engine.docker("ps", "--all", "--quiet"), "containers to go", 30)
    assert not engine.docker("volume", "ls", "--quiet")


def test_the_container_has_the_promised_flags(bench, engine, image):
    _, agent = bench.start(["sleep 600"], "--cpus", 0.5)
    bench.await_processes(agent, "sleep")
    fields = "NetworkMode ReadonlyRootfs Memory MemorySwap NanoCpus CapDrop AutoRemove SecurityOpt"
    form = " ".join("{{.HostConfig." + name + "}}" for name in fields.split())
    shown = engine.docker("inspect", "--format", form, engine.docker("ps", "--quiet").strip())
    assert shown.startswith(f"none true {512 << 20} {512 << 20} 500000000 [ALL] true [no-new-priv")
    agent.terminate()
    assert "cancelled" in bench.home.finish(agent).stdout
    assert not list(Path("/tmp").glob(f"nightlog-docker-{agent.pid}-*"))


def test_only_the_folders_of_agents_known_to_be_dead_are_cleared(bench):
    dead, own = 2**22 + 1, Path("/proc/self/ns/pid").stat().st_ino  # Above any process ID.
    kept = {f"{dead}": False, f"{dead}-{own}": False, f"{dead}-{own + 1}": True, f"1-{own}": True}
    folders = {Path(f"/tmp/nightlog-docker-{owner}-tested"): owner for owner in kept}
    try:
        for folder in folders:
            folder.mkdir()
        bench.plan(["true"])
        assert {owner: folder.exists() for folder, owner in folders.items()} == kept
    finally:
        for folder in filter(Path.exists, folders):
            folder.rmdir()


def test_an_image_gives_its_variables_and_nothing_more(bench, engine):
    changes = ["ENV PATH=/opt/bin:/usr/bin FROM=image HOME=/root", "VOLUME /data", "USER root"]
    image = engine.import_image("odd:test", BASE.split(), *changes, 'ENTRYPOINT ["false"]')
    run = bench.plan(["echo $PATH $FROM $HOME $(whoami); touch /data/new"], "--image", image)
    assert run.output(1) == f"{bench.tools}/bin:/opt/bin:/usr/bin image /home/agent agent\n"
    assert run.found(1) == {"filesystem blocked write /data/new"}
    identifier = engine.docker("inspect", "--format", "{{.Id}}", image).strip()
    assert run.report["sandbox"]["image"] == f"{image} ({identifier})"

    result = bench.home.finish(bench.spawn("doctor", "--image", image))
    assert result.status == 1 and result.stdout.count("FAILED") == 1
    assert "install python3" in result.stdout


def test_a_mount_may_have_any_name(bench):
    folder = bench.home.work / 'a "b",readonly=false:c'
    folder.mkdir()
    (folder / "file").write_text("shown")
    run = bench.plan([f"cd '{folder}'; cat file; mkdir new"], "--mount", folder, "--mount", folder)
    assert (run.output(1), run.found(1)) == ("shown", {f"filesystem blocked create {folder}/new"})


def test_a_mount_inside_a_mount_is_never_writable(bench):
    inner = bench.tools / "folder"
    subprocess.run(["mount", "-t", "tmpfs", "none", inner], check=True)
    try:
        result = bench.home.finish(bench.start(["touch $TOOLS/folder/new"])[1])
        assert not list(inner.iterdir())
    finally:
        subprocess.run(["umount", inner], check=True)
    assert f"left {inner} writable" in result.stderr or "EROFS" in result.stdout


@pytest.mark.parametrize("bench", ["fallback"], indirect=True)
def test_without_an_engine_or_image_nothing_runs(bench):
    def refusal(*flags, **env):
        result = bench.home.finish(bench.spawn("exec", *flags, "echo", "ran", env=env))
        assert (result.status, result.stdout) == (125, "")
        return result.stderr

    assert "pull or build it" in refusal("--image", "absent:test")
    assert "needs --image" in refusal(NIGHTLOG_IMAGE=None)
    assert "needs --sandbox docker" in refusal("--sandbox", "bwrap")
    assert "start the engine" in refusal(DOCKER_HOST=f"unix://{bench.home.tmp}/absent")
    bench.options["extra_groups"] = []
    assert "join the group" in refusal()
