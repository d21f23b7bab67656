/* Checks signatures on all cores while the caller reads on. */
#ifndef NIGHTLOG_SOURCE_POOL_H
#define NIGHTLOG_SOURCE_POOL_H

#include "core/check.h"

struct pool; /* Fed by one thread. */

struct pool *pool_create(void); /* NULL if memory ran out. */

/* Copies `data`. Fails, so that the caller can stop early, once an earlier job has. */
MUST_CHECK enum status pool_submit(struct pool *pool, struct job job, struct bytes data,
                                   struct error *err);

/* Waits for every job and frees the pool. Returns the failure of the earliest job that failed, or
 * else `st`, the caller's own result, with *err untouched. Accepts NULL. */
MUST_CHECK enum status pool_finish(struct pool *pool, enum status st, struct error *err);

/* The two calls above, for check_run(), which then frees the pool. */
struct job_runner pool_runner(struct pool *pool);

#endif
