/* Runs a trusted program of the host to its end, with its streams in memory. */
#ifndef NIGHTLOG_BASE_PROCESS_H
#define NIGHTLOG_BASE_PROCESS_H

#include "core/buffer.h"

struct process_result { /* Starts as {0}. */
    int exit_status;    /* 128 + signal if a signal ended it. */
    struct buffer out;
    struct buffer err;
};

/* argv[0] is looked up on PATH unless it holds a '/'. Both lists end with NULL. The program is out
 * of the terminal's reach, so Ctrl-C does not cut its work short. ST_NOT_FOUND: there is no such
 * program. Frees what *result held; free it again afterwards, also on failure. */
MUST_CHECK enum status process_run(const char *const *argv, char *const *environment,
                                   struct bytes input, struct process_result *result,
                                   struct error *err);
void process_result_free(struct process_result *result);

/* Appends all that was written to a file, such as one from memfd_create(). */
MUST_CHECK enum status process_read_stream(int fd, struct buffer *out, struct error *err);

#endif
