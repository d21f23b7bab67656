#include "service/child.h"

#include "base/io.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_BYTES 4096
#define LINE_MAX_BYTES (256 * 1024)

static void close_pipe(struct line_pipe *pipe)
{
    io_close(&pipe->fd);
    buffer_free(&pipe->pending);
}

enum status child_start(struct child *child, const char *const *argv, struct error *err)
{
    const struct process_config config = {.kind = PROCESS_WORKER,
                                          .program = PROCESS_SELF,
                                          .argv = argv,
                                          .streams = {PROCESS_NULL, PROCESS_PIPE, PROCESS_PIPE}};
    struct process process;
    if (process_start(&config, &process, err) != ST_OK)
        return error_wrap(err, "start a worker");
    *child = (struct child){.pid = process.pid,
                            .reports.fd = process.pipes[STDOUT_FILENO],
                            .messages.fd = process.pipes[STDERR_FILENO]};
    fcntl(child->reports.fd, F_SETFL, O_NONBLOCK);
    fcntl(child->messages.fd, F_SETFL, O_NONBLOCK);
    return ST_OK;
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
