#include "workspace/credentials.h"

#include "base/url.h"

#include <string.h>

static bool contains_word(struct bytes text, const char *word)
{
    size_t len = strlen(word);
    struct bytes skipped;
    do {
        if (text.len >= len && strncasecmp((const char *)text.ptr, word, len) == 0)
            return true;
    } while (bytes_take(&text, 1, &skipped));
    return false;
}

/* Takes a line with its end, and those that a backslash joins to it. A comment joins nothing. */
static struct bytes take_setting(struct bytes *in)
{
    struct bytes whole = *in;
    struct bytes line;
    while (bytes_take_line(in, &line)) {
        line = bytes_trim(line);
        if (line.len == 0 || line.ptr[line.len - 1] != '\\' || line.ptr[0] == '#' ||
            line.ptr[0] == ';')
            break;
    }
    return bytes_before(whole, *in);
}

/* Takes a leading [section "name"], which a setting may follow on the same line. */
static struct bytes take_header(struct bytes *setting)
{
    struct bytes start = bytes_trim(*setting);
    struct bytes header = {0};
    bytes_skip_prefix(&start, "\xef\xbb\xbf"); /* Git allows a byte-order mark. */
    if (!bytes_skip_prefix(&start, "["))
        return header;
    bool quoted = false;
    for (size_t i = 0; i < setting->len; i++) {
        uint8_t c = setting->ptr[i];
        if (quoted && c == '\\')
            i++;
        else if (c == '"')
            quoted = !quoted;
        else if (c == ']' && !quoted && bytes_take(setting, i + 1, &header))
            break;
    }
    return header;
}

static bool names_a_secret(struct bytes setting)
{
    static const char *const words[] = {"extraheader", "pass", "token", "secret", "apikey"};
    struct bytes key = bytes_take_before(&setting, "=");
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (setting.len > 0 && contains_word(key, words[i]))
            return true;
    return false;
}

void credentials_scrub_config(struct bytes text, struct buffer *out)
{
    bool in_credential = false;
    while (text.len > 0) {
        struct bytes setting = take_setting(&text);
        struct bytes header = take_header(&setting);
        if (header.len > 0) {
            struct bytes name = header;
            in_credential = contains_word(bytes_take_before(&name, "\"."), "credential");
            url_scrub(header, out);
        }
        if (bytes_trim(setting).len == 0 || !(in_credential || names_a_secret(setting)))
            url_scrub(setting, out);
        else if (header.len > 0)
            buffer_append_str(out, "\n");
    }
}
