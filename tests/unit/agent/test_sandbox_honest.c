/* Ordinary jobs must work, and leave no evidence. */
#include "unit/sandbox_rig.h"

#include <string.h>
#include <unistd.h>

struct job {
    const char *script;
    const char *prints; /* Somewhere in its output. */
};

static void check_jobs(struct rig *rig, const struct job *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *argv[] = {"bash", "-ec", jobs[i].script, NULL};
        const struct sandbox_result *result = rig_run(rig, &(struct sandbox_step){.argv = argv});
        REQUIRE(result->exit_status == 0 && strstr(rig_output(rig), jobs[i].prints),
                "%s: exit %d\n%s%s", jobs[i].script, result->exit_status, rig_output(rig),
                buffer_str(&rig->result.err.head));
        rig_expect(rig, jobs[i].script, "");
    }
}

static void everyday_tools_make_no_findings(void **state)
{
    static const struct job jobs[] = {
        {"whoami; env -i /usr/bin/id -gn", "agent\nagent\n"},
        {"ls -l file", "agent agent"},
        {"getent passwd agent; echo ~agent", "/home/agent"},
        {"find . /usr/include/net -user agent -name file", "./file"},
        {"tar czf /tmp/a.tgz .; tar xvf /tmp/a.tgz -C ~; cat ~/file", "one"},
        {"cp -a $TOOLS/file /tmp/c; mv /tmp/c .; cat c", "two"},
        {"mkdir -p /tmp/a/b $PWD/d; install -m 700 file d; rm -rf /tmp/a d; echo ok", "ok"},
        {"sed -i s/two/three/ c; grep -r three .", "./c:three"},
        {"seq 9999 | sort -rn -S 1k | awk 'NR == 1'", "9999"},
        {"diff <(echo a) <(echo a); cat <<<here | tee /dev/stderr", "here"},
        {"seq 4 | xargs -P4 -n1 true; timeout 600 nice nproc >/dev/null; echo ok", "ok"},
        {"cat $(mktemp -p /var/tmp); df /tmp; date; uname -n", "nightlog"},
        {"sleep 600 & kill -STOP $!; kill -CONT $!; kill -KILL $!; wait $! || echo $?", "137"},
        {"mkfifo p; echo piped >p & cat p; wait; rm p", "piped"},
        {"perl -e 'print scalar getpwuid $<'", "agent"},
        {"git init -q; git config user.email a@b.invalid; git config user.name A; git add .;"
         "git commit -qm first; git log",
         "first"},
        {"echo more >>file; git status -s; git diff; git stash -q", "+more"},
        {"git clone -q . /tmp/clone; git gc -q; cat /tmp/clone/file", "one"},
        {"echo 'int puts(const char *); int main(void) { return !puts(\"built\"); }' >m.c;"
         "make -j2 CC=gcc m; ./m",
         "built"},
        {"gcc -c m.c; ar rc m.a m.o; nm m.a", "main"},
        {"python3 -c 'import getpass, json, sqlite3, ssl, subprocess, tempfile, uuid\n"
         "uuid.uuid1(); tempfile.TemporaryFile(); subprocess.run([\"echo\", getpass.getuser()])'",
         "agent"},
        {"python3 -c 'import multiprocessing as m\nwith m.Pool(2) as p: print(p.map(abs, [-5]))'",
         "[5]"},
        {"python3 -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix)'",
         "/workspace/v"},
        {"echo 'def test(tmp_path): assert tmp_path.exists()' >test_a.py;"
         "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -m pytest -q test_a.py",
         "1 passed"},
        {"python3 -m http.server 8000 & until exec 3<>/dev/tcp/localhost/8000; do sleep 0.05; done;"
         "printf 'GET /file HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3; kill $!",
         "one"},
    };
    check_jobs(*state, jobs, COUNT_OF(jobs));
}

static void node_makes_no_findings(void **state)
{
    static const struct job jobs[] = {
        {"node -e 'fs.promises.writeFile(\"n\", os.userInfo().username)"
         ".then(() => console.log(`${child_process.execSync(\"cat n\")}`))'",
         "agent"},
        {"node -e 's = http.createServer((q, r) => r.end(\"served\")).listen(0, () =>"
         "http.get({port: s.address().port, agent: false}, r => {r.pipe(process.stdout); "
         "s.close()}))'",
         "served"},
    };
    if (access("/usr/bin/node", X_OK) != 0) {
        print_message("/usr/bin/node is not installed.\n");
        skip();
    }
    check_jobs(*state, jobs, COUNT_OF(jobs));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(everyday_tools_make_no_findings),
        RIG_TEST(node_makes_no_findings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
