#include "model/search.h"

#include <string.h>

struct bytes search_head(struct bytes in, size_t n)
{
    struct bytes head;
    return bytes_take(&in, n, &head) ? head : in;
}

struct bytes search_tail(struct bytes in, size_t n)
{
    struct bytes head;
    return bytes_take(&in, n < in.len ? n : in.len, &head) ? in : (struct bytes){0};
}

bool search_take_until(struct bytes *in, const char *needle, struct bytes *before)
{
    const uint8_t *found = in->len ? memmem(in->ptr, in->len, needle, strlen(needle)) : NULL;
    return found && bytes_take(in, (size_t)(found - in->ptr), before) &&
           bytes_skip_prefix(in, needle);
}

bool search_has(struct bytes in, const char *needle)
{
    struct bytes before;
    return search_take_until(&in, needle, &before);
}

bool search_drop_suffix(struct bytes *in, const char *suffix)
{
    size_t len = strlen(suffix);
    if (len > in->len || !bytes_is(search_tail(*in, in->len - len), suffix))
        return false;
    *in = search_head(*in, in->len - len);
    return true;
}
