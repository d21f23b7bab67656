/* Counts retries, and notices when a model goes round in circles. */
#ifndef NIGHTLOG_DRIVERS_LOOP_STREAK_H
#define NIGHTLOG_DRIVERS_LOOP_STREAK_H

#include "core/hash.h"

#define STREAK_MAX_RETRIES 3
#define STREAK_MEMORY 64

struct run_result;

struct streak {      /* Starts as {0}. A call is known by the hash of its tool and what it runs. */
    size_t failures; /* Failed steps in a row since the last success or new plan. */
    struct hash failed_calls[1 + STREAK_MAX_RETRIES];
    uint64_t repeats;                /* Tries in a row that brought nothing new. */
    struct hash seen[STREAK_MEMORY]; /* The last different steps, each with its result. */
    size_t seen_count;
};

/* Which retry the next call is, from 1. 0 if it is none. */
uint64_t streak_attempt(const struct streak *streak);
/* The retries are used up. The next call starts a new plan, and so is none of those that failed. */
bool streak_needs_plan(const struct streak *streak);
bool streak_allows(const struct streak *streak, const struct hash *call);

void streak_add_step(struct streak *streak, const struct hash *call,
                     const struct run_result *result);

#endif
