/* Blobs: salted content that commits name by hash, so that it can be erased or withheld. */
#ifndef NIGHTLOG_CORE_BLOB_H
#define NIGHTLOG_CORE_BLOB_H

#include "core/hash.h"

#define BLOB_SALT_BYTES 16
#define BLOB_MAX_CONTENT_BYTES (8 * 1024 * 1024)
#define BLOB_MAX_BYTES (BLOB_SALT_BYTES + BLOB_MAX_CONTENT_BYTES)

struct blob_ref { /* As a commit names a blob. */
    struct bytes name;
    struct hash hash;
    uint64_t length; /* Of the content. */
};

struct hash blob_hash(struct bytes blob);

/* ST_INVALID unless both the hash and the length match. `content` may be NULL. */
MUST_CHECK enum status blob_check(struct bytes blob, const struct blob_ref *ref,
                                  struct bytes *content, struct error *err);

#endif
