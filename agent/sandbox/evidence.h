/* Gathers the attempts of one step into a bounded summary. */
#ifndef NIGHTLOG_SANDBOX_EVIDENCE_H
#define NIGHTLOG_SANDBOX_EVIDENCE_H

#include "sandbox/sandbox.h"

#include <pthread.h>

/* Safe to share between threads. */
struct evidence_log {
    pthread_mutex_t lock;
    struct sandbox_evidence *classes; /* Borrowed: those of the step's result. */
};

/* Copies the attempt. A NULL string stands for "", a count of 0 for 1 and a time of 0 for now.
 * Without memory for the strings, it is still counted. */
void evidence_add(struct evidence_log *log, enum sandbox_class class,
                  const struct sandbox_attempt *attempt);
/* Whether evidence_add() would keep more of the attempt than its count. */
bool evidence_would_describe(struct evidence_log *log, enum sandbox_class class,
                             const struct sandbox_attempt *attempt);

/* A copy with the same defaults, which attempt_free() frees. */
MUST_CHECK bool attempt_copy(struct sandbox_attempt *out, const struct sandbox_attempt *attempt);
void attempt_free(struct sandbox_attempt *attempt);

#endif
