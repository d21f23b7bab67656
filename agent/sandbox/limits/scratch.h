/* A view from outside on a running step's folders in memory, and on its /proc. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_SCRATCH_H
#define NIGHTLOG_SANDBOX_LIMITS_SCRATCH_H

#include "sandbox/evidence.h"
#include "sandbox/settings.h"

#include <stdatomic.h>

/* Once it is open, any thread may use it. */
struct scratch {
    int proc;
    int folders[SCRATCH_FOLDER_COUNT];
    atomic_bool found_full[SCRATCH_FOLDER_COUNT];
};

void scratch_init(struct scratch *scratch);
/* Before the step runs, while the paths under its root can still be trusted. Sets errno. */
MUST_CHECK bool scratch_open(struct scratch *scratch, int root);
/* Records each folder that is full, once. Returns the bytes in all of them. */
uint64_t scratch_check(struct scratch *scratch, struct evidence_log *log);
void scratch_close(struct scratch *scratch);

#endif
