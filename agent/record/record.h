/* A commit before it is signed: as a caller describes it, and then masked and encoded. */
#ifndef NIGHTLOG_RECORD_RECORD_H
#define NIGHTLOG_RECORD_RECORD_H

#include "base/fields.h"
#include "record/masker.h"

struct record_blob {
    const char *name;
    struct bytes content;
    bool verbatim; /* It is masked already, or was found to hold no secret. */
};

struct record {
    const char *kind;
    struct fields body; /* All text in it is masked here. Mask first what has to be cut. */
    struct record_blob blobs[COMMIT_MAX_BLOBS];
    size_t blob_count;
    const struct hash *parent; /* A further parent, or NULL. */
};

/* Adds a blob, unless it is empty. Borrows both until recorder_add(). */
void record_attach(struct record *record, const char *name, struct bytes content);
void record_attach_verbatim(struct record *record, const char *name, struct bytes content);

struct masked_record { /* Starts as {0}. */
    struct buffer body;
    struct buffer blobs; /* Encoded, as a request carries them. */
    struct blob_ref refs[COMMIT_MAX_BLOBS];
};

/* Frees record->body. Free *out in either case. */
MUST_CHECK enum status record_mask(struct record *record, struct masker masker,
                                   struct masked_record *out, struct error *err);
void masked_record_free(struct masked_record *masked);

#endif
