/* The admission rules and the blobs of a whole log, entry by entry, in bounded memory. What cannot
 * be judged on the spot is set aside until replay_finish(). */
#ifndef NIGHTLOG_SOURCE_REPLAY_H
#define NIGHTLOG_SOURCE_REPLAY_H

#include "core/admission.h"
#include "core/table.h"
#include "source/pool.h"
#include "source/row_index.h"
#include "source/spill_buffer.h"

struct listed_run {
    char name[RUN_NAME_MAX_BYTES + 1];
    struct run_head head;
    uint64_t commits; /* 0 for one that is new. */
    uint64_t first_index;
    uint64_t last_time_ms;
    struct evidence_totals totals;
    const char *status; /* From commit_seal_status(), or NULL. */
    bool reported;
};

struct blob_store {
    /* Replaces `out` with blob i of the entry in hand. ST_NOT_FOUND or ST_GONE if it is not there,
     * and ST_INVALID if something else is. */
    enum status (*read)(void *context, size_t i, const struct hash *hash, struct buffer *out,
                        struct error *err);
    void *context;
};

struct replay { /* It points into itself, so it must stay where it is. */
    struct admission rules;
    struct pool *pool;
    struct spill_table *runs; /* Hash of the name => struct listed_run */
    struct row_index rows;
    uint64_t size, run_count, open_count, blob_count;
    uint64_t missing_blobs; /* With no proved erasure; known after replay_finish(). */
    struct error first_gap;

    struct spill_buffer ids; /* Of every entry so far. */
    struct table parents;    /* Not yet looked up: ID => index of the first commit that names it. */
    struct spill_buffer
        bad_blobs; /* Missing or wrong ones, which a later erasure may yet excuse. */
    struct buffer blob;
};

/* Borrows the origin and the pool, which gets the signatures. Free *replay in either case. */
MUST_CHECK enum status replay_start(struct replay *replay, struct bytes origin, struct pool *pool,
                                    struct error *err);
/* Takes the log's next entry. ST_NEWER counts only once the caller has proved that entry. */
MUST_CHECK enum status replay_entry(struct replay *replay, struct bytes entry,
                                    struct blob_store blobs, struct error *err);
MUST_CHECK enum status replay_finish(struct replay *replay, struct error *err);
void replay_free(struct replay *replay); /* Accepts {0}. */

#endif
