/* Bytes that are only appended to, and move to an unnamed temporary file once they are many. */
#ifndef NIGHTLOG_SOURCE_SPILL_BUFFER_H
#define NIGHTLOG_SOURCE_SPILL_BUFFER_H

#include "core/buffer.h"

struct spill_buffer { /* Starts as {0}. */
    struct buffer tail;
    uint64_t file_size; /* The file is open if this is above 0. */
    int fd;
};

MUST_CHECK enum status spill_buffer_append(struct spill_buffer *buf, struct bytes data,
                                           struct error *err);
uint64_t spill_buffer_size(const struct spill_buffer *buf);
/* The range must lie within the buffer. */
MUST_CHECK enum status spill_buffer_read(const struct spill_buffer *buf, uint64_t offset, void *out,
                                         size_t len, struct error *err);
void spill_buffer_free(struct spill_buffer *buf);

#endif
