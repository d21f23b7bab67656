/* The threads of a step, and what can be said about them when it is stopped. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_THREADS_H
#define NIGHTLOG_SANDBOX_OBSERVE_THREADS_H

#include "sandbox/observe/observer.h"

struct thread {
    struct event event;    /* Its ID; and, unless `call` is NULL, the call that it is in. */
    unsigned stops_to_see; /* While above 0, it stops at every call. */
};

/* Starts as {0}. Oldest first. A pointer into it lasts until it next changes. */
struct threads {
    struct thread *items;
    size_t count;
};

struct thread *threads_get(struct threads *threads, pid_t tid); /* Adds it; NULL without memory. */
void threads_remove(struct threads *threads, pid_t tid);
void threads_free(struct threads *threads);

/* The thread most likely to be why the step has not ended: the busiest that is running, or else
 * the first thread of the newest process. 0 if there is none but `init`. */
pid_t threads_pick_culprit(const struct threads *threads, pid_t init);
/* Records every process but `init` as a leftover. */
void threads_record_leftovers(const struct threads *threads, pid_t init, struct evidence_log *log);

#endif
