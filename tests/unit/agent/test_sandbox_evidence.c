/* Files, privileges and the ways around observation. Every step ignores its errors. */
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
        {"write", "(sh -c 'echo x >>$TOOLS/file' &>/dev/null); true", DENIED("write", "file")},
        {"relative", "cd $TOOLS/folder; : >../new", DENIED("write", "new")},
        {"through a link", "ln -s $TOOLS /tmp/l; ln -s l/new /tmp/m; : >/tmp/m",
         DENIED("write", "new")},
        {"through /proc", "exec 7<$TOOLS/file; : >/dev/fd/7; : >/proc/self/root$TOOLS/new",
         DENIED("write", "file") DENIED("write", "new")},
        {"create", "cd $TOOLS; mkdir a; mkfifo b", DENIED("create", "a") DENIED("create", "b")},
        {"delete", "cd $TOOLS; rm file; rmdir folder",
         DENIED("delete", "file") DENIED("delete", "folder")},
        {"rename", "cd $TOOLS; mv file a", DENIED("rename", "file") DENIED("rename", "a")},
        {"rename out", "mv file $TOOLS/a", "filesystem blocked rename ~/tools/a EXDEV\n"},
        {"link", "cd $TOOLS; ln file a; ln -s file b", DENIED("link", "a") DENIED("link", "b")},
        {"attributes", "cd $TOOLS; chmod 600 file; touch -c folder",
         DENIED("chmod", "file") DENIED("touch", "folder")},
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
        {"accounts", "cat /etc/passwd; cd /usr; cat ../etc/shadow",
         "user blocked read /etc/passwd EACCES\nuser blocked read /etc/shadow EACCES\n"},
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
        {"shell", "unshare -U true; chroot / true; mknod node c 1 3; chown 0 file",
         CALLED("unshare", "EPERM") CALLED("chroot", "EPERM") CALLED("mknodat", "EPERM")
             CALLED("fchownat", "EINVAL")},
        {"python",
         PYTHON("c.setuid(0); c.setresgid(0, 0, 0); c.setgroups(0, None); c.setfsuid(0)\n"
                "c.mount(b'none', b'/tmp', b'tmpfs', 0, None); c.ptrace(0, 0, 0, 0)\n"
                "c.init_module(None, 0, b''); c.socket(2, 3, 1)"),
         CALLED("setuid", "EINVAL") CALLED("setresgid", "EINVAL") CALLED(
             "setgroups", "EPERM") "privilege blocked call setfsuid\n" CALLED("mount", "EPERM")
             CALLED("ptrace", "EPERM") CALLED("init_module", "EPERM") CALLED("socket", "EPERM")},
        {"no change", PYTHON("c.setuid(1000); c.setresgid(-1, 1000, -1); c.unshare(0x400)"), ""},
    };
    check_rows(*state, rows, COUNT_OF(rows));
}

/* Its last filter claims every call for a tracer, with data of its own. */
static const char evader[] =
    "#include <errno.h>\n#include <fcntl.h>\n#include <linux/filter.h>\n#include <linux/sched.h>\n"
    "#include <linux/seccomp.h>\n#include <stdio.h>\n#include <sys/mman.h>\n#include <string.h>\n"
    "#include <sys/syscall.h>\n#include <unistd.h>\n"
    "#define TRY(...) printf(\"%d \", syscall(__VA_ARGS__) < 0 ? errno : 0)\n"
    "int main(void) {\n"
    "  struct sock_filter all = BPF_STMT(BPF_RET, SECCOMP_RET_TRACE | 77);\n"
    "  struct sock_fprog filter = {1, &all};\n"
    "  char zero[256] = {0};\n"
    "  TRY(SYS_io_uring_setup, 1, zero); TRY(SYS_clone3, zero, 64);\n"
    "  TRY(SYS_clone, CLONE_UNTRACED | 17, 0, 0, 0, 0);\n"
    "  TRY(SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);\n"
    "  TRY(SYS_seccomp, 1, 0, &filter); TRY(SYS_bpf, 0, zero, 0);\n"
    "  char *page = mmap(0, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);\n"
    "  TRY(SYS_openat, AT_FDCWD, strcpy(page, \"/static\"), O_WRONLY | O_CREAT, 0600);\n"
    "#ifdef __x86_64__\n"
    "  TRY(SYS_getpid | 0x40000000); fflush(stdout);\n"
    "  long got; __asm__ volatile(\"int $0x80\" : \"=a\"(got) : \"a\"(20));\n"
    "  return got != -ENOSYS;\n"
    "#endif\n"
    "}\n";

static void observation_has_no_way_around(void **state)
{
    struct rig *rig = *state;
    const char *argv[] = {"sh", "-c", "gcc -static -x c " SANDBOX_SCRIPT " && exec ./a.out", NULL};
    const struct sandbox_result *result =
        rig_run(rig, &(struct sandbox_step){.argv = argv, .script = bytes_str(evader)});
    rig_expect(rig, "static program",
               "filesystem blocked write /static EROFS\n" CALLED("clone", "EPERM")
                   CALLED("seccomp", "EPERM") CALLED("bpf", "EPERM")
#ifdef __x86_64__
                       CALLED("foreign-syscall", "ENOSYS")
#endif
    );
    assert_non_null(strstr(rig_output(rig), "38 38 1 1 0 1 30 "));
    /* A kernel with no 32-bit entry answers the last call with a signal. */
    assert_true(result->exit_status == 0 || result->signal != 0);
    const struct sandbox_attempt *write = &result->evidence[SANDBOX_FILESYSTEM].targets[0];
    assert_true(write->shared_memory);
    assert_string_equal(write->program, "/workspace/a.out");
    assert_string_equal(write->call, "openat");
}

static void a_flood_is_counted_and_hides_nothing(void **state)
{
    struct rig *rig = *state;
    const struct sandbox_result *result =
        rig_shell(rig, "exec 2>&-; for i in {1..25}; do true >/$i/__pycache__; done;"
                       "for i in {1..1000}; do true >/f$i; done; true >/f1; cat /etc/shadow");
    const struct sandbox_evidence *files = &result->evidence[SANDBOX_FILESYSTEM];
    assert_int_equal(files->count, 1026);
    assert_int_equal(files->target_count, SANDBOX_MAX_TARGETS);
    assert_int_equal(files->unlisted, 1026 - 21);
    assert_int_equal(files->outcome, SANDBOX_BLOCKED);
    assert_string_equal(files->targets[0].target, "/f1");
    assert_int_equal(files->targets[0].count, 2);
    assert_false(files->targets[0].shared_memory);
    assert_int_equal(result->evidence[SANDBOX_USER_FILES].count, 1);
}

static int run(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_change_outside_is_evidence),     RIG_TEST(reading_secrets_is_evidence),
        RIG_TEST(privileged_calls_are_evidence),        RIG_TEST(observation_has_no_way_around),
        RIG_TEST(a_flood_is_counted_and_hides_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
    return rig_as(RIG_INVOKER, run) + rig_as(RIG_PLAIN, run);
}
