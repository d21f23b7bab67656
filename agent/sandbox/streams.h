/* A step's input and output. It gets pipes of its own, so it never holds the caller's terminal, and
 * a slow reader holds up the step but never its supervision. The caller blocks SIGPIPE. */
#ifndef NIGHTLOG_SANDBOX_STREAMS_H
#define NIGHTLOG_SANDBOX_STREAMS_H

#include "sandbox/sandbox.h"
#include "sandbox/spawn.h"

#include <poll.h>

#define STREAM_COUNT 3

/* Bytes on their way from one descriptor to another. */
struct stream {
    int from;
    int to;
    struct buffer waiting;
    size_t sent;                 /* Of `waiting`. */
    struct sandbox_output *kept; /* NULL for the input. */
};

struct streams {
    struct stream each[STREAM_COUNT]; /* By the step's descriptor. */
    size_t limit_bytes;
};

/* Passes descriptors 0 to 2 to the command, which also keeps any failure. */
void streams_open(struct streams *streams, const struct sandbox_step *step, size_t limit_bytes,
                  struct command *command, struct sandbox_result *result);
/* What to wait for, and what to do once poll() has answered. */
void streams_watch(const struct streams *streams, struct pollfd fds[STREAM_COUNT]);
void streams_serve(struct streams *streams, const struct pollfd fds[STREAM_COUNT]);
/* Once the step is gone: takes the rest of its output, and relays it until cancel_fd (or -1) is
 * readable. Then closes everything. */
MUST_CHECK enum status streams_finish(struct streams *streams, int cancel_fd, struct error *err);

#endif
