/* Fetches blobs from a log, many to a request. Nothing here is verified. */
#ifndef NIGHTLOG_SOURCE_REMOTE_BLOBS_H
#define NIGHTLOG_SOURCE_REMOTE_BLOBS_H

#include "base/blob_batch.h"
#include "base/log_client.h"

struct remote_blobs { /* Starts as {.client = …}, which it borrows. */
    struct log_client *client;
    /* The entry whose blobs are wanted now, and then those whose blobs will be. Set by the caller.
     */
    const struct bytes *entries;
    size_t entry_count;

    bool one_by_one; /* A batch has failed, as it does on a mirror without that route. */
    struct blob_batch batch;
    struct bytes blobs[BLOB_BATCH_MAX];
    struct buffer reply, single;
};

/* Blob `i` of entries[0]. *out lasts until the next call. ST_GONE or ST_NOT_FOUND if the log does
 * not hand it over. */
MUST_CHECK enum status remote_blobs_get(struct remote_blobs *self, size_t i,
                                        const struct hash *hash, struct bytes *out,
                                        struct error *err);
void remote_blobs_free(struct remote_blobs *self);

#endif
