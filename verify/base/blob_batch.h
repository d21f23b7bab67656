/* The query and the reply of GET /v1/blobs, which spares a reader one round trip for each blob. */
#ifndef NIGHTLOG_BASE_BLOB_BATCH_H
#define NIGHTLOG_BASE_BLOB_BATCH_H

#include "core/blob.h"

#define BLOB_BATCH_MAX 100             /* Its URL then fits the 8 KiB that proxies allow. */
#define BLOB_BATCH_BYTES (1024 * 1024) /* A reply that has reached this takes no further blob. */
#define BLOB_BATCH_MAX_REPLY_BYTES (BLOB_BATCH_BYTES + BLOB_MAX_BYTES + 5 + BLOB_BATCH_MAX)

struct blob_batch {
    size_t count;
    struct hash hashes[BLOB_BATCH_MAX];
};

/* The value of the parameter `hashes`. */
void blob_batch_encode_query(const struct blob_batch *batch, struct buffer *out);
MUST_CHECK enum status blob_batch_parse_query(struct bytes in, struct blob_batch *out,
                                              struct error *err);

/* Sets one view for each of the `count` that were asked for, empty where the log left it out.
 * The caller checks their hashes. */
MUST_CHECK enum status blob_batch_parse_reply(struct bytes in, size_t count, struct bytes *out,
                                              struct error *err);

#endif
