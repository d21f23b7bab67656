#include "core/bytes.h"

#include <string.h>

struct bytes bytes_of(const void *ptr, size_t len)
{
    return (struct bytes){ptr, len};
}

struct bytes bytes_str(const char *text)
{
    return bytes_of(text, strlen(text));
}

bool bytes_equal(struct bytes a, struct bytes b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

bool bytes_is(struct bytes a, const char *text)
{
    return bytes_equal(a, bytes_str(text));
}

bool bytes_all_zero(struct bytes in)
{
    return in.len == 0 || (in.ptr[0] == 0 && memcmp(in.ptr, in.ptr + 1, in.len - 1) == 0);
}

bool bytes_take(struct bytes *in, size_t n, struct bytes *out)
{
    if (n > in->len) /* Compare lengths: ptr + n could overflow. */
        return false;
    *out = (struct bytes){in->ptr, n};
    if (n > 0)
        *in = (struct bytes){in->ptr + n, in->len - n};
    return true;
}

bool bytes_take_copy(struct bytes *in, size_t n, void *out)
{
    struct bytes taken;
    if (!bytes_take(in, n, &taken))
        return false;
    if (n > 0)
        memcpy(out, taken.ptr, n);
    return true;
}

bool bytes_take_be(struct bytes *in, size_t width, uint64_t *out)
{
    struct bytes taken;
    if (!bytes_take(in, width, &taken))
        return false;
    *out = 0;
    for (size_t i = 0; i < width; i++)
        *out = *out << 8 | taken.ptr[i];
    return true;
}

bool bytes_take_until(struct bytes *in, char separator, struct bytes *out)
{
    const uint8_t *at = in->len > 0 ? memchr(in->ptr, separator, in->len) : NULL;
    if (at == NULL || !bytes_take(in, (size_t)(at - in->ptr) + 1, out))
        return false;
    out->len--;
    return true;
}

bool bytes_skip_prefix(struct bytes *in, const char *prefix)
{
    struct bytes rest = *in, head;
    if (!bytes_take(&rest, strlen(prefix), &head) || !bytes_is(head, prefix))
        return false;
    *in = rest;
    return true;
}

bool bytes_take_line(struct bytes *in, struct bytes *line)
{
    return in->len > 0 && (bytes_take_until(in, '\n', line) || bytes_take(in, in->len, line));
}

struct bytes bytes_before(struct bytes whole, struct bytes rest)
{
    return (struct bytes){whole.ptr, whole.len - rest.len};
}

static bool is_blank(uint8_t c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct bytes bytes_trim(struct bytes in)
{
    while (in.len > 0 && is_blank(in.ptr[0]))
        in = (struct bytes){in.ptr + 1, in.len - 1};
    while (in.len > 0 && is_blank(in.ptr[in.len - 1]))
        in.len--;
    return in;
}

bool bytes_to_string(struct bytes in, char *out, size_t size)
{
    if (in.len >= size || (in.len > 0 && memchr(in.ptr, 0, in.len) != NULL))
        return false;
    out[in.len] = '\0';
    return bytes_take_copy(&in, in.len, out);
}

bool bytes_to_u64(struct bytes in, uint64_t *out)
{
    if (in.len == 0 || (in.len > 1 && in.ptr[0] == '0'))
        return false;
    uint64_t value = 0;
    for (size_t i = 0; i < in.len; i++) {
        unsigned digit = (unsigned)in.ptr[i] - '0';
        if (digit > 9 || value > (UINT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *out = value;
    return true;
}

void store_be(uint8_t *out, size_t width, uint64_t value)
{
    for (size_t i = width; i > 0; i--, value >>= 8)
        out[i - 1] = (uint8_t)value;
}

struct bytes bytes_take_before(struct bytes *in, const char *stops)
{
    size_t len = 0;
    while (len < in->len && (in->ptr[len] == 0 || strchr(stops, in->ptr[len]) == NULL))
        len++;
    struct bytes taken = {0};
    return bytes_take(in, len, &taken) ? taken : (struct bytes){0};
}
