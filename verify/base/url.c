#include "base/url.h"

#include <string.h>

static bool ends_in_ssh(struct bytes text)
{
    struct bytes start;
    return text.len >= 3 && bytes_take(&text, text.len - 3, &start) && bytes_is(text, "ssh");
}

void url_scrub(struct bytes text, struct buffer *out)
{
    struct bytes scheme;
    while (bytes_take_until(&text, ':', &scheme)) {
        buffer_append(out, scheme);
        buffer_append_str(out, ":");
        if (!bytes_skip_prefix(&text, "//"))
            continue;
        buffer_append_str(out, "//");
        struct bytes ahead = text;
        struct bytes authority = bytes_take_before(&ahead, "/ \t\n");
        struct bytes host = authority;
        struct bytes user = {0};
        while (bytes_take_until(&host, '@', &user))
            user = bytes_before(authority, host);
        bool bare_name = user.len == 0 || memchr(user.ptr, ':', user.len) == NULL;
        if (!(bare_name && ends_in_ssh(scheme)) && !bytes_take(&text, user.len, &user))
            break;
    }
    buffer_append(out, text);
}
