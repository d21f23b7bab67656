/* Cuts a stream into lines as it arrives, however it was saved: CRLF, byte-order marks and UTF-16
 * are fine. No I/O. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_SPLITTER_H
#define NIGHTLOG_DRIVERS_REPORTED_SPLITTER_H

#include "core/buffer.h"

struct splitter { /* Starts as {.max_bytes = the longest line}. */
    size_t max_bytes;
    uint64_t number; /* Of the line last taken, from 1. */
    bool ended;      /* Set this when the stream has ended. */

    struct buffer held;
    size_t start;    /* In `held`: where the next line begins, */
    size_t searched; /* and how far it is known to have no end. */
    bool overlong;   /* Its beginning has been dropped. */
    const struct splitter_encoding *encoding;
};

void splitter_feed(struct splitter *splitter, struct bytes piece);

/* Replaces *line with the next one, in UTF-8 and without the space around it. ST_NOT_FOUND: there
 * is no whole line yet, or none left. ST_TOO_BIG and ST_MALFORMED blame that line alone. */
MUST_CHECK enum status splitter_next(struct splitter *splitter, struct buffer *line,
                                     struct error *err);

void splitter_free(struct splitter *splitter);

#endif
