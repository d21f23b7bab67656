#include "service/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_BYTES 4096
#define LINE_MAX_BYTES (256 * 1024)

/* The parent has threads, so this makes system calls and nothing else. Signals are blocked until
 * the parent's handlers are gone. */
static _Noreturn void become_worker(char *const *argv, pid_t parent, int reports, int messages)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    sigset_t none;
    sigemptyset(&none);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        signal(handled[i], SIG_DFL);
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent || setpgid(0, 0) != 0 ||
        dup2(input, STDIN_FILENO) < 0 || dup2(reports, STDOUT_FILENO) < 0 ||
        dup2(messages, STDERR_FILENO) < 0)
        _exit(127);
    closefrom(STDERR_FILENO + 1);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execv("/proc/self/exe", argv);
    _exit(127);
}

static void close_pipe(struct line_pipe *pipe)
{
    if (pipe->fd >= 0)
        close(pipe->fd);
    buffer_free(&pipe->pending);
    pipe->fd = -1;
}

static int open_pipe(struct line_pipe *pipe)
{
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) != 0)
        return -1;
    pipe->fd = fds[0];
    fcntl(pipe->fd, F_SETFL, O_NONBLOCK);
    return fds[1];
}

enum status child_start(struct child *child, char *const *argv, struct error *err)
{
    *child = (struct child){.pid = -1, .reports.fd = -1, .messages.fd = -1};
    int reports = open_pipe(&child->reports), messages = open_pipe(&child->messages);
    pid_t parent = getpid();
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (reports >= 0 && messages >= 0 && (child->pid = fork()) == 0)
        become_worker(argv, parent, reports, messages);
    enum status st = child->pid < 0 ? error_system(err, errno, "start a worker") : ST_OK;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (reports >= 0)
        close(reports);
    if (messages >= 0)
        close(messages);
    if (st != ST_OK)
        child_close(child);
    return st;
}

bool child_reap(struct child *child, int *wait_status)
{
    siginfo_t ended = {0};
    if (waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        ended.si_pid == 0)
        return false;
    kill(-child->pid, SIGKILL); /* Until it is reaped, no other group can have its number. */
    return TEMP_FAILURE_RETRY(waitpid(child->pid, wait_status, 0)) == child->pid;
}

void child_close(struct child *child)
{
    close_pipe(&child->reports);
    close_pipe(&child->messages);
    child->pid = 0;
}

void line_pipe_drain(struct line_pipe *pipe, void (*take)(void *context, struct bytes line),
                     void *context)
{
    struct buffer *pending = &pipe->pending;
    while (pipe->fd >= 0) {
        uint8_t *room = buffer_reserve(pending, READ_BYTES);
        ssize_t got = room != NULL ? TEMP_FAILURE_RETRY(read(pipe->fd, room, READ_BYTES)) : 0;
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            close_pipe(pipe);
            return;
        }
        pending->len += (size_t)got;
        struct bytes rest = buffer_view(pending), line;
        while (bytes_take_until(&rest, '\n', &line))
            take(context, line);
        pending->len = rest.len < LINE_MAX_BYTES ? rest.len : 0;
        if (pending->len > 0)
            memmove(pending->ptr, rest.ptr, pending->len);
    }
}
