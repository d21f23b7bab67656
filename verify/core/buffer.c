#include "core/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint8_t *buffer_reserve(struct buffer *buf, size_t n)
{
    if (buf->failed || n > SIZE_MAX / 4 - buf->len) {
        buf->failed = true;
        return NULL;
    }
    size_t needed = buf->len + n + 1; /* One more, for the NUL of buffer_str(). */
    if (buf->ptr == NULL || needed > buf->capacity) {
        size_t doubled = buf->capacity < 64 ? 128 : buf->capacity * 2;
        size_t capacity = needed > doubled ? needed : doubled;
        uint8_t *grown = realloc(buf->ptr, capacity);
        if (grown == NULL) {
            buf->failed = true;
            return NULL;
        }
        buf->ptr = grown;
        buf->capacity = capacity;
    }
    return buf->ptr + buf->len;
}

void buffer_append(struct buffer *buf, struct bytes data)
{
    uint8_t *at = data.len > 0 ? buffer_reserve(buf, data.len) : NULL;
    if (at == NULL)
        return;
    memcpy(at, data.ptr, data.len);
    buf->len += data.len;
}

void buffer_append_str(struct buffer *buf, const char *text)
{
    buffer_append(buf, bytes_str(text));
}

void buffer_append_be(struct buffer *buf, size_t width, uint64_t value)
{
    uint8_t encoded[8];
    store_be(encoded, width, value);
    buffer_append(buf, bytes_of(encoded, width));
}

void buffer_printf(struct buffer *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);
    uint8_t *at = len < 0 ? NULL : buffer_reserve(buf, (size_t)len);
    if (at == NULL) {
        buf->failed = true;
        return;
    }
    va_start(args, format);
    vsnprintf((char *)at, (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
}

enum status buffer_check(const struct buffer *buf, struct error *err)
{
    return buf->failed ? error_no_memory(err) : ST_OK;
}

struct bytes buffer_view(const struct buffer *buf)
{
    return bytes_of(buf->ptr, buf->len);
}

const char *buffer_str(struct buffer *buf)
{
    uint8_t *end = buffer_reserve(buf, 0);
    if (end == NULL)
        return "";
    *end = '\0';
    return (const char *)buf->ptr;
}

void buffer_clear(struct buffer *buf)
{
    buf->len = 0;
    buf->failed = false;
}

void buffer_free(struct buffer *buf)
{
    free(buf->ptr);
    *buf = (struct buffer){0};
}
