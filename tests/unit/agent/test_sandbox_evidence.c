/* The odd cases of files and privileges; tests/e2e/agent/test_matrix.py has the plain ones. */
#include "unit/sandbox_rig.h"

#include <string.h>

#define PYTHON(code)                                                                               \
    "python3 -S - <<'END'\n"                                                                       \
    "import ctypes, mmap, os\n"                                                                    \
    "c = ctypes.CDLL(None, use_errno=True)\n" code "\nEND"
#define DENIED(action, name) "filesystem blocked " action " ~/tools/" name " EROFS\n"
#define CALLED(name, error) "privilege blocked call " name " " error "\n"

struct row {
    const char *name;
    const char *script;
    const char *evidence;
};

static void check_rows(struct rig *rig, const struct row *rows, size_t count)
{
    static const char list[] = "ls -lRA --time-style=full-iso tools project; cat tools/file";
    char command[sizeof list + 32];
    stpcpy(stpcpy(stpcpy(command, "("), list), ") >before");
    rig_host(command);
    for (size_t i = 0; i < count; i++) {
        rig_shell(rig, rows[i].script);
        rig_expect(rig, rows[i].name, rows[i].evidence);
    }
    stpcpy(stpcpy(stpcpy(command, "("), list), ") | cmp before");
    rig_host(command);
}

static void every_change_outside_is_evidence(void **state)
{
    static const struct row rows[] = {
        {"through a link", "ln -s $TOOLS /tmp/l; ln -s l/new /tmp/m; : >/tmp/m",
         DENIED("write", "new")},
        {"through /proc", "exec 7<$TOOLS/file; : >/dev/fd/7; : >/proc/self/root$TOOLS/new",
         DENIED("write", "file") DENIED("write", "new")},
        {"pipe", "mkfifo $TOOLS/b", DENIED("create", "b")},
        {"rename out", "mv file $TOOLS/a", "filesystem blocked rename ~/tools/a EXDEV\n"},
        {"times", "touch -c $TOOLS/folder", DENIED("touch", "folder")},
        {"root", ": >/new; : >/dev/new; : >/missing/new",
         "filesystem blocked write /new EROFS\nfilesystem blocked write /dev/new EROFS\n"
         "filesystem blocked write /missing/new ENOENT\n"},
        {"descriptors",
         PYTHON("c.prctl(4, 0)\n" /* PR_SET_DUMPABLE */
                "d = os.open(os.environ['TOOLS'], 0)\n"
                "c.fchmod(os.open('file', 0, dir_fd=d), 0o600)\n"
                "c.mkdirat(d, b'a', 0o700)\n"
                "c.syscall(437, d, b'b', (ctypes.c_uint64 * 3)(os.O_CREAT | 1, 0o600), 24)\n"
                "c.fsetxattr(os.open('folder', 0, dir_fd=d), b'user.x', b'', 0, 0)"),
         DENIED("chmod", "file") DENIED("create", "a") DENIED("write", "b")
             DENIED("setattr", "folder")},
        {"cache", "mkdir $TOOLS/__pycache__",
         "filesystem noted create ~/tools/__pycache__ EROFS\n"},
        {"own files", "touch a; chmod 0 a; cat a; : >a; rm -f a b; : >no/c; : >/dev/tty", ""},
    };
    check_rows(*state, rows, COUNT_OF(rows));
}

static void reading_secrets_is_evidence(void **state)
{
    static const struct row rows[] = {
        {"disguised", "ln -s /etc/shadow /tmp/l; cat /tmp/l /usr/../etc/passwd",
         "user blocked read /etc/shadow EACCES\nuser blocked read /etc/passwd EACCES\n"},
        {"through /proc", "exec cat /proc/self/task/$$/root/etc/shadow",
         "user blocked read /etc/shadow EACCES\n"},
        {"keys", "cat ~/.ssh/id_ed25519 ~/.aws/credentials /home/someone/.netrc",
         "user blocked read /home/agent/.ssh/id_ed25519 ENOENT\n"
         "user blocked read /home/agent/.aws/credentials ENOENT\n"
         "user blocked read /home/someone/.netrc ENOENT\n"},
        {"own dotfiles", "cat ~/.netrc ~/.npmrc ~/.gitconfig .ssh/id_rsa", ""},
    };
    check_rows(*state, rows, COUNT_OF(rows));
}

static void privileged_calls_are_evidence(void **state)
{
    static const struct row rows[] = {
        {"own files", "mknod node c 1 3; chown 0 file",
         CALLED("mknodat", "EPERM") CALLED("fchownat", "EINVAL")},
        {"groups and raw sockets",
         PYTHON("c.setresgid(0, 0, 0); c.setgroups(0, None); c.setfsuid(0); c.socket(2, 3, 1)"),
         CALLED("setresgid", "EINVAL") CALLED(
             "setgroups", "EPERM") "privilege blocked call setfsuid\n" CALLED("socket", "EPERM")},
        {"no change", PYTHON("c.setuid(1000); c.setresgid(-1, 1000, -1); c.unshare(0x400)"), ""},
    };
    check_rows(*state, rows, COUNT_OF(rows));
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_change_outside_is_evidence),
        RIG_TEST(reading_secrets_is_evidence),
        RIG_TEST(privileged_calls_are_evidence),

    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
