#include "cli/quote.h"

#include "core/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR "  | "
#define MIN_COLUMNS 20
#define FIRST_WIDE_CHARACTER 0x1100

static size_t usable_columns(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return SIZE_MAX;
    return (size.ws_col < MIN_COLUMNS ? 80U : size.ws_col) - sizeof BAR;
}

/* Takes what surely fits, up to a space if there is one. */
static struct bytes take_fitting(struct bytes *line, size_t columns)
{
    struct bytes start = *line, rest = *line, after_space = {0};
    uint32_t character;
    for (size_t used = 0; used + 2 <= columns && utf8_take(&rest, &character);) {
        used += character < FIRST_WIDE_CHARACTER ? 1 : 2;
        if (character == ' ')
            after_space = rest;
    }
    *line = rest.len > 0 && after_space.len > 0 ? after_space : rest;
    return bytes_before(start, *line);
}

static void escape_line(struct buffer *out, struct bytes line)
{
    struct bytes part;
    if (line.len > 0 && line.ptr[line.len - 1] == '\r')
        line.len--;
    buffer_clear(out);
    while (bytes_take_until(&line, '\t', &part)) {
        text_escape(out, part);
        buffer_append_str(out, "    ");
    }
    text_escape(out, line);
}

bool print_quoted(struct bytes text, size_t max_lines)
{
    struct buffer safe = {0};
    struct bytes line, rest = {0};
    size_t columns = usable_columns();
    for (size_t printed = 0; printed < max_lines && !safe.failed; printed++) {
        if (rest.len == 0) {
            if (!bytes_take_line(&text, &line))
                break;
            escape_line(&safe, line);
            rest = buffer_view(&safe);
        }
        struct bytes part = take_fitting(&rest, columns);
        printf(BAR "%.*s\n", (int)part.len, part.len > 0 ? (const char *)part.ptr : "");
    }
    bool whole = text.len == 0 && rest.len == 0 && !safe.failed;
    buffer_free(&safe);
    return whole;
}
