#include "base/process.h"

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* After its streams, a child has a pipe on which it sends errno if it cannot execute the program.
 */
#define REPORT_FD PROCESS_STREAMS
#define CHILD_FDS (PROCESS_STREAMS + 1)
/* Some ignore patterns take older versions of git exponential time. */
#define MAX_CPU_SECONDS 600

static _Noreturn void fail_in_child(int report)
{
    int code = errno;
    _exit(write(report, &code, sizeof code) < 0 ? 126 : 127);
}

static bool leave_parent(enum process_kind kind, pid_t parent)
{
    if (kind == PROCESS_WORKER)
        return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && setpgid(0, 0) == 0;
    if (setsid() < 0)
        return false;
    pid_t grandchild = kind == PROCESS_DAEMON ? fork() : 0;
    if (grandchild > 0)
        _exit(0);
    return grandchild == 0;
}

/* Another thread may have held a lock at the fork, so this makes system calls and nothing else.
 * It may share the parent's memory, so it writes only to its own variables. Signals stay blocked
 * until the parent's handlers are gone. */
static _Noreturn void run_child(const struct process_config *config, const int given[CHILD_FDS],
                                pid_t parent)
{
    int fds[CHILD_FDS];
    memcpy(fds, given, sizeof fds);
    int report = fds[REPORT_FD];
    if (!leave_parent(config->kind, parent) || (config->folder && chdir(config->folder) != 0))
        fail_in_child(report);
    /* Move the descriptors out of the way first: one may have the number that another is to get. */
    for (int i = 0; i < CHILD_FDS; i++)
        if (fds[i] < CHILD_FDS && (fds[i] = fcntl(fds[i], F_DUPFD, CHILD_FDS)) < 0)
            fail_in_child(report);
    for (int i = 0; i < CHILD_FDS; i++)
        if (dup3(fds[i], i, i == REPORT_FD ? O_CLOEXEC : 0) < 0)
            fail_in_child(fds[REPORT_FD]);
    closefrom(CHILD_FDS);

    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    union {
        const char *const *given;
        char *const *for_exec; /* The call's type predates const; it changes nothing. */
    } argv = {config->argv};
    execvpe(config->program ? config->program : config->argv[0], argv.for_exec,
            config->environment ? config->environment : environ);
    fail_in_child(REPORT_FD);
}

/* fork() takes time in proportion to our memory, and makes each page fault afterwards. So it is
 * used only for a daemon, whose first process exits before the program is executed. */
static __attribute__((noinline)) pid_t start_child(const struct process_config *config,
                                                   const int fds[CHILD_FDS])
{
    pid_t parent = getpid();
    // NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): see run_child().
    pid_t child = config->kind == PROCESS_DAEMON ? fork() : vfork();
    if (child == 0)
        run_child(config, fds, parent);
    // NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork)
    return child;
}

/* Opens what the child gets as its descriptor `number`. Returns 0 or an errno value. */
static int open_stream(int stream, int number, int *theirs, int *ours)
{
    int ends[2];
    if (stream == PROCESS_NULL) {
        *theirs = open("/dev/null", O_RDWR | O_CLOEXEC);
    } else if (stream != PROCESS_PIPE) {
        *theirs = fcntl(stream, F_DUPFD_CLOEXEC, 0);
    } else if (pipe2(ends, O_CLOEXEC) == 0) {
        *theirs = ends[number == STDIN_FILENO ? 0 : 1];
        *ours = ends[number == STDIN_FILENO ? 1 : 0];
    }
    return *theirs < 0 ? errno : 0;
}

enum status process_start(const struct process_config *config, struct process *out,
                          struct error *err)
{
    *out = (struct process){.pipes = {-1, -1, -1}};
    int fds[CHILD_FDS] = {-1, -1, -1, -1};
    int report = -1;
    int code = open_stream(PROCESS_PIPE, REPORT_FD, &fds[REPORT_FD], &report);
    for (int i = 0; code == 0 && i < PROCESS_STREAMS; i++)
        code = open_stream(config->streams[i], i, &fds[i], &out->pipes[i]);

    pid_t child = -1;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (code == 0 && (child = start_child(config, fds)) < 0)
        code = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (int i = 0; i < CHILD_FDS; i++)
        io_close(&fds[i]);

    /* A successful exec closes the pipe, and leaves `code` as 0. */
    if (code == 0 && TEMP_FAILURE_RETRY(read(report, &code, sizeof code)) < 0)
        code = errno;
    io_close(&report);
    if (code == 0 && config->kind != PROCESS_DAEMON)
        out->pid = child;
    else if (child > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (code == 0)
        return ST_OK;
    for (int i = 0; i < PROCESS_STREAMS; i++)
        io_close(&out->pipes[i]);
    return error_system(err, code, "run %s", config->argv[0]);
}

enum status process_read_stream(int fd, struct buffer *out, struct error *err)
{
    struct stat info;
    if (fstat(fd, &info) != 0)
        return error_system(err, errno, "read a program's output");
    uint8_t *room = buffer_reserve(out, (size_t)info.st_size + 1);
    if (room == NULL)
        return error_no_memory(err);
    size_t len = 0;
    int code = io_read_at(fd, room, (size_t)info.st_size, 0, &len);
    out->len += len;
    return code == 0 ? ST_OK : error_system(err, code, "read a program's output");
}

enum status process_run(const char *const *argv, char *const *environment, struct bytes input,
                        struct process_result *result, struct error *err)
{
    process_result_free(result);
    struct process_config config = {.argv = argv, .environment = environment};
    int code = 0;
    for (int i = 0; i < PROCESS_STREAMS; i++)
        if ((config.streams[i] = memfd_create("stream", MFD_CLOEXEC)) < 0)
            code = errno;
    if (code == 0)
        code = io_system.write_all(NULL, config.streams[STDIN_FILENO], input, 0);
    struct process process;
    enum status st = code == 0 ? process_start(&config, &process, err)
                               : error_system(err, code, "run %s", argv[0]);
    if (st != ST_OK)
        goto out;

    const struct rlimit cpu = {MAX_CPU_SECONDS, MAX_CPU_SECONDS};
    (void)prlimit(process.pid, RLIMIT_CPU, &cpu, NULL); /* It fails if the limit is lower. */
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(process.pid, &status, 0)) < 0) {
        st = error_system(err, errno, "run %s", argv[0]);
        goto out;
    }
    result->exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    st = process_read_stream(config.streams[STDOUT_FILENO], &result->out, err);
    if (st == ST_OK)
        st = process_read_stream(config.streams[STDERR_FILENO], &result->err, err);
out:
    for (int i = 0; i < PROCESS_STREAMS; i++)
        io_close(&config.streams[i]);
    return st;
}

void process_result_free(struct process_result *result)
{
    buffer_free(&result->out);
    buffer_free(&result->err);
    result->exit_status = 0;
}
