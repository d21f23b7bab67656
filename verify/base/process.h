/* The one way to start a trusted program of the host. Safe in a process with threads.
 *
 * The program gets its three streams and no other descriptor, with no signal blocked or ignored.
 * It is out of the terminal's reach, so Ctrl-C does not cut its work short. */
#ifndef NIGHTLOG_BASE_PROCESS_H
#define NIGHTLOG_BASE_PROCESS_H

#include "core/buffer.h"

#include <sys/types.h>

enum process_kind {
    PROCESS_COMMAND, /* A child in a session of its own. */
    PROCESS_WORKER,  /* A child in a process group of its own, killed when this thread ends. */
    PROCESS_DAEMON,  /* In a session of its own, and no child of ours: there is nothing to reap. */
};

/* What a stream can be, besides a descriptor above 0, which is borrowed. */
#define PROCESS_NULL 0 /* /dev/null */
#define PROCESS_PIPE (-2)

#define PROCESS_STREAMS 3
#define PROCESS_SELF "/proc/self/exe"

struct process_config {
    enum process_kind kind;
    const char *program;      /* NULL for argv[0]. Looked up on PATH unless it holds a '/'. */
    const char *const *argv;  /* Ends with NULL. */
    char *const *environment; /* Ends with NULL. NULL for our own. */
    const char *folder;       /* Where it starts. NULL for our own. */
    int streams[PROCESS_STREAMS];
};

struct process {
    pid_t pid; /* 0 for a daemon, and on failure. */
    /* Our end of each PROCESS_PIPE, for the caller to close. Otherwise, and on failure, -1. */
    int pipes[PROCESS_STREAMS];
};

/* Returns once the program has been executed. ST_NOT_FOUND: there is no such program. */
MUST_CHECK enum status process_start(const struct process_config *config, struct process *out,
                                     struct error *err);

struct process_result { /* Starts as {0}. */
    int exit_status;    /* 128 + signal if a signal ended it. */
    struct buffer out;
    struct buffer err;
};

/* Runs a PROCESS_COMMAND to its end, with its streams in memory and at most 10 minutes of CPU time.
 * Frees what *result held; free it again afterwards, also on failure. */
MUST_CHECK enum status process_run(const char *const *argv, char *const *environment,
                                   struct bytes input, struct process_result *result,
                                   struct error *err);
void process_result_free(struct process_result *result);

/* Appends all that was written to a file, such as one from memfd_create(). */
MUST_CHECK enum status process_read_stream(int fd, struct buffer *out, struct error *err);

#endif
