#include "drivers/reported/splitter.h"

#include "core/text.h"

#include <string.h>

struct splitter_encoding {
    const char *mark;
    size_t width;
    uint8_t newline[2];
};

static const struct splitter_encoding encodings[] = {
    {"\xff\xfe", 2, {'\n', 0}},
    {"\xfe\xff", 2, {0, '\n'}},
    {"", 1, {'\n'}},
};

void splitter_feed(struct splitter *splitter, struct bytes piece)
{
    struct buffer *held = &splitter->held;
    if (splitter->start > 0) {
        memmove(held->ptr, held->ptr + splitter->start, held->len - splitter->start);
        held->len -= splitter->start;
        splitter->searched -= splitter->start;
        splitter->start = 0;
    }
    buffer_append(held, piece);
}

static void detect_encoding(struct splitter *splitter)
{
    struct bytes rest = buffer_view(&splitter->held);
    size_t i = 0;
    while (i + 1 < COUNT_OF(encodings) && !bytes_skip_prefix(&rest, encodings[i].mark))
        i++;
    splitter->encoding = &encodings[i];
    splitter->start = splitter->searched = splitter->held.len - rest.len;
}

static bool find_newline(struct splitter *splitter)
{
    const struct splitter_encoding *encoding = splitter->encoding;
    for (; splitter->searched + encoding->width <= splitter->held.len;
         splitter->searched += encoding->width) {
        const uint8_t *unit = splitter->held.ptr + splitter->searched;
        if (unit[0] == encoding->newline[0] &&
            (encoding->width == 1 || unit[1] == encoding->newline[1]))
            return true;
    }
    return false;
}

/* Files that were joined have a byte-order mark on any line. */
static enum status decode(const struct splitter_encoding *encoding, struct bytes raw,
                          struct buffer *line, struct error *err)
{
    struct buffer marked = {0};
    struct buffer text = {0};
    buffer_append_str(&marked, encoding->mark);
    buffer_append(&marked, raw);
    enum status st = buffer_check(&marked, err);
    if (st == ST_OK)
        st = text_normalize(buffer_view(&marked), &text, err);
    struct bytes rest = buffer_view(&text);
    bytes_skip_prefix(&rest, "\xef\xbb\xbf");
    buffer_append(line, bytes_trim(rest));
    buffer_free(&marked);
    buffer_free(&text);
    return st == ST_OK ? buffer_check(line, err) : st;
}

enum status splitter_next(struct splitter *splitter, struct buffer *line, struct error *err)
{
    const struct buffer *held = &splitter->held;
    buffer_clear(line);
    if (buffer_check(held, err) != ST_OK)
        return error_status(err);
    if (splitter->encoding == NULL && held->len < (splitter->ended ? 1 : 2))
        return ST_NOT_FOUND;
    if (splitter->encoding == NULL)
        detect_encoding(splitter);
    size_t width = splitter->encoding->width;
    bool found = find_newline(splitter);
    if (!found && splitter->ended)
        splitter->searched = held->len;
    struct bytes raw = bytes_of(held->ptr + splitter->start, splitter->searched - splitter->start);
    splitter->overlong |= raw.len > splitter->max_bytes * width;
    if (splitter->overlong)
        splitter->start = splitter->searched;
    if (!found && !(splitter->ended && (raw.len > 0 || splitter->overlong)))
        return ST_NOT_FOUND;
    splitter->start = splitter->searched += found ? width : 0;
    splitter->number++;
    if (!splitter->overlong)
        return decode(splitter->encoding, raw, line, err);
    splitter->overlong = false;
    return error_set(err, ST_TOO_BIG, "it is over %zu MiB", splitter->max_bytes >> 20);
}

void splitter_free(struct splitter *splitter)
{
    buffer_free(&splitter->held);
}
