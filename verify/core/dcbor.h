/* Deterministic CBOR: the subset in spec/formats.md, with exactly one encoding for each value.
 * Reading never allocates. fields.h builds maps in the right order. */
#ifndef NIGHTLOG_CORE_DCBOR_H
#define NIGHTLOG_CORE_DCBOR_H

#include "core/buffer.h"

#define DCBOR_MAX_INT ((int64_t)9007199254740991) /* 2^53 - 1 */
#define DCBOR_MAX_DEPTH 16

enum dcbor_type {
    DCBOR_INT,
    DCBOR_BYTES,
    DCBOR_TEXT,
    DCBOR_ARRAY,
    DCBOR_MAP,
    DCBOR_BOOL,
    DCBOR_NULL,
};

struct dcbor_item {
    enum dcbor_type type;
    int64_t number;      /* The integer, 0 or 1 for a boolean, or the count of an array or map. */
    struct bytes string; /* Of bytes and text: a view into the input. */
};

/* Reading untrusted input. Each moves *in past what it takes; errors are ST_MALFORMED. */

/* A scalar, a string, or just the head of an array or map. */
MUST_CHECK enum status dcbor_take(struct bytes *in, struct dcbor_item *out, struct error *err);
MUST_CHECK enum status dcbor_take_as(struct bytes *in, enum dcbor_type type, struct dcbor_item *out,
                                     struct error *err);
MUST_CHECK enum status dcbor_take_uint(struct bytes *in, uint64_t *out, struct error *err);
/* `type` is DCBOR_BYTES or DCBOR_TEXT. */
MUST_CHECK enum status dcbor_take_string(struct bytes *in, enum dcbor_type type, struct bytes *out,
                                         struct error *err);
/* One whole value, still encoded. Maps have text keys, in order. A map or array is depth 1. */
MUST_CHECK enum status dcbor_take_value(struct bytes *in, unsigned max_depth, struct bytes *out,
                                        struct error *err);
/* The order of text keys: shorter first, then bytewise. */
int dcbor_compare_keys(struct bytes a, struct bytes b);

/* Looking into a value that dcbor_take_value() accepted. False if it has another type, or the key
 * is absent; *out is then left alone. */

struct dcbor_cursor {
    struct bytes rest;
    uint64_t left;
    bool is_map;
};

MUST_CHECK bool dcbor_open(struct bytes value, enum dcbor_type type, struct dcbor_cursor *out);
/* The next element, still encoded. `key` is set for a map, and may be NULL. */
MUST_CHECK bool dcbor_next(struct dcbor_cursor *cursor, struct bytes *key, struct bytes *value);
MUST_CHECK bool dcbor_as(struct bytes value, enum dcbor_type type, struct dcbor_item *out);

bool dcbor_find(struct bytes map, const char *key, struct bytes *out);
bool dcbor_get_int(struct bytes map, const char *key, int64_t *out);
bool dcbor_get_text(struct bytes map, const char *key, struct bytes *out);
bool dcbor_get_bytes(struct bytes map, const char *key, struct bytes *out);
bool dcbor_is_true(struct bytes map, const char *key);

/* Writing. The caller keeps integers in range and text well-formed. */

void dcbor_put_int(struct buffer *out, int64_t value);
void dcbor_put_bytes(struct buffer *out, struct bytes value);
void dcbor_put_text(struct buffer *out, struct bytes value);
void dcbor_put_array(struct buffer *out, size_t count);
void dcbor_put_map(struct buffer *out, size_t count);
void dcbor_put_bool(struct buffer *out, bool value);
void dcbor_put_null(struct buffer *out);

#endif
