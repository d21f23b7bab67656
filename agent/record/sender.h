/* The one loop that sends commits to the log, and a thread that runs it for a live run. */
#ifndef NIGHTLOG_RECORD_SENDER_H
#define NIGHTLOG_RECORD_SENDER_H

#include "record/destination.h"

struct send_job {
    struct destination *destination;
    const char *spool; /* For messages. */
    /* Notes that the log has the batch, which is empty at first, and replaces it with the next. An
     * empty one ends the loop. */
    enum status (*next_batch)(void *context, struct commit_batch *batch, struct error *err);
    void *context;
};

/* ST_UNAVAILABLE: the retries are used up. ST_CONFLICT: the log has another run of this name.
 * ST_DENIED: it refuses the key. ST_INVALID: it misbehaved. */
MUST_CHECK enum status send_batches(const struct send_job *job, struct retry retry,
                                    struct error *err);

struct sender; /* Thread-safe. */

struct sender_config { /* The callbacks run on the sender's thread, with job.context. */
    struct send_job job;
    uint64_t delivered;                 /* How many of the run's commits the log has already. */
    void (*on_delivery)(void *context); /* After each batch. */
    void (*on_outage)(void *context);   /* Again and again while the log is down. */
};

/* The thread blocks all signals, and retries for as long as the log is down, in silence. The caller
 * owns *out, which is NULL on failure. */
MUST_CHECK enum status sender_start(const struct sender_config *config, struct sender **out,
                                    struct error *err);
void sender_wake(struct sender *sender); /* There is more to send. */
/* Waits until the log has the run's first `count` commits, and tells the user of an outage. Any
 * failure of the loop is final, and every later call returns it. */
MUST_CHECK enum status sender_wait(struct sender *sender, uint64_t count,
                                   const struct retry_policy *policy, struct error *err);
/* Gives up a request that is under way, within a second, and frees the sender. Accepts NULL. */
void sender_stop(struct sender *sender);

#endif
