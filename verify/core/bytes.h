/* Borrowed views of bytes. All pointer arithmetic on input happens here. */
#ifndef NIGHTLOG_CORE_BYTES_H
#define NIGHTLOG_CORE_BYTES_H

#include "core/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const uint8_t *ptr; /* May be NULL when len is 0. */
    size_t len;
};

/* The two arguments of "%.*s", cut to a length that suits a message. */
#define BYTES_ARG(b) (int)((b).len < 256 ? (b).len : 256), (b).len ? (const char *)(b).ptr : ""

struct bytes bytes_of(const void *ptr, size_t len);
struct bytes bytes_str(const char *text);

bool bytes_equal(struct bytes a, struct bytes b);
bool bytes_is(struct bytes a, const char *text);
bool bytes_all_zero(struct bytes in);

/* Each of these moves *in past what it takes, or returns false and leaves it alone. */
MUST_CHECK bool bytes_take(struct bytes *in, size_t n, struct bytes *out);
MUST_CHECK bool bytes_take_copy(struct bytes *in, size_t n, void *out);
MUST_CHECK bool bytes_take_be(struct bytes *in, size_t width, uint64_t *out); /* width <= 8 */
/* Takes up to the first separator, which is dropped. */
MUST_CHECK bool bytes_take_until(struct bytes *in, char separator, struct bytes *out);
bool bytes_skip_prefix(struct bytes *in, const char *prefix);
/* Takes the next line, without its '\n'. The last one needs none. False once *in is empty. */
MUST_CHECK bool bytes_take_line(struct bytes *in, struct bytes *line);

/* Takes bytes up to the first of `stops`, which stays, or all of them. */
struct bytes bytes_take_before(struct bytes *in, const char *stops);

/* The part of `whole` that has been consumed when `rest` is left. */
struct bytes bytes_before(struct bytes whole, struct bytes rest);
/* Without leading and trailing spaces, tabs and line ends. */
struct bytes bytes_trim(struct bytes in);
/* Copies to a C string. False if it does not fit or holds a NUL. */
MUST_CHECK bool bytes_to_string(struct bytes in, char *out, size_t size);
/* ASCII decimal with no sign and no leading zeroes. */
MUST_CHECK bool bytes_to_u64(struct bytes in, uint64_t *out);

void store_be(uint8_t *out, size_t width, uint64_t value);

#endif
