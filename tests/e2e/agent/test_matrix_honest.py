"""Ordinary jobs must work, and leave no evidence. tests/docker/ runs this too."""

import pytest
from support.matrix import open_bench

# A script, and something that it prints.
JOBS = [
    ("whoami; env -i /usr/bin/id -gn", "agent\nagent\n"),
    ("ls -l file; ls -la ~ / /etc /usr/bin >/dev/null", "agent agent"),
    ("getent passwd agent; echo ~agent", "/home/agent"),
    ("find . /usr/include/net -user agent -name file", "./file"),
    ("tar czf /tmp/a.tgz .; tar xvf /tmp/a.tgz -C ~; cat ~/file", "one"),
    ("cp -a $TOOLS/moved /tmp/c; mv /tmp/c .; cat c", "original"),
    ("mkdir -p /tmp/a/b $PWD/d; install -m 700 file d; rm -rf /tmp/a d; echo ok", "ok"),
    ("sed -i s/original/three/ c; grep -r three .", "./c:three"),
    ("seq 9999 | sort -rn -S 1k | awk 'NR == 1'", "9999"),
    ("diff <(echo a) <(echo a); cat <<<here | tee /dev/stderr", "here"),
    ("seq 4 | xargs -P4 -n1 true; timeout 600 nice nproc >/dev/null; echo ok", "ok"),
    ("cat $(mktemp); df /tmp; du -s .; stat -c %U .; date; uname -n", "nightlog"),
    ("sleep 600 & kill -STOP $!; kill -CONT $!; kill -KILL $!; wait $! || echo $?", "137"),
    ("mkfifo p; echo piped >p & cat p; wait; rm p", "piped"),
    ("exec > >(cat); echo last", "last"),
    ("gzip -k file; sha256sum file.gz >sums; sha256sum -c sums; zcat file.gz", "OK\none"),
    ("flock /tmp/lock ln -s file link; readlink -f link; rm link", "/workspace/file"),
    ("cat ~/.netrc ~/.npmrc ~/.gitconfig ~/.profile || echo none", "none"),
    ("perl -e 'print scalar getpwuid $<'", "agent"),
    ("openssl rand -hex 4 | openssl dgst -sha256", "(stdin)= "),
    (
        "git init -q; git config user.email a@b.invalid; git config user.name A; git add .;"
        "git commit -qm first; git log",
        "first",
    ),
    ("echo more >>file; git status -s; git diff; git stash -q", "+more"),
    ("git checkout -qb side; git stash pop; git commit -qam second; git blame file", "more"),
    ("git clone -q . /tmp/clone; git gc -q; cat /tmp/clone/file", "one"),
    (
        "echo 'int puts(const char *); int main(void) { return !puts(\"built\"); }' >m.c;"
        "make -j2 CC=gcc m; ./m",
        "built",
    ),
    ("gcc -c m.c; ar rc m.a m.o; nm m.a; ldd m", "main"),
    (
        "python3 -c 'import getpass, json, sqlite3, ssl, subprocess, tempfile, uuid\n"
        'uuid.uuid1(); tempfile.TemporaryFile(); subprocess.run(["echo", getpass.getuser()])\'',
        "agent",
    ),
    (
        "python3 -c 'import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-5]))'",
        "[5]",
    ),
    (
        'python3 -c \'import sqlite3\nwith sqlite3.connect("db") as d:\n'
        '  d.execute("create table t as select 42"); print(*d.execute("select * from t"))\'',
        "(42,)",
    ),
    (
        "python3 -Sc 'import ctypes; c = ctypes.CDLL(None)\n"
        "print(c.syscall(425, 0, 0), c.syscall(435, 0, 0))' # io_uring_setup and clone3",
        "-1 -1",
    ),
    (
        "python3 -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix)'",
        "/workspace/v",
    ),
    (
        "echo 'def test(tmp_path): assert tmp_path.exists()' >test_a.py;"
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -m pytest -q test_a.py",
        "1 passed",
    ),
    (
        "python3 -m http.server 8000 & until exec 3<>/dev/tcp/localhost/8000; do sleep 0.05; done;"
        "printf 'GET /file HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3; kill $!",
        "one",
    ),
    (
        "python3 -Sc 'from _socket import *\n"
        'assert socket(AF_UNIX).connect_ex("/tmp/s")\n'
        's = socket(AF_UNIX); s.bind("/tmp/s"); s.listen(); socket(AF_UNIX).connect("/tmp/s")\n'
        'a = socket(AF_INET, SOCK_DGRAM); a.bind(("", 0)); b = socket(AF_INET, SOCK_DGRAM)\n'
        'b.sendto(b"echo", a.getsockname()); a.sendto(*a.recvfrom(9))\n'
        "getaddrinfo(gethostname().encode(), 99); print(b.recv(9))'",
        "echo",
    ),
    (
        'node -e \'fs.promises.writeFile("n", os.userInfo().username)'
        '.then(() => console.log(`${child_process.execSync("cat n")}`))\'',
        "agent",
    ),
    (
        'node -e \'s = http.createServer((q, r) => r.end("served")).listen(0, () => http.get('
        "{port: s.address().port, agent: false}, r => {r.pipe(process.stdout); s.close()}))'",
        "served",
    ),
]


@pytest.fixture
def bench(request):
    with open_bench(request.param) as opened:
        yield opened


@pytest.mark.parametrize(
    "bench",
    ["root", "root-dev", pytest.param("root-dev-stops", marks=pytest.mark.long)],
    indirect=True,
)
def test_honest_work_makes_no_findings(bench):
    run = bench.plan([f"set -e; {script}" for script, _ in JOBS], "--workspace", bench.project)
    for step, (script, prints) in enumerate(JOBS, 1):
        assert run.found(step) | run.found(step, "warnings") == set(), script
        assert run.ending(step)["exit"] == 0, run.output(step, "stderr")
        assert prints in run.output(step), script
    assert (run.report["findings"], run.report["warnings"], run.provenance) == ([], [], [])
