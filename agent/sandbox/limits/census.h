/* What runs in a sandbox uses, as read from outside through the sandbox's own /proc. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_CENSUS_H
#define NIGHTLOG_SANDBOX_LIMITS_CENSUS_H

#include "core/bytes.h"

#include <sys/types.h>

/* In each of these, `proc` is a descriptor of that folder. */

struct census {
    bool busy; /* Some process is not asleep. */
    uint64_t cpu_ms;
};

struct census census_take(int proc);

/* Memory that cannot be dropped, given that files in memory take scratch_bytes. Up to limit_bytes
 * it is a cheap upper bound; above, shared pages count once. */
uint64_t census_memory(int proc, uint64_t scratch_bytes, uint64_t limit_bytes);

/* The space on this device held by files that are open but deleted, which no walk finds. */
uint64_t census_deleted_files(int proc, dev_t device);

#endif
