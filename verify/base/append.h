/* The body of POST /v1/commits: commits, then their blobs. To write one, join the entries and add
 * each blob with dcbor_put_bytes(). */
#ifndef NIGHTLOG_BASE_APPEND_H
#define NIGHTLOG_BASE_APPEND_H

#include "core/commit.h"
#include "core/table.h"

#define APPEND_MAX_BYTES (32 * 1024 * 1024)
#define APPEND_MAX_COMMITS 1000

struct append_blob {
    uint64_t length;   /* Of the content, as the commits state it. */
    struct bytes blob; /* Empty if it was left out, which only an erased one may be. */
};

struct append { /* Views into the request. */
    struct commit *commits;
    size_t count;
    struct table blobs; /* Each blob that a commit names: hash => struct append_blob. */
};

/* Checks that the commits are consecutive ones of one run, and that each blob sent is named, has
 * its stated length and comes once. Checks no signature. Free *out in either case. */
MUST_CHECK enum status append_parse(struct bytes in, struct append *out, struct error *err);
void append_free(struct append *append);

#endif
