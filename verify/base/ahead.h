/* Calls batches_next() on a thread of its own, a bounded way ahead of the caller. For scan.c. */
#ifndef NIGHTLOG_BASE_AHEAD_H
#define NIGHTLOG_BASE_AHEAD_H

#include "base/batches.h"

struct ahead;

/* Borrows `batches` until ahead_stop(). NULL if there is no thread or memory to be had. */
struct ahead *ahead_start(struct batches *batches);
/* Gives what batches_next() would, in the same order: a failure follows every batch before it. */
MUST_CHECK enum status ahead_next(struct ahead *ahead, const struct scan_batch **out,
                                  struct error *err);
void ahead_stop(struct ahead *ahead); /* Accepts NULL. */

#endif
