/* Counts retries, and notices when a model goes round in circles. */
#ifndef NIGHTLOG_DRIVERS_LOOP_ATTEMPTS_H
#define NIGHTLOG_DRIVERS_LOOP_ATTEMPTS_H

#include "core/hash.h"

#define ATTEMPTS_MAX_RETRIES 3
#define ATTEMPTS_MEMORY 64

struct run_result;

struct attempts {    /* Starts as {0}. A call is known by the hash of its tool and what it runs. */
    size_t failures; /* Failed steps in a row since the last success or new plan. */
    struct hash failed_calls[1 + ATTEMPTS_MAX_RETRIES];
    uint64_t repeats;                  /* Tries in a row that brought nothing new. */
    struct hash seen[ATTEMPTS_MEMORY]; /* The last different steps, each with its result. */
    size_t seen_count;
};

/* Which retry the next call is, from 1. 0 if it is none. */
uint64_t attempts_retry_number(const struct attempts *attempts);
/* The retries are used up. The next call starts a new plan, and so is none of those that failed. */
bool attempts_need_plan(const struct attempts *attempts);
bool attempts_allow(const struct attempts *attempts, const struct hash *call);

void attempts_add_step(struct attempts *attempts, const struct hash *call,
                       const struct run_result *result);

#endif
