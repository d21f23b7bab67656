/* How a recorder takes secrets out of what it signs. What counts as one is its owner's choice. */
#ifndef NIGHTLOG_RECORD_MASKER_H
#define NIGHTLOG_RECORD_MASKER_H

#include "core/buffer.h"

struct masker {
    /* Appends the text with each secret replaced. Runs on the thread that adds the commit. */
    enum status (*mask)(void *context, struct bytes text, struct buffer *out, struct error *err);
    void *context;
};

/* Appends a well-formed CBOR value with all its text and byte strings masked, keys included. */
MUST_CHECK enum status masker_apply(struct masker masker, struct bytes value, struct buffer *out,
                                    struct error *err);

#endif
