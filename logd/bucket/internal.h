/* What the files of a bucket's daemon share. */
#ifndef NIGHTLOG_BUCKET_INTERNAL_H
#define NIGHTLOG_BUCKET_INTERNAL_H

#include "bucket/bucket.h"
#include "bucket/job.h"

#define HEARTBEATS_PER_LEASE 5

struct bucket {
    struct shared_store shared;
    const struct address *address;
    const struct log_config *config;
    uint64_t lease_ms;
    char id[HEAD_ID_BYTES];
    struct s3 *s3;
    /* A second connection, for uploading batches. Meanwhile heartbeats go over `s3`. */
    struct s3 *uploads;

    /* The last head that was read or written. In the writer it matches both the bucket and the
     * local log. */
    struct head head;
    struct etag etag;
    bool writes;

    /* Used while following. */
    uint64_t asked_ms;
    uint64_t unchanged_since_ms;
    uint64_t no_claim_until_ms; /* After its own folder has failed, others get the first try. */
    uint64_t kept_witnessed_size;

    /* Used while writing. */
    uint64_t serial; /* For the next object's name. */
    uint64_t heartbeat_ms, witnessed_ms;
    struct part_writer *batch;
    struct job job;
    uint64_t sweep_at_ms, rest_until_ms;
    uint64_t erased_for_good; /* head.erased, as of the last sweep. */

    /* For any thread. */
    _Atomic uint64_t lease_ends_ms; /* Nobody takes over before then. 0 for a follower. */
    _Atomic uint64_t current_at_ms; /* The local log has all that the bucket had at this time. */
    atomic_bool wanted, failing;
    pthread_mutex_t lock;
    struct error why_not; /* Why it does not write. */
};

/* bucket.c */

/* Becomes a follower. Prints the reason, unless it is the same as last time. */
void bucket_stand_by(struct bucket *bucket, const char *why);

/* follower.c */

MUST_CHECK enum status follower_read_head(struct bucket *bucket, struct error *err);
/* Whether the head, as just read, is free to be claimed. */
bool follower_may_claim(const struct bucket *bucket);
void follower_maintain(struct bucket *bucket, struct log *log);

/* writer.c */

/* Swaps bucket->head in. After any failure it is a follower, and knows nothing of the head. */
MUST_CHECK enum status writer_swap(struct bucket *bucket, struct error *err);
/* The log must have just caught up. */
MUST_CHECK enum status writer_claim(struct bucket *bucket, struct error *err);
void writer_heartbeat(struct bucket *bucket); /* Renews the lease, if that is due. */
MUST_CHECK enum status writer_maintain(struct bucket *bucket, struct log *log, struct error *err);
MUST_CHECK enum status writer_add_group(void *context, const struct group *group,
                                        struct error *err);
MUST_CHECK enum status writer_erase(void *context, struct log *log, struct error *err);

#endif
