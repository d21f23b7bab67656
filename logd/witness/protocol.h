/* The messages of c2sp.org/tlog-witness. */
#ifndef NIGHTLOG_WITNESS_PROTOCOL_H
#define NIGHTLOG_WITNESS_PROTOCOL_H

#include "core/receipt.h"

#define WITNESS_ADD_PATH "/add-checkpoint"
#define WITNESS_SIZE_TYPE "text/x.tlog.size"
#define WITNESS_MAX_BYTES (NOTE_MAX_BYTES + 4096)

struct witness_request {
    uint64_t old_size;
    struct merkle_proof proof;
    struct bytes checkpoint; /* A view into the input, not parsed. */
};

MUST_CHECK enum status witness_request_parse(struct bytes in, struct witness_request *out,
                                             struct error *err);
void witness_request_encode(const struct witness_request *request, struct buffer *out);

/* What names a log in the monitoring route, /<this>/checkpoint. */
struct hash_hex witness_origin_hash(struct bytes origin);

#endif
