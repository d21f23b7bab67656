/* A worker's process, as the service sees it. */
#ifndef NIGHTLOG_SERVICE_CHILD_H
#define NIGHTLOG_SERVICE_CHILD_H

#include "core/buffer.h"

#include <sys/types.h>

struct line_pipe {
    int fd; /* -1 once it has ended. */
    struct buffer pending;
};

struct child {
    pid_t pid;
    struct line_pipe reports;  /* Its stdout. */
    struct line_pipe messages; /* Its stderr. */
};

/* Runs this very program with `argv`, in a process group of its own. The kernel kills it when the
 * calling thread ends. After ST_OK, call child_close() once it is reaped. */
MUST_CHECK enum status child_start(struct child *child, const char *const *argv, struct error *err);
/* True once it has ended. What it left in its process group is killed, and it is reaped. */
bool child_reap(struct child *child, int *wait_status);
void child_close(struct child *child);

/* Passes on each whole line that has come, without waiting for more. */
void line_pipe_drain(struct line_pipe *pipe, void (*take)(void *context, struct bytes line),
                     void *context);

#endif
