/* The format of a spool file (spec/records.md). No I/O. */
#ifndef NIGHTLOG_RECORD_SPOOL_H
#define NIGHTLOG_RECORD_SPOOL_H

#include "record/chain.h"

/* Begins a file. Every commit of `delivered` is in the log. */
void spool_put_header(struct buffer *out, const char *origin, const uint8_t signer[KEY_BYTES],
                      const struct chain *delivered);
/* `items` is one or more commits, each followed by its blobs as CBOR byte strings. */
void spool_put_items(struct buffer *out, struct bytes items);
/* The log has acknowledged the run's first `count` commits. */
void spool_put_delivered(struct buffer *out, uint64_t count);

struct spool_item { /* Views into the input. */
    struct commit commit;
    struct bytes blobs; /* Still encoded, as a request carries them. */
};

MUST_CHECK enum status spool_take_item(struct bytes *items, struct spool_item *out,
                                       struct error *err);

struct spool_contents {
    struct bytes origin; /* These two are views into the input. */
    struct bytes signer;
    struct chain chain;
    uint64_t delivered;
    struct buffer pending; /* The items that follow the delivered ones. */
    /* The rest of the file is a write that a crash cut short. 0 if that is the header. */
    size_t whole_bytes;
};

/* ST_MALFORMED: damage. ST_NEWER: a later format. Free out->pending in either case. */
MUST_CHECK enum status spool_parse(struct bytes in, struct spool_contents *out, struct error *err);

#endif
