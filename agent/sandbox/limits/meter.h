/* Polls the limits that the kernel does not enforce, and adds up what a step used. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_METER_H
#define NIGHTLOG_SANDBOX_LIMITS_METER_H

#include "sandbox/limits/cgroup.h"
#include "sandbox/limits/scratch.h"

/* The size of the workspace over a whole run. */
struct disk_account {
    uint64_t allowed_bytes; /* Its first size and the limit. */
    uint64_t used_bytes;    /* When the last step ended. */
};

/* The caller sets the pointers, which are borrowed, and zeroes the rest. */
struct meter {
    const struct settings *settings;
    const struct cgroup *cgroup;
    struct scratch *scratch;
    struct evidence_log *log;
    struct disk_account *disk;

    uint64_t next_poll_ms; /* By clock_steady_ms(). */
    uint64_t next_disk_poll_ms;
    uint64_t peak_memory_bytes;
    uint64_t cpu_ms;
    bool over_disk;
};

/* While the step runs, from next_poll_ms on. *over: it has passed a limit, and must be killed. */
MUST_CHECK enum status meter_poll(struct meter *meter, bool *over, struct error *err);
/* Before a step is killed, since its processes then take their CPU times with them. */
void meter_read_cpu(struct meter *meter);
/* Once the step is gone, with its wall_ms and output in *result. The usage already there counts
 * where no cgroup knows better. */
MUST_CHECK enum status meter_finish(struct meter *meter, struct sandbox_result *result,
                                    struct error *err);

#endif
