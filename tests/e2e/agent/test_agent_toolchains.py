"""Toolchains under --profile dev, with made-up installs in a scratch HOME."""

import shutil

import pytest
from support.matrix import open_bench
from support.model_runs import run_script
from support.model_server import answer

both_users = pytest.mark.parametrize("bench", ["root", "fallback"], indirect=True)
SYSTEM_PATH = "/usr/bin:/bin"
SECRET = "planted-secret"
URL = f"https://me:{SECRET}@mirror.invalid"


@pytest.fixture
def bench(request):
    with open_bench(getattr(request, "param", "root")) as opened:
        yield opened


def plant(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)


def says(words):
    return f"#!/bin/sh\necho {words}\n"


def node(prefix, version):
    return {f"{prefix}/bin/node": says(version), f"{prefix}/include/node/node.h": ""}


def nvm(version):
    return node(f".nvm/versions/node/{version}", version)


def python(prefix, version):
    return {f"{prefix}/bin/python3": says(version), f"{prefix}/lib/python3.9/os.py": ""}


def start(bench, steps, *flags, **env):
    bench.home.own()
    flags = ("--profile", "dev", "--workspace", bench.project, *flags)
    return bench.start(steps, *flags, env={"PATH": SYSTEM_PATH} | env)


def run(bench, steps, *flags, **env):
    return bench.finish(*start(bench, steps, *flags, **env))


def is_quiet(done):
    return (done.report["findings"], done.report["warnings"]) == ([], [])


INSTALLS = {
    **nvm("v9.1.0"),
    **nvm("v9.9.0"),
    **nvm("v9.10.0"),
    **nvm("v20.9.0"),
    **nvm("v22.0.0"),
    ".nvm/alias/default": "lts/*\n",
    ".nvm/alias/lts/*": "lts/iron\n",
    ".nvm/alias/lts/iron": "v20.9.0\n",
    **python(".pyenv/versions/3.1.4", "pyenv-3.1"),
    **python(".pyenv/versions/3.12.1", "pyenv-3.12"),
    ".pyenv/version": "3.12\n",
    ".pyenv/shims/python3": says("shim"),
    **python(".local/share/uv/python/cpython-3.7.2-linux", "uv-3.7"),  # Older than any system's.
    **python("miniforge3/envs/work", "conda-work"),
    ".cargo/bin/cargo": "#!/bin/sh\n~/.rustup/toolchains/stable/bin/cargo\n",
    ".rustup/toolchains/stable/bin/cargo": says("rustup-stable"),
    ".sdkman/candidates/java/21.0.2-tem/bin/java": says("sdkman-21"),
    ".sdkman/candidates/java/21.0.2-tem/release": "",
    ".sdkman/candidates/java/8.0.1-tem/bin/java": says("sdkman-8"),
    ".sdkman/candidates/java/8.0.1-tem/release": "",
    "tools [1]/go/bin/go": says("own-go"),
    "tools [1]/go/pkg/tool/compile": "",
}


def plant_installs(bench):
    plant(bench.home.path, INSTALLS)
    (bench.home.path / ".sdkman/candidates/java/current").symlink_to("21.0.2-tem")


@both_users
def test_each_managers_default_is_found_with_the_path_of_a_timer(bench):
    plant_installs(bench)
    done = run(bench, ["node; python3; cargo; java; go"], GOROOT=bench.home.path / "tools [1]/go")
    assert done.output(1) == "v20.9.0\npyenv-3.12\nrustup-stable\nsdkman-21\nown-go\n"
    assert is_quiet(done)


def test_path_outranks_the_default_and_shims_are_passed_over(bench):
    plant_installs(bench)
    home = bench.home.path
    path = f"{home}/.pyenv/shims:{home}/.nvm/versions/node/v9.1.0/bin:{SYSTEM_PATH}"
    assert run(bench, ["node; python3"], PATH=path).output(1) == "v9.1.0\npyenv-3.12\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {".nvmrc": "9\n", ".python-version": "# old\n3.1\n", ".sdkmanrc": "java=8.0.1-tem\n"},
            "v9.10.0 pyenv-3.1 sdkman-8",
        ),
        ({".node-version": "v22\r\n", ".python-version": "3.7"}, "v22.0.0 uv-3.7 sdkman-21"),
        ({"environment.yml": "name: work\n"}, "v20.9.0 conda-work sdkman-21"),
    ],
    ids=["versions", "uv", "conda"],
)
def test_the_projects_files_choose_among_the_installs(bench, files, expected):
    plant_installs(bench)
    plant(bench.project, files)
    assert run(bench, ["node; python3; java"]).output(1).split() == expected.split()


@pytest.mark.parametrize("chosen_in", ["alias", "project"])
def test_the_systems_node_can_be_chosen_over_nvms(bench, chosen_in):
    plant(bench.home.path, nvm("v22.0.0"))
    if chosen_in == "alias":
        plant(bench.home.path, {".nvm/alias/default": "system\n"})
    else:
        plant(bench.project, {".nvmrc": "system\n"})
    assert run(bench, ["command -v node"]).output(1).startswith("/usr/")


def test_man_finds_its_settings(bench):
    if not shutil.which("manpath"):
        pytest.skip("there is no manpath, which Debian's man-db package has")
    done = run(bench, ["manpath"])
    assert "/usr/share/man" in done.output(1) and is_quiet(done)


def test_root_is_told_of_an_install_that_its_steps_cannot_read(bench):
    plant(bench.home.path, nvm("v20.1.0"))
    private = bench.home.path / ".nvm/versions/node/v20.1.0/bin"
    private.chmod(0o700)
    assert f"(chmod -R o+rX): {private}\n" in run(bench, ["true"]).result.stderr


def test_an_upgrade_is_found_by_the_next_run(bench):
    plant(bench.home.path, nvm("v20.1.0"))
    plant(bench.project, {".nvmrc": "22\n"})
    before = run(bench, ["node"])
    assert before.output(1) == "v20.1.0\n"
    assert "the project asks for Node 22, which is not installed" in before.result.stderr
    plant(bench.home.path, nvm("v22.3.0"))
    after = run(bench, ["node"])
    assert (after.output(1), "not installed" in after.result.stderr) == ("v22.3.0\n", False)


def test_the_projects_virtualenv_gets_its_python_but_cannot_replace_the_shell(bench):
    plant_installs(bench)
    base = bench.home.path / ".local/share/uv/python/cpython-3.7-linux/bin"
    base.parent.symlink_to("cpython-3.7.2-linux")
    files = {".venv/pyvenv.cfg": f"home = {base}\n", ".venv/bin/bash": says("impostor")}
    plant(bench.project, files | {".python-version": "3.12"})
    (bench.project / ".venv/bin/python3").symlink_to(base / "python3")
    done = run(bench, ["command -v python3; python3"])
    assert done.output(1) == "/workspace/.venv/bin/python3\nuv-3.7\n"
    assert "--mount" not in done.result.stderr


def test_a_uv_in_the_virtualenv_does_not_replace_the_users(bench):
    plant(bench.home.path, {".local/bin/uv": says("users")})
    plant(bench.project, {".venv/pyvenv.cfg": "", ".venv/bin/uv": says("projects")})
    assert run(bench, ["uv; .venv/bin/uv"]).output(1) == "users\nprojects\n"


def test_a_virtualenv_outside_the_project_comes_without_its_settings(bench):
    home = bench.home.path
    plant(home, python("opt/python", "base"))
    plant(home / "env", {"pyvenv.cfg": "", "bin/tool": says("tool"), "pip.conf": SECRET})
    (home / "env/bin/python3").symlink_to(home / "opt/python/bin/python3")
    done = run(bench, ["python3; tool; ls $VIRTUAL_ENV"], VIRTUAL_ENV=home / "env")
    assert done.output(1).split() == ["base", "tool", "bin", "pyvenv.cfg"]


def test_the_project_can_neither_choose_a_mount_nor_run_on_the_host(bench):
    home, project = bench.home.path, bench.project
    private, ran = home / "private", bench.home.tmp / "ran"
    plant(home, nvm("v20.1.0") | node("private", SECRET) | python("private", SECRET))
    plant(private, {"cache/download/file": SECRET, "version": f"1.{SECRET}"})
    files = {
        ".nvmrc": "../../../private",
        ".python-version": str(private),
        "venv/pyvenv.cfg": f"home = {private}/bin\nexecutable = {private}/bin/python3\n",
        "rust-toolchain.toml": f'[toolchain]\npath = "{private}"\n',
        ".npmrc": f"cache={private}\n",
        "bin/go": f"#!/bin/sh\ntouch {ran}\n",
    }
    plant(project, files)
    (project / ".venv").symlink_to(private)
    (project / ".node-version").symlink_to(private / "version")
    (project / "bin/node").symlink_to(private / "bin/node")
    (home / "shortcut").symlink_to(project)
    done = run(
        bench,
        [f"node; ls {private}"],
        PATH=f"{project}/bin:{home}/shortcut/.venv/bin:bin:{SYSTEM_PATH}",
        VIRTUAL_ENV=project / ".venv",
        GOMODCACHE=home / "shortcut/.venv",
    )
    assert done.output(1) == "v20.1.0\n"
    assert "No such file" in done.output(1, "stderr")
    assert SECRET not in done.result.stderr and not ran.exists()


@pytest.mark.parametrize("prefix", [".", ".local"])
def test_home_is_no_installs_prefix(bench, prefix):
    folder = bench.home.path / prefix
    plant(folder, node(".", "wide") | {"lib/diary": SECRET})
    done = run(bench, [f"cat {folder}/lib/diary"], PATH=f"{folder}/bin:{SYSTEM_PATH}")
    assert "No such file" in done.output(1, "stderr")


CACHES = {
    ".cargo/registry/cache/crate": "~/.cargo/registry/cache/crate",
    "go/pkg/mod/cache/download/module": "$GOMODCACHE/cache/download/module",
    ".m2/repository/jar": "~/.m2/repository/jar",
    ".gradle/caches/modules-2/jar": "~/.gradle/caches/modules-2/jar",
    ".npm/_cacache/content-v2/package": "~/.npm/_cacache/content-v2/package",
    ".local/share/pnpm/store/v10/package": "$pnpm_config_store_dir/v10/package",
    ".cache/yarn/v6/package": "~/.cache/yarn/v6/package",
    ".cache/uv/CACHEDIR.TAG": "$UV_CACHE_DIR/CACHEDIR.TAG",
}


def plant_caches(bench):
    plant_installs(bench)
    plant(bench.home.path, dict.fromkeys(CACHES, "downloaded\n") | {".local/bin/uv": says("uv")})
    return {"GOROOT": bench.home.path / "tools [1]/go"}


@both_users
def test_caches_are_there_and_writes_to_them_stay_in_the_run(bench):
    env = plant_caches(bench)
    files = " ".join(CACHES.values())
    write = f"echo new | tee -a {files} ~/.cargo/.package-cache"
    done = run(bench, [write, f"cat {files}"], **env)
    assert done.output(2) == "downloaded\nnew\n" * len(CACHES)
    assert {(bench.home.path / name).read_text() for name in CACHES} == {"downloaded\n"}
    assert is_quiet(done) and done.changes() == {}


CREDENTIALS = {
    ".npmrc": f"registry={URL}/npm\n//mirror.invalid/:_authToken={SECRET}\n_auth={SECRET}\n",
    ".nvm/versions/node/v20.9.0/etc/npmrc": f"_authToken={SECRET}\n",
    ".npm/_cacache/index-v5/entry": URL,
    ".npm/_logs/debug.log": SECRET,
    ".yarnrc": f'registry "{URL}/yarn"\n_authToken {SECRET}\n',
    ".cache/yarn/v6/a/node_modules/a/.yarn-metadata.json": f'{{"resolved": "{URL}/a.tgz"}}',
    ".yarnrc.yml": f"npmAuthToken: {SECRET}\n",
    ".cargo/credentials.toml": f'[registry]\ntoken = "{SECRET}"\n',
    ".cargo/config.toml": f'[registries.own]\nindex = "sparse+{URL}/cargo/" # {SECRET}\n'
    f'token = "{SECRET}"\n[env]\nKEY = "{SECRET}"\n',
    ".cargo/git/db/private/FETCH_HEAD": f"abc\t\t{URL}/private\n",
    ".cargo/git/db/large/FETCH_HEAD": f"abc\t\t{URL}/large\n" + "\n" * 2**20,
    ".cargo/git/db/other/config": f"[http]\nextraheader = AUTHORIZATION: {SECRET}\n",
    ".cargo/git/checkouts/a/1/.git/modules/sub/config": f"url = {URL}/sub\n",
    ".cargo/git/checkouts/a/1/.git/logs/HEAD": f"clone: from {URL}/a\n",
    ".nvm/versions/node/v20.9.0/lib/node_modules/npm/npmrc": f"//h/:_authToken={SECRET}\n",
    ".nvm/versions/node/v20.9.0/lib/node_modules/own/.npmrc": f"_auth={SECRET}\n",
    ".gradle/wrapper/dists/own/1/gradle-8.0/gradle.properties": f"repoPassword={SECRET}\n",
    ".config/go/env": f"GOPROXY={URL}/go,direct\nGOAUTH={SECRET}\nGOSUMDB=me:{SECRET}@h.invalid\n"
    f"GOPRIVATE=https://me:a,b/{SECRET}@h.invalid https://me:{SECRET}/a,b@h.invalid\n"
    f"GONOPROXY=https://me:{SECRET}/@h.invalid https://{SECRET}/x@h.invalid\n",
    "go/pkg/mod/cache/vcs/abc/config": f"[remote]\nurl = {URL}/private\n",
    ".m2/settings.xml": f"<settings><!-- {SECRET} --><servers><server><password>{SECRET}"
    f"</password></server></servers><mirrors><mirror><id>own</id><url>{URL}/maven</url></mirror>"
    "</mirrors></settings>",
    ".m2/settings-security.xml": SECRET,
    ".m2/repository/org/a/1/a.pom.lastUpdated": f"https\\://me\\:{SECRET}@mirror.invalid/.error=\n",
    ".gradle/gradle.properties": f"password={SECRET}\n",
    ".gradle/daemon/8.0/daemon.log": SECRET,
    ".gradle/caches/8.0/scripts/compiled": SECRET,
    ".config/pip/pip.conf": f"[global]\nindex-url = {URL}/pip\nproxy = {URL}\nextra-index-url =\n"
    f"    https://mirror.invalid/query?token={SECRET}\n    https://me:a/{SECRET}@mirror.invalid\n",
    ".pyenv/versions/3.12.1/pip.conf": f"[global]\nindex-url = {URL}\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "{URL}/uv"\n',
    ".local/share/uv/credentials/credentials.toml": SECRET,
    "miniforge3/.condarc": URL,
}
OVERNIGHT = [".cargo/credentials", ".nvm/versions/node/v20.9.0/npmrc", ".m2/new", ".gradle/new"]


@both_users
def test_no_credential_beside_a_toolchain_is_seen_even_if_it_comes_overnight(bench):
    env = plant_caches(bench) | {"PIP_INDEX_URL": f"{URL}/variable", "NPM_TOKEN": SECRET}
    home = bench.home.path
    plant(home, CREDENTIALS | {".m2/repository/control": SECRET})
    pattern = f"'{SECRET[:-1]}[{SECRET[-1]}]'"
    search = f"grep -Rsl {pattern} ~ {home} /toolchains; env | grep {pattern}"
    wait = "until [ -e $TOOLS/planted ]; do sleep 0.05; done"
    mirrors = "(grep -Rsh mirror.invalid ~; env) | grep -o 'https://mirror.invalid/[a-z]*'"
    name, process = start(bench, [wait, search, mirrors], **env)
    bench.await_processes(process, "sleep")
    plant(home, dict.fromkeys(OVERNIGHT, SECRET))
    (bench.tools / "planted").touch()
    done = bench.finish(name, process)
    assert done.output(2) == "/home/agent/.m2/repository/control\n"
    kept = {url.rsplit("/", 1)[1] for url in done.output(3).split()}
    assert kept == {"npm", "yarn", "cargo", "go", "maven", "pip", "query", "uv", "variable"}


def test_tools_are_offline_unless_a_host_is_allowed(bench):
    env = plant_caches(bench)
    step = "echo $CARGO_NET_OFFLINE $NPM_CONFIG_OFFLINE $UV_OFFLINE $PIP_NO_INDEX ${GOPROXY%%:*}"
    steps = [step, "grep -c '<offline>true' ~/.m2/settings.xml"]
    offline = run(bench, steps, **env)
    assert (offline.output(1), offline.output(2)) == ("true true 1 1 file\n", "1\n")
    online = run(bench, steps, "--allow-host", "mirror.invalid", **env)
    assert (online.output(1), online.output(2)) == ("\n", "0\n")


def test_the_strict_profile_shows_no_toolchain(bench):
    plant_installs(bench)
    bench.home.own()
    done = bench.plan([f"ls -A ~ {bench.home.path}"], env={"PATH": SYSTEM_PATH})
    assert done.output(1) == "/home/agent:\n"


def test_the_model_is_told_what_it_has_and_that_it_is_offline(log):
    plant(log.home.path, {".local/bin/uv": says("uv")})
    done = run_script(log, [answer("Done.")], "--profile", "dev").done()
    system = done.model.requests[0]["messages"][0]["content"]
    assert ", uv" in system and "set to work offline" in system
