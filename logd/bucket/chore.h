/* The writer's slow work, one piece at a time on a thread of its own. A chore works from a copy of
 * the head and never swaps it: what it makes counts only once the writer has put it there. */
#ifndef NIGHTLOG_BUCKET_CHORE_H
#define NIGHTLOG_BUCKET_CHORE_H

#include "bucket/objects.h"

#include <pthread.h>
#include <stdatomic.h>

enum chore_kind {
    CHORE_MERGE, /* Joins small parts, and moves a full one to the catalog. */
    CHORE_ERASE, /* Makes copies of parts, without the erased blobs. */
    CHORE_SWEEP, /* Deletes the objects that no head will ever name again. */
};

struct chore {
    enum chore_kind kind;
    struct s3 *s3;
    uint64_t part_bytes;
    uint64_t serial;     /* For all that it writes. Later ones are not its to delete. */
    struct head head;    /* One that the bucket has had. Gets the new catalog and parts. */
    size_t part_count;   /* How many parts that head had. */
    struct table erased; /* Blob hash => uint64_t, the index of the first commit to name it. */
    struct error outcome;

    pthread_t thread;
    bool running;
    atomic_bool done, cancelled;
};

bool chore_merge_is_due(const struct head *head, uint64_t part_bytes);

MUST_CHECK enum status chore_start(struct chore *chore, struct error *err);
void chore_join(struct chore *chore);  /* Waits for it, if it is running. */
void chore_clear(struct chore *chore); /* Frees `head` and `erased`. */

#endif
