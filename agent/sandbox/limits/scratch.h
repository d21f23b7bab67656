/* A view from outside on a running sandbox's folders in memory, and on its /proc. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_SCRATCH_H
#define NIGHTLOG_SANDBOX_LIMITS_SCRATCH_H

#include "sandbox/settings.h"

#include <stdatomic.h>

/* Once it is open, any thread may use it. */
struct scratch {
    int proc;
    int folders[SCRATCH_FOLDER_COUNT]; /* -1 for one that is on disk. */
    atomic_bool found_full[SCRATCH_FOLDER_COUNT];
};

void scratch_init(struct scratch *scratch);
/* Before any step runs, while the paths under its root can still be trusted. Sets errno. */
MUST_CHECK bool scratch_open(struct scratch *scratch, const struct settings *settings, int root);
/* Reports each folder that has become full as that step's doing. Returns the bytes in all of them.
 */
uint64_t scratch_check(struct scratch *scratch, const struct sandbox_sink *sink, uint64_t step);
void scratch_close(struct scratch *scratch);

#endif
