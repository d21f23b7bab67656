/* The writer's background jobs, which run one at a time on a thread of their own. A job works from
 * a copy of the head and never swaps it. Its result counts only once the writer has put it in the
 * head. */
#ifndef NIGHTLOG_BUCKET_JOB_H
#define NIGHTLOG_BUCKET_JOB_H

#include "bucket/objects.h"

#include <pthread.h>
#include <stdatomic.h>

enum job_kind {
    JOB_MERGE, /* Joins small parts, and moves a full one to the catalog. */
    JOB_ERASE, /* Makes copies of parts, without the erased blobs. */
    JOB_SWEEP, /* Deletes the objects that no head will ever name again. */
};

struct job {
    enum job_kind kind;
    struct s3 *s3;
    uint64_t part_bytes;
    /* In the names of the objects that it writes. It must not delete objects with a later one. */
    uint64_t serial;
    /* A copy of a head that was stored. The job puts its new catalog and parts here. */
    struct head head;
    size_t part_count;   /* How many parts that head had. */
    struct table erased; /* Blob hash => uint64_t, the index of the first commit to name it. */
    struct error outcome;

    pthread_t thread;
    bool running;
    atomic_bool done, cancelled;
};

bool job_merge_is_due(const struct head *head, uint64_t part_bytes);

MUST_CHECK enum status job_start(struct job *job, struct error *err);
void job_join(struct job *job);  /* Waits for it, if it is running. */
void job_clear(struct job *job); /* Frees `head` and `erased`. */

#endif
