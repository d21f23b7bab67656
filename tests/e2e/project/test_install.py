"""`make install`, `make uninstall` and `make deb`, always into scratch folders."""

import gzip
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import installed, manuals, programs

UNITS = ["nightlog-agent.service", "nightlog-logd.service", "nightlog-witness.service"]


def output(*command, **options):
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, **options)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    installed.make("install", f"PREFIX={folder}").ok()
    return folder


def do_the_main_job(home, bin_folder):
    """In a mount namespace where the checkout and the build are empty folders."""
    (home.work / "plan.json").write_text('{"steps": [{"tool": "shell", "command": "echo 42 >a"}]}')
    script = """
        nightlog-agent run --plan plan.json --workspace . >&2
        nightlog-agent apply latest --workspace . >&2
        nightlog-verify run latest --require-done --json
    """
    hidden = {programs.REPOSITORY, programs.bin_dir().parent}
    covers = [f"mount -t tmpfs none '{p}' || test ! -e '{p}'" for p in sorted(hidden)]
    if home.run(Path("/usr/bin/unshare"), "--mount", "true").status != 0:
        pytest.skip("hiding the checkout takes a mount namespace, and so root")
    command = ["--mount", "sh", "-ec", "\n".join([*covers, script])]
    result = home.run(Path("/usr/bin/unshare"), *command, env={"PATH": f"{bin_folder}:/usr/bin"})
    assert json.loads(result.ok().stdout)["verdict"] == "verified"
    assert (home.work / "a").read_text() == "42\n"


def test_an_installed_copy_needs_no_checkout(home, prefix):
    do_the_main_job(home, prefix / "bin")


def test_the_installed_manuals_are_whole(prefix):
    documents = prefix / "share/doc/nightlog"
    assert set(manuals.pages()) <= files_under(documents)
    linked = [target for page in documents.rglob("*.md") for target, _ in manuals.links_of(page)]
    for unit in UNITS:
        (page,) = re.findall(r"see (\S+\.md)", (prefix / "lib/systemd/system" / unit).read_text())
        linked.append(Path(page))
    assert [target for target in linked if not target.exists()] == []


def test_uninstall_removes_what_was_staged_and_nothing_else(tmp_path):
    stage = tmp_path / "the stage"
    place = [f"DESTDIR={stage}", "PREFIX=/opt/night log"]
    (stage / "opt/night log/bin").mkdir(parents=True)
    (stage / "opt/night log/bin/other").touch()
    installed.make("install", *place, umask=0o077).ok()
    unit = stage / "opt/night log/lib/systemd/system/nightlog-logd.service"
    assert installed.settings(unit, "ExecStart")[0].startswith(
        '"/opt/night log/bin/nightlog-logd" '
    )
    assert all(path.stat().st_mode & 0o004 for path in stage.rglob("*"))
    installed.make("uninstall", *place, build=tmp_path / "never-built").ok()
    assert files_under(stage) == {"opt/night log/bin/other"}
    assert not list(stage.rglob("nightlog*"))


def test_a_relative_prefix_is_refused(tmp_path):
    result = installed.make("install", f"DESTDIR={tmp_path}/", "PREFIX=local")
    assert result.status != 0 and "PREFIX must be an absolute path" in result.stderr
    assert not files_under(tmp_path)


@pytest.mark.parametrize("program", manuals.PROGRAMS)
def test_a_man_page_has_every_command_flag_and_variable(home, prefix, program):
    page = prefix / f"share/man/man1/{program}.1"
    assert output("groff", "-man", "-Tutf8", "-ww", "-z", page) == ""
    text = output("groff", "-man", "-Tascii", "-rLL=500n", "-P-cbou", page)
    sections = dict(re.findall(r"^   (\w+)\n((?:(?:    .*)?\n)*)", text, re.MULTILINE))
    assert list(sections) == manuals.commands_of(home, program)
    for command, section in sections.items():
        words = home.run(program, command, "--help").stdout.split()
        assert section.split() == [word for word in words if word not in ("Usage:", "Options:")]
    assert Path(re.search(r"The full manual: (\S+)", text)[1]).is_file()


def test_systemd_accepts_the_units(prefix):
    units = [prefix / "lib/systemd/system" / name for name in UNITS]
    examples = sorted(prefix.glob("share/nightlog/nightlog-*nightly.*"))
    assert len(examples) == 4
    said = output("systemd-analyze", "verify", "--man=no", *units, *examples)
    assert "nightlog" not in said
    users = re.findall(r"^u (\S+)", (prefix / "lib/sysusers.d/nightlog.conf").read_text(), re.M)
    assert users == [installed.settings(unit, "User")[0] for unit in units]


@pytest.mark.parametrize(("unit", "exposure"), zip(UNITS, (65, 20, 20), strict=True))
def test_a_unit_is_hardened(prefix, unit, exposure):
    path = prefix / "lib/systemd/system" / unit
    output("systemd-analyze", "security", "--offline=yes", f"--threshold={exposure}", path)


def test_the_package_is_made_without_root_and_does_the_main_job(user_home, home):
    source = user_home.work / "source"
    ignored = shutil.ignore_patterns(".git", "build", "*.[ch]", "seeds", "e2e", ".*_cache", ".env")
    shutil.copytree(programs.REPOSITORY, source, ignore=ignored)
    shutil.copytree(programs.bin_dir(), source / "build/bin")
    shutil.copy(programs.bin_dir().parent / "nightlog.html", source / "build")
    user_home.own()
    made = user_home.run(Path("/usr/bin/make"), "-s", "--assume-old=built", "deb", cwd=source).ok()
    assert made.stderr == ""
    package = source / made.stdout.strip()

    depends = output("dpkg-deb", "--field", package, "Depends")
    names = {entry.split()[0] for entry in depends.split(",")}
    assert {"bubblewrap", "git", "libc6", "libexpat1", "libsodium23", "libseccomp2"} <= names
    assert any(name.startswith("libfuse3-") for name in names)
    assert any(name.startswith("libmicrohttpd") for name in names)
    listing = output("dpkg-deb", "--contents", package).splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}

    root = home.base / "unpacked"
    output("dpkg-deb", "--raw-extract", package, root)
    output("md5sum", "--check", "--quiet", "DEBIAN/md5sums", cwd=root)
    page = gzip.decompress((root / "usr/share/man/man1/nightlog-agent.1.gz").read_bytes())
    assert b"/usr/share/doc/nightlog/agent/README.md" in page.replace(rb"\:", b"")
    (root / "etc/apparmor.d/abi").mkdir(parents=True)
    (root / "etc/apparmor.d/abi/4.0").touch()
    dpkg = {"PATH": "/usr/bin:/bin", "DPKG_ROOT": root}
    output(root / "DEBIAN/postinst", "configure", env=dpkg)
    output(root / "DEBIAN/prerm", "upgrade", env=dpkg)
    (profile,) = root.glob("etc/apparmor.d/nightlog*")
    assert '"/usr/bin/nightlog-agent"' in profile.read_text()
    output(root / "DEBIAN/prerm", "remove", env=dpkg)
    assert not profile.exists()
    assert "nightlog-logd:" in (root / "etc/passwd").read_text()
    shutil.rmtree(source)
    do_the_main_job(home, root / "usr/bin")


@pytest.mark.long
def test_a_clone_installs_and_can_then_go(home):
    clone, prefix = home.base / "clone", home.base / "prefix"
    output("git", "clone", "--quiet", f"file://{programs.REPOSITORY}", clone)
    installed.make("install", f"PREFIX={prefix}", build="build", cwd=clone).ok()
    shutil.rmtree(clone)
    do_the_main_job(home, prefix / "bin")
