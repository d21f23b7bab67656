/* Growable bytes that own their memory. */
#ifndef NIGHTLOG_CORE_BUFFER_H
#define NIGHTLOG_CORE_BUFFER_H

#include "core/bytes.h"

/* Starts as {0}. Running out of memory is sticky: later appends do nothing, so build the whole
 * value and call buffer_check() once. What is appended must not point into the buffer itself. */
struct buffer {
    uint8_t *ptr;
    size_t len;
    size_t capacity;
    bool failed;
};

void buffer_append(struct buffer *buf, struct bytes data);
void buffer_append_str(struct buffer *buf, const char *text);
void buffer_append_be(struct buffer *buf, size_t width, uint64_t value);
void buffer_printf(struct buffer *buf, const char *format, ...) PRINTF_LIKE(2, 3);
/* Room for n more bytes at the end, or NULL. The caller adds what it wrote to buf->len. */
uint8_t *buffer_reserve(struct buffer *buf, size_t n);

MUST_CHECK enum status buffer_check(const struct buffer *buf, struct error *err);
/* Both are valid until the buffer next changes. The string is "" after a failure. */
struct bytes buffer_view(const struct buffer *buf);
const char *buffer_str(struct buffer *buf);

void buffer_clear(struct buffer *buf); /* Keeps the memory, forgets a failure. */
void buffer_free(struct buffer *buf);  /* Leaves it as {0}. */

#endif
