/* The hosts that steps could not reach, for the summary to say what would help. */
#ifndef NIGHTLOG_RUN_REFUSALS_H
#define NIGHTLOG_RUN_REFUSALS_H

#include "sandbox/events.h"

struct run;

/* The first few of each. A step chose them, but each is a valid host and holds no secret. */
struct refusals {
    struct strings unlisted; /* As values for --allow-host. */
    struct strings bypassed; /* Allowed, but a program went for them without the proxy. */
};

/* For each attempt of the class SANDBOX_NETWORK. One thread at a time. */
void refusals_note(struct run *run, const struct sandbox_attempt *attempt);

const struct refusals *run_refusals(const struct run *run); /* After run_end(). */

#endif
