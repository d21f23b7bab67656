/* Bytes that are only appended to, and move to an unnamed temporary file once they are many. */
#ifndef NIGHTLOG_SOURCE_SPOOL_H
#define NIGHTLOG_SOURCE_SPOOL_H

#include "core/buffer.h"

struct spool { /* Starts as {0}. */
    struct buffer tail;
    uint64_t file_size; /* The file is open if this is above 0. */
    int fd;
};

MUST_CHECK enum status spool_append(struct spool *spool, struct bytes data, struct error *err);
uint64_t spool_size(const struct spool *spool);
/* The range must lie within the spool. */
MUST_CHECK enum status spool_read(const struct spool *spool, uint64_t offset, void *out, size_t len,
                                  struct error *err);
void spool_free(struct spool *spool);

#endif
