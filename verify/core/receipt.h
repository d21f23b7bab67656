/* Receipts (c2sp.org/tlog-proof): an index, an inclusion proof and a checkpoint. */
#ifndef NIGHTLOG_CORE_RECEIPT_H
#define NIGHTLOG_CORE_RECEIPT_H

#include "core/policy.h"

#define RECEIPT_MAX_BYTES (2 * NOTE_MAX_BYTES)

struct receipt {
    uint64_t index;
    struct merkle_proof proof;
    struct bytes checkpoint; /* A view into the input. */
};

/* Checks the form alone. ST_NEWER for a later version of the format. */
MUST_CHECK enum status receipt_parse(struct bytes in, struct receipt *out, struct error *err);
void receipt_encode(const struct receipt *receipt, struct buffer *out);

/* Checks the checkpoint as policy_verify() does, and that it holds this leaf at the index. */
MUST_CHECK enum status receipt_verify(const struct receipt *receipt, const struct hash *leaf,
                                      const struct policy *policy, struct verified_checkpoint *out,
                                      struct error *err);

/* A proof as one base64 hash a line. Taking stops before an empty line, or at the end. */
MUST_CHECK enum status proof_take_lines(struct bytes *in, struct merkle_proof *out,
                                        struct error *err);
void proof_append_lines(const struct merkle_proof *proof, struct buffer *out);

#endif
