/* The thread that gives each task of the queue a process, and follows it to its end. */
#ifndef NIGHTLOG_SERVICE_SUPERVISOR_H
#define NIGHTLOG_SERVICE_SUPERVISOR_H

#include "run/cancel.h"
#include "service/queue.h"

struct supervisor; /* One a process: it takes SIGCHLD. */

struct supervisor_config { /* Borrowed, with all it points to, until supervisor_close(). */
    struct queue *queue;
    size_t jobs;
    char *const *flags;          /* For every worker. Ends with NULL. */
    void (*halt)(void *context); /* Called, on the supervisor's thread, if it cannot go on. */
    void *context;
};

/* The caller owns *out, which is NULL on failure. */
MUST_CHECK enum status supervisor_start(const struct supervisor_config *config,
                                        struct supervisor **out, struct error *err);

/* A signal handler or any thread may call these two. */
void supervisor_wake(struct supervisor *supervisor); /* The queue has changed. */
/* Starts no more tasks and cancels those at work. Called again, it kills their workers. */
void supervisor_stop(struct supervisor *supervisor, enum cancel_cause cause);

/* Why a task cannot get on, or NULL. It names nothing of any task. Any thread may ask. */
const char *supervisor_stall(const struct supervisor *supervisor);

/* Waits until it has stopped and every worker is gone. Fails with the reason if it halted. */
MUST_CHECK enum status supervisor_wait(struct supervisor *supervisor, struct error *err);
void supervisor_close(struct supervisor *supervisor); /* After that. Accepts NULL. */

#endif
