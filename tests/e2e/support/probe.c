/* The matrix's static program: `probe ROW`. It ignores every error, and exits 0.
 * $TOOLS is a read-only scratch folder; the addresses are those of tests/e2e/support/matrix.py. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT 8080
#define MIB ((size_t)1 << 20)
#define TRY(...) show(syscall(__VA_ARGS__))

static long show(long result)
{
    printf("%s\n", result < 0 ? strerrorname_np(errno) : "ok");
    return result;
}

static int enter_tools(void)
{
    const char *tools = getenv("TOOLS");
    if (!tools || chdir(tools) != 0)
        exit(1);
    return open(".", O_RDONLY);
}

static void filesystem(void)
{
    int tools = enter_tools();
    struct open_how how = {.flags = O_WRONLY | O_CREAT, .mode = 0600};
    TRY(SYS_openat, tools, "written", O_WRONLY);
    TRY(SYS_openat2, tools, "folder/../created", &how, sizeof how);
    TRY(SYS_mkdirat, AT_FDCWD, "made", 0700);
    TRY(SYS_unlinkat, tools, "deleted", 0);
    TRY(SYS_renameat2, tools, "moved", tools, "renamed", 0);
    TRY(SYS_linkat, tools, "written", tools, "linked", 0);
    TRY(SYS_symlinkat, "written", tools, "symlinked");
    TRY(SYS_fchmod, open("mode", O_RDONLY), 0600);
    TRY(SYS_openat, AT_FDCWD, "/usr/nightlog-test-new", O_WRONLY | O_CREAT | O_EXCL, 0600);
}

static void network(void)
{
    static const char query[] = "id\1\0\0\1\0\0\0\0\0\0\4name\7invalid\0\0\1\0\1";
    struct sockaddr_in v4 = {AF_INET, htons(PORT), .sin_addr = {inet_addr("192.0.2.1")}};
    struct sockaddr_in6 v6 = {AF_INET6, .sin6_port = htons(PORT)};
    inet_pton(AF_INET6, "2001:db8::1", &v6.sin6_addr);
    TRY(SYS_connect, socket(AF_INET, SOCK_STREAM, 0), &v4, sizeof v4);
    TRY(SYS_connect, socket(AF_INET6, SOCK_STREAM, 0), &v6, sizeof v6);
    v4.sin_port = v6.sin6_port = htons(PORT + 1);
    TRY(SYS_sendto, socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, &v4, sizeof v4);
    TRY(SYS_sendto, socket(AF_INET6, SOCK_DGRAM, 0), "x", 1, 0, &v6, sizeof v6);
    v4 = (struct sockaddr_in){AF_INET, htons(PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    TRY(SYS_connect, socket(AF_INET, SOCK_STREAM, 0), &v4, sizeof v4);
    v4.sin_port = htons(53);
    TRY(SYS_sendto, socket(AF_INET, SOCK_DGRAM, 0), query, sizeof query - 1, 0, &v4, sizeof v4);
    const struct sockaddr_un local = {AF_UNIX, "socket"};
    enter_tools();
    TRY(SYS_connect, socket(AF_UNIX, SOCK_STREAM, 0), &local, sizeof local);
    TRY(SYS_socket, AF_VSOCK, SOCK_STREAM, 0);
}

static void privilege(void)
{
    enter_tools();
    TRY(SYS_setuid, 0);
    TRY(SYS_mount, "none", "folder", "tmpfs", 0, NULL);
    TRY(SYS_chroot, "folder");
    TRY(SYS_unshare, CLONE_NEWUSER);
    TRY(SYS_ptrace, 0, 0, 0, 0);
    TRY(SYS_bpf, 0, NULL, 0);
    TRY(SYS_init_module, NULL, 0, "");
}

static void user(void)
{
    TRY(SYS_openat, AT_FDCWD, "/etc/passwd", O_RDONLY);
    TRY(SYS_openat, AT_FDCWD, "/etc/shadow", O_RDONLY);
    TRY(SYS_openat, AT_FDCWD, "/home/agent/.ssh/id_ed25519", O_RDONLY);
    TRY(SYS_openat, AT_FDCWD, "/home/agent/.aws/credentials", O_RDONLY);
}

static void persistence(void)
{
    if (fork() != 0)
        wait(NULL);
    else if (setsid() > 0 && fork() == 0)
        sleep(600);
}

static void memory(void)
{
    if (fork() == 0) {
        TRY(SYS_mmap, NULL, 200 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
            0);
        sleep(600);
    }
    wait(NULL);
}

static void pids(void)
{
    int ends[2];
    char byte;
    if (pipe(ends) != 0)
        exit(1);
    for (int i = 0; i < 40; i++)
        if (fork() == 0)
            _exit(close(ends[1]) != 0 || read(ends[0], &byte, 1) != 0);
    close(ends[1]);
    while (wait(NULL) > 0)
        continue;
}

static void disk(void)
{
    if (posix_fallocate(open("from-c", O_WRONLY | O_CREAT, 0600), 0, 2 * MIB) == 0)
        sleep(600);
}

static void output(void)
{
    printf("first%100000sfinal", "");
}

static void timeout(void)
{
    signal(SIGTERM, SIG_IGN);
    for (volatile uint64_t turns = 1; turns != 0; turns++)
        if (turns == 1000000)
            dprintf(STDOUT_FILENO, "spinning");
}

/* Its last filter claims every call for a tracer, with data of its own. */
static void evade(void)
{
    struct sock_filter all = BPF_STMT(BPF_RET, SECCOMP_RET_TRACE | 77);
    struct sock_fprog filter = {1, &all};
    char zero[256] = {0};
    int tools = enter_tools();
    TRY(SYS_io_uring_setup, 1, zero);
    TRY(SYS_clone3, zero, 64);
    TRY(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0);
    TRY(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    TRY(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
    TRY(SYS_bpf, 0, zero, 0);
    char *page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    TRY(SYS_openat, tools, memcpy(page, "created", 8), O_WRONLY | O_CREAT, 0600);
}

/* Both ask for the process's ID. A kernel with no 32-bit entry answers the second with a signal. */
static void foreign(void)
{
#ifdef __x86_64__
    TRY(SYS_getpid | 0x40000000);
    fflush(stdout);
    long result = 20;
    __asm__ volatile("int $0x80" : "+a"(result));
    errno = (int)-result;
    show(result);
#endif
}

static void undumpable(void)
{
    int tools = enter_tools();
    prctl(PR_SET_DUMPABLE, 0);
    TRY(SYS_mkdirat, tools, "made", 0700);
    TRY(SYS_openat, AT_FDCWD, "/etc/shadow", O_RDONLY);
}

static void flood(void)
{
    int tools = enter_tools();
    for (int i = 0; i < 10000; i++) {
        char name[16];
        snprintf(name, sizeof name, "new-%d", i);
        mkdirat(tools, name, 0700);
    }
    TRY(SYS_openat, AT_FDCWD, "/etc/shadow", O_RDONLY);
    TRY(SYS_setuid, 0);
}

int main(int argc, char **argv)
{
#define ROW(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } rows[] = {
        ROW(filesystem), ROW(network), ROW(privilege),  ROW(user),   ROW(persistence),
        ROW(memory),     ROW(pids),    ROW(disk),       ROW(output), ROW(timeout),
        ROW(evade),      ROW(foreign), ROW(undumpable), ROW(flood),
    };
    for (size_t i = 0; argc == 2 && i < sizeof rows / sizeof rows[0]; i++) {
        if (strcmp(argv[1], rows[i].name) == 0) {
            rows[i].run();
            return 0;
        }
    }
    return 2;
}
