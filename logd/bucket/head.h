/* The head of a bucket, its catalog, and the names of its parts (spec/storage.md). No I/O. */
#ifndef NIGHTLOG_BUCKET_HEAD_H
#define NIGHTLOG_BUCKET_HEAD_H

#include "core/merkle.h"

#define BUCKET_HEAD "head"
#define BUCKET_POLICY "policy"
#define BUCKET_PARTS "parts/"

/* Names a part or a catalog. No name is ever used twice. */
struct part_ref {
    struct tree_head tree; /* With its last commit. */
    uint64_t term, serial; /* Who wrote it, and when in that term. */
    uint64_t bytes;        /* Not in the name. */
    bool is_catalog;
};

struct part_key {
    char text[160];
};

struct part_key part_key(const struct part_ref *ref);
MUST_CHECK bool part_key_parse(struct bytes key, struct part_ref *out);

/* A list of parts is a buffer of struct part_ref, in the order of the log. */
size_t parts_count(const struct buffer *parts);
struct part_ref parts_at(const struct buffer *parts, size_t i);
void parts_add(struct buffer *parts, struct part_ref ref);
/* Adds from[begin, end). */
void parts_add_range(struct buffer *parts, const struct buffer *from, size_t begin, size_t end);

#define HEAD_MAX_KEYS 2
#define HEAD_ID_BYTES 33

struct head {                   /* Starts as {0}. */
    uint64_t term;              /* Grows whenever a daemon begins to write. */
    uint64_t beat;              /* Grows with every swap, so that no ETag comes back. */
    char writer[HEAD_ID_BYTES]; /* "": nobody. */
    uint64_t lease_ms;
    bool moved;                      /* Into the folder of `writer`, for good. */
    struct hash keys[HEAD_MAX_KEYS]; /* The log's public keys; twice the same if there is one. */
    uint64_t erased; /* How many of the admin chain's erasures its parts are free of. */
    struct buffer witnessed;
    struct part_ref catalog; /* Lists the first parts, which are full. Of size 0 if none is. */
    struct buffer parts;     /* The rest. */
};

struct tree_head head_tree(const struct head *head);
void head_copy(struct head *to, const struct head *from); /* Overwrites without freeing. */
void head_free(struct head *head);

/* Parsing gives ST_INVALID for damage and ST_NEWER for a later format. Free *out in either case. */
MUST_CHECK enum status head_encode(const struct head *head, struct buffer *out, struct error *err);
MUST_CHECK enum status head_parse(struct bytes in, struct head *out, struct error *err);
MUST_CHECK enum status catalog_encode(const struct buffer *parts, struct buffer *out,
                                      struct error *err);
MUST_CHECK enum status catalog_parse(struct bytes in, const struct tree_head *end,
                                     struct buffer *out, struct error *err);

#endif
