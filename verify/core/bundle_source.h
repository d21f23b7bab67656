/* A bundle as a source, read in one pass. It checks the order of the items (spec/bundle.md). */
#ifndef NIGHTLOG_CORE_BUNDLE_SOURCE_H
#define NIGHTLOG_CORE_BUNDLE_SOURCE_H

#include "core/source.h"

struct byte_stream {
    const char *name; /* For messages. */
    /* Gives the next `size` bytes, or fewer only at the end. */
    enum status (*read)(void *context, uint8_t *out, size_t size, size_t *got, struct error *err);
    void (*close)(void *context);
    void *context;
};

/* Takes over the stream. The caller closes *out, also on failure. */
MUST_CHECK enum status bundle_source_open(struct byte_stream stream, struct source **out,
                                          struct error *err);

#endif
