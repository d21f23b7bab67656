/* The bytes of a blob pack: a header, then blobs compressed one by one (spec/storage.md). */
#ifndef NIGHTLOG_BASE_PACK_H
#define NIGHTLOG_BASE_PACK_H

#include "core/blob.h"

#define PACK_HEADER_BYTES 12
#define PACK_MAX_FRAME_BYTES (BLOB_MAX_BYTES + 64 * 1024)

struct pack_position {
    uint32_t pack; /* The file's number. */
    uint32_t offset;
};

struct blob_location {
    struct pack_position at;
    uint32_t length; /* As stored. 0: never stored, because it had been erased. */
};

bool pack_position_before(struct pack_position a, struct pack_position b);
/* The bytes at that location of a pack that is in memory. False if it ends before. */
MUST_CHECK bool pack_frame_at(struct bytes pack, const struct blob_location *location,
                              struct bytes *out);

void pack_header_encode(struct buffer *out);
/* Reads the start of `in`. ST_INVALID if it is damaged, ST_NEWER for a later version. */
MUST_CHECK enum status pack_header_check(struct bytes in, struct error *err);

/* Each appends to `out`, and is thread-safe. Expanding gives ST_GONE for a frame that is all
 * zeroes and ST_INVALID for any other that is not one; the caller checks the blob's hash. */
MUST_CHECK enum status pack_compress(struct bytes blob, struct buffer *out, struct error *err);
MUST_CHECK enum status pack_expand(struct bytes frame, struct buffer *out, struct error *err);

#endif
