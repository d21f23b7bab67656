"""Git in a step behaves as it does for the user. tests/docker/ runs these too."""

import os
import shlex
import shutil
import subprocess

import pytest
from support.projects import Record, contents, execute, git, repository, write

SECRET = "pw5d1c9e77"
UNDO = "git checkout -q -- .; git stash -qu; git reset -q --hard; git clean -qfd"
PLAN = '{"task": "t", "steps": [{"tool": "shell", "command": ":"}]}'
NO_SYSTEM = {"GIT_CONFIG_NOSYSTEM": "1"}
IDENTITY = "[user]\nname = Ada\nemail = ada@example.invalid\n"
profiles = pytest.mark.parametrize("profile", ["strict", "dev"])


def as_user(home, folder, script):
    """Runs a script outside the sandbox, with the settings of the scratch HOME."""
    env = home.environment(NO_SYSTEM)
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def step(home, project, script, *flags, env=None, **options):
    return execute(home, project, script, *flags, env=NO_SYSTEM | (env or {}), **options).ok()


def commit_as_user(home, files, setup=":"):
    project = write(home.work / "project", files)
    as_user(home, project, f"git init -q; {setup}; git add .; git commit -qm First")
    return project


def apply_and_compare(home, project, changes):
    """Nothing but the files in `changes` that are not omitted may differ after `apply`."""
    before, record = contents(project), Record(home)
    assert (record.changes(), record.report["findings"]) == (changes, [])
    home.run("agent", "apply", "night", "--workspace", project)
    after = contents(project)
    differing = {path for path in before | after if before.get(path) != after.get(path)}
    assert differing == {path for path in changes if changes[path] != "omitted"}


@profiles
def test_the_users_ignored_files_survive_and_commits_work(home, profile):
    write(home.path, {".config/git/ignore": "\ufeff.idea/\n*.log"})
    project = repository(home.work / "project", {"app": "x\n", ".gitignore": "!kept.log\n"})
    nested = repository(project / "nested", {"file": "x\n"})
    write(project, {".idea/state": "mine", "old.log": "mine"})
    write(nested, {".git/info/exclude": "notes\n", "notes": "mine"})
    git(project, "config", "commit.gpgSign", "true")
    script = """
    git clean -qfd; ls .idea/state old.log; git clean -qfdx; git -C nested clean -qfdx
    touch new.log kept.log; git add kept.log; git commit -qm Second; git log -1 --format='%an %ae'
    """
    result = step(home, project, script, "--profile", profile)
    assert result.stdout.splitlines()[-1] == "Nightlog agent agent@nightlog.invalid"
    apply_and_compare(home, project, {"kept.log": "added"})


def test_settings_are_those_of_the_user_in_this_project(home):
    project = repository(home.work / "project", {"app": "x\n"})
    git(project, "remote", "add", "origin", "https://git.invalid/team/app")
    conditions = {
        f"gitdir:{home.work}/": "user.email",
        "gitdir/i:PROJECT/.git": "author.name",
        "onbranch:ma*": "committer.name",
        "hasconfig:remote.*.url:https://git.invalid/team/**": "init.defaultBranch",
        "gitdir:~/": "core.eol",
        "gitdir:work/.git": "core.whitespace",
        "onbranch:main/": "diff.renames",
        "hasconfig:remote.*.url:https://git.invalid/*": "status.renames",
    }
    config = '[user]\nname = "A \\"da\\" \\\\ #"\n[core]\nautocrlf = input\nignoreCase\n'
    config += f"excludesFile = ~/rules\n[include]\npath = more\n[credential]\nhelper = {SECRET}\n"
    config += f'[http]\nproxy = {SECRET}\n[url "{SECRET}"]\ninsteadOf = x\n[commit]\ngpgSign\n'
    config += f'[filter "crypt"]\nclean = openssl enc -pass pass:{SECRET}\n'
    config += f'[filter "of-another-project"]\nsmudge = sed s/@DB@/{SECRET}/\n'
    for number, (condition, key) in enumerate(conditions.items()):
        config += f'[includeIf "{condition}"]\npath = ~/if{number}\n'
        write(home.path, {f"if{number}": "[{}]\n{} = lf\n".format(*key.split("."))})
    files = {"xdg/git/config": config, "xdg/git/more": f"[user]\nsigningKey = {SECRET}\n"}
    files["xdg/git/more"] += "[core]\nsafecrlf = warn\n"
    files |= {"xdg/git/attributes": "app mine\n", "rules": "*.TMP\n"}
    write(home.path, files | {"system": "[core]\nautocrlf = true\nsparseCheckoutCone = false\n"})
    env = {"XDG_CONFIG_HOME": home.path / "xdg", "GIT_CONFIG_SYSTEM": home.path / "system"}
    env |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_NOSYSTEM": "0"}
    env |= {"GIT_CONFIG_KEY_0": "core.fileMode", "GIT_CONFIG_VALUE_0": "false"}
    env |= {"GIT_CONFIG_KEY_1": "http.extraHeader", "GIT_CONFIG_VALUE_1": SECRET}
    keys = ["user.name", "core.autocrlf", "core.safecrlf", "core.sparseCheckoutCone"]
    ask = f"""
    for key in {" ".join([*keys, "core.fileMode", *conditions.values()])}; do
        git config $key || echo unset
    done
    git check-attr mine app; git check-ignore a.tmp
    """
    outside = subprocess.check_output(["sh", "-ec", ask], cwd=project, env=home.environment(env))
    assert outside.count(b"lf\n") == outside.count(b"unset\n") == 4

    search = f"touch a.tmp; (git config -l; env) | grep -i -e {SECRET[:-1]}. -e gpgsign || :"
    assert step(home, project, ask + search, env=env).stdout == outside.decode()
    assert Record(home).changes() == {}


LOCAL_WAYS = [
    "local",
    "local relative",
    "local include",
    "local include if",
    "local include relative",
]


@pytest.mark.parametrize("way", [*LOCAL_WAYS, "dotfiles", "dotfiles include", "link"])
def test_the_project_cannot_choose_a_file_of_the_host(home, way):
    private = write(home.path, {"private": f"[user]\nname = {SECRET}\n"}) / "private"
    project = repository(home.work / "project", {"app": "x\n"})
    if "relative" in way:
        private = os.path.relpath(private, project / ".git" if "include" in way else project)
    section = 'includeIf "onbranch:main"' if way.endswith(" if") else "include"
    setting = f"[{section}]\npath = {private}\n"
    if "include" not in way:
        setting = f"[core]\nexcludesFile = {private}\nattributesFile = {private}\n"
    if way.startswith("local"):
        with (project / ".git/config").open("a") as config:
            config.write(setting)
    elif way == "link":
        (project / "ignore").symlink_to(private)
        write(home.path, {".gitconfig": f"[core]\nexcludesFile = {project}/ignore\n"})
    else:
        (home.path / ".gitconfig").symlink_to(write(project, {"gitconfig": setting}) / "gitconfig")
    write(project, {"perhaps-ignored": "mine"})
    result = step(home, project, "git config -l; grep -rs . /etc/git || :; rm app perhaps-ignored")
    assert SECRET not in result.stdout
    assert "the patch will delete no untracked file" in result.stderr
    apply_and_compare(home, project, {"app": "deleted", "perhaps-ignored": "omitted"})


def test_settings_in_the_project_cannot_show_what_is_left_out(home):
    settings = "[core]\nexcludesFile = ~/rules\nattributesFile = ~/.env\n"
    project = repository(home.work / "dotfiles", {".gitconfig": settings, "rules": "*.log\n"})
    write(project, {".env": SECRET})
    script = "grep -rs . /etc/git || :; touch a.log; git status --short"
    assert step(home, project, script, env={"HOME": project}).stdout == ""
    assert Record(home).changes() == {}


def test_settings_that_git_cannot_parse_are_named(home):
    write(home.path, {".gitconfig": "[user\n"})
    project = repository(home.work / "project", {"app": "x\n"})
    result = step(home, project, "git commit -q --allow-empty -m Second")
    assert f"bad config line 1 in file {home.path}/.gitconfig" in result.stderr


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
@profiles
def test_lfs_files_look_clean_and_never_become_pointers(home, profile):
    write(home.path, {".gitconfig": IDENTITY})
    files = {"a.bin": os.urandom(200_000), "b.bin": "first", "c.bin": "c"}
    project = commit_as_user(home, files, "git lfs install; git lfs track '*.bin'")
    as_user(home, project, "rm -r .git/lfs/objects; echo second >b.bin; git commit -qam Second")
    as_user(home, project, "git remote add origin https://git.invalid/r")
    script = f"""
    touch a.bin; git status --short; {UNDO}; rm a.bin; git checkout -q a.bin; wc -c <a.bin
    echo new >c.bin; git commit -qam Third; git checkout -q HEAD~2 -- b.bin
    """
    assert step(home, project, script, "--profile", profile).stdout == "200000\n"
    apply_and_compare(home, project, {"b.bin": "omitted", "c.bin": "modified"})


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_a_renamed_lfs_file_keeps_content_that_is_stored_elsewhere(home):
    write(home.path, {".gitconfig": f"{IDENTITY}[lfs]\nstorage = {home.path}/lfs\n"})
    content = os.urandom(200_000)
    setup = "git lfs install; git lfs track '*.bin'; touch -t 202001010000 *.bin"
    project = commit_as_user(home, {"a: é.bin": content}, setup)
    step(home, project, "git mv a*.bin b.bin; git stash -q; git stash pop -q")
    apply_and_compare(home, project, {"a: é.bin": "deleted", "b.bin": "added"})
    assert (project / "b.bin").read_bytes() == content


ROT13 = "tr a-z n-za-m"


@pytest.mark.parametrize("kind", ["runs", "no program", "no key", "included"])
def test_filtered_files_come_to_no_harm(home, kind):
    program = write(home.path, {"bin/rot": ROT13}) / "bin/rot"
    command = {
        "runs": f"case %f in *.x) {ROT13};; esac",
        "no key": f"sh {program} || cat",
    }.get(kind, f"sh {program}")
    write(home.path, {".gitconfig": IDENTITY})
    where = {"included": "--file ~/filters", "no program": "--local"}.get(kind, "--global")
    setup = f"git config {where} filter.rot.required true"
    for action in ("clean", "smudge"):
        setup += f"; git config {where} filter.rot.{action} {shlex.quote(command)}"
    if kind == "included":
        setup += "; git config include.path ~/filters"
    names = ["it's é", "stashed", "old"]
    files = {f"{name}.x": f"{name}\n" for name in names} | {".gitattributes": "*.x filter=rot\n"}
    project = commit_as_user(home, files, setup)
    as_user(home, project, "echo newer >old.x; git commit -qam Second")
    script = """
    touch it*; git status --short; rm it*; git reset -q --hard; cat it*
    echo more >>stashed.x; git stash -q; cat stashed.x; git stash pop -q
    git checkout -q HEAD~ -- old.x
    """
    assert step(home, project, script).stdout == "it's é\nstashed\n"
    old = "modified" if kind == "runs" else "omitted"
    apply_and_compare(home, project, {"stashed.x": "modified", "old.x": old})
    assert (project / "old.x").read_text() == ("old\n" if kind == "runs" else "newer\n")
    assert (project / "stashed.x").read_text() == "stashed\nmore\n"


@pytest.mark.parametrize("command, change", [(ROT13, "added"), (f"{ROT13} # key", "omitted")])
def test_a_filter_holds_for_files_that_only_an_old_commit_has(home, command, change):
    filters = f'[filter "rot"]\nclean = "{command}"\nsmudge = "{command}"\n'
    write(home.path, {".gitconfig": IDENTITY + filters})
    project = commit_as_user(home, {"old.x": "old\n", ".gitattributes": "*.x filter=rot\n"})
    as_user(home, project, "git rm -q old.x; git commit -qm Second")
    step(home, project, "git checkout -q HEAD~ -- old.x")
    apply_and_compare(home, project, {"old.x": change})
    assert change == "omitted" or (project / "old.x").read_text() == "old\n"


def test_uncommitted_work_in_a_filtered_file_is_seen_or_kept(home):
    filters = f'[filter "runs"]\nclean = {ROT13}\nsmudge = {ROT13}\n'
    filters += f'[filter "left"]\nclean = "{ROT13} # key"\nsmudge = "{ROT13} # key"\n'
    write(home.path, {".gitconfig": IDENTITY + filters})
    files = {
        "a": "one\n",
        "b": "one\n",
        "b twin": "one\n",
        "gone": "x",
        ".gitattributes": "a filter=runs\n[bg]* filter=left\n",
    }
    project = write(commit_as_user(home, files), {"a": "edited\n", "b": "edited\n"})
    (project / "gone").unlink()
    result = step(home, project, "git diff a | tail -1; rm a b; git checkout -q a b; cat a b")
    assert result.stdout == "+rqvgrq\none\nedited\n"


def test_a_killed_run_keeps_the_ignore_rules_that_it_began_with(home):
    write(home.path, {".config/git/ignore": "*.log\n", ".gitconfig": "[core]\nignoreCase\n"})
    project = write(home.work / "project", {"old.LOG": "mine"})
    script = "rm old.LOG; touch new.LOG app; echo ready; sleep 600"
    flags = ["--run-id", "night", "--workspace", project]
    agent = home.spawn("agent", "exec", *flags, "--", "sh", "-c", script, env=NO_SYSTEM)
    assert agent.stdout.readline() == "ready\n"
    agent.kill()
    agent.wait()
    shutil.rmtree(home.path / ".config")
    (home.path / ".gitconfig").unlink()
    step(home, None, "true", run="next")
    apply_and_compare(home, project, {"app": "added"})


def test_only_what_head_holds_counts_as_committed(home):
    kept, replaced, staged = ("ghp_" + letter * 3 + "a1B2c3D4e5" * 3 for letter in "xyz")
    project = repository(home.work / "project", {"edited": kept, "staged": replaced})
    git(write(project, {"edited": f"{kept}\nMore.\n", "staged": staged}), "add", "staged")
    for name, warnings in (("edited", 0), ("staged", 1)):
        flags = ["--run-id", name, "--workspace", project]
        home.run("agent", "exec", *flags, "--", "cat", name).ok()
        assert len(Record(home, name).report["warnings"]) == warnings


def test_a_base_that_a_partial_clone_lacks_names_a_fix_that_works(home):
    origin = repository(home.work / "origin", {"app": "old\n"})
    git(write(origin, {"app": "new\n"}), "commit", "-qam", "Second")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(home.work, "clone", "-q", "--filter=blob:none", f"file://{origin}", "clone")
    plan = write(home.work, {"plan": PLAN}) / "plan"
    flags = ["--plan", plan, "--workspace", home.work / "clone", "--base", "HEAD~"]
    refused = home.run("agent", "run", *flags)
    assert refused.status == 2 and "partial clone" in refused.stderr
    as_user(home, home.work / "clone", refused.stderr.rsplit("clone: ", 1)[1])
    home.run("agent", "run", *flags).ok()


def test_links_that_will_not_resolve_are_named(home):
    project = write(home.work / "project", {"app": "x"})
    write(home.work, {"data/file": "x", "mounted/file": "x"})
    quiet = ["app", "missing", project / "app", "/usr/bin/env", home.work / "mounted/file"]
    loud = [home.work / "data", "../data", *(f"/nowhere/{number}" for number in range(6))]
    for number, target in enumerate(quiet + loud, 10):
        (project / str(number)).symlink_to(target)
    result = step(home, project, "true", "--mount", home.work / "mounted")
    said = [line.split(": ", 1)[1] for line in result.stderr.splitlines() if " lead" in line]
    hint = f"add --mount {home.work}/data"
    assert said[:3] == [
        f"the link 15 leads out of the workspace: {hint}",
        f"the link 16 leads out of the workspace: make it absolute, and {hint}",
        "the link 17 leads out of the workspace, to /nowhere/0, which does not exist",
    ]
    assert len(said) == 6 and said[5].startswith("and 3 more")
