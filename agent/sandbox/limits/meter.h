/* Measures what the kernel does not limit by itself, and adds up what a step used. */
#ifndef NIGHTLOG_SANDBOX_LIMITS_METER_H
#define NIGHTLOG_SANDBOX_LIMITS_METER_H

#include "sandbox/job.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/limits/growth.h"
#include "sandbox/limits/scratch.h"

/* The size of the steps' files on disk, over a whole run. */
struct disk_account {
    struct disk_baseline baseline;
    uint64_t allowed_bytes;  /* The baseline and the limit. */
    uint64_t accepted_bytes; /* When the last step ended. It may be more than is allowed. */
    uint64_t measured_bytes; /* The last time. It may be too much, but then is within the limit. */
    uint64_t measured_free_bytes; /* The room on their disk at that time, */
    uint64_t measured_ms;         /* which is by clock_steady_ms(). */
    /* At the last walk: the size of the files that have a name, and the room on their disk. */
    uint64_t walked_bytes;
    uint64_t free_bytes;
    uint64_t growth_bytes; /* The most that they can have grown since. */
};

/* Sets it from the files as they are now. `workspace_bytes` and `baseline` are as in
 * sandbox_config. */
MUST_CHECK enum status disk_account_open(const struct settings *settings, uint64_t workspace_bytes,
                                         struct disk_baseline baseline, struct disk_account *out,
                                         struct error *err);

/* Whether a poll may leave out the measure, which reads every process's open files. It may if the
 * last one is recent, and the limit is far off even if the steps took all that the disk has lost.
 */
bool disk_account_can_wait(const struct disk_account *disk, uint64_t free_bytes, uint64_t now_ms);

/* The caller sets the pointers, which are borrowed, and zeroes the rest. One thread at a time. */
struct meter {
    const struct settings *settings;
    const struct cgroup *cgroup;
    struct scratch *scratch;
    struct disk_account *disk;
    struct growth *growth;
    uint64_t next_poll_ms; /* By clock_steady_ms(). */
    uint64_t next_disk_poll_ms;
    bool disk_reported; /* What the culprit writes until it is dead is no further excess. */
    /* Of the step that is executing. */
    bool shared;
    struct cgroup_usage usage_before;
    uint64_t peak_memory_bytes;
    uint64_t cpu_before_ms;
    _Atomic uint64_t cpu_ms;
};

struct reading {
    enum {
        EXCESS_NONE,
        EXCESS_MEMORY,
        EXCESS_DISK,
    } excess;
    char detail[48];
    bool measured_disk;
    uint64_t growth_bytes; /* Since the disk was measured before. */
};

/* Before each step. If it is `shared` with earlier steps' processes, a full folder and throttling
 * are reported as no step's doing. */
void meter_begin(struct meter *meter, bool shared);
/* From next_poll_ms on, while anything runs. A folder in memory that is full is reported as that
 * step's doing. Who passed another limit is for the caller to say. */
MUST_CHECK enum status meter_poll(struct meter *meter, uint64_t step, struct reading *out,
                                  struct error *err);
/* Once whoever passed the disk limit is dead: from here on, only further growth is an excess. */
MUST_CHECK enum status meter_accept_excess(struct meter *meter, struct error *err);
/* Before a step is killed, since its processes take their CPU times with them. Thread-safe. */
void meter_read_cpu(struct meter *meter);
/* Once the step has ended, with its wall_ms in *result: adds what it used, and takes a reading. */
MUST_CHECK enum status meter_finish(struct meter *meter, const struct job *job,
                                    struct sandbox_result *result, struct reading *out,
                                    struct error *err);
/* Takes only that reading. */
MUST_CHECK enum status meter_check_disk(struct meter *meter, struct reading *out,
                                        struct error *err);
/* The same at any other time: the size that the last step left stays the one that is accepted. */
MUST_CHECK enum status meter_measure_disk(struct meter *meter, struct reading *out,
                                          struct error *err);

#endif
