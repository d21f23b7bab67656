#include "base/envfile.h"

#include <ctype.h>
#include <string.h>

bool envfile_name_valid(struct bytes name)
{
    for (size_t i = 0; i < name.len; i++) {
        if (name.ptr[i] != '_' && !(i == 0 ? isalpha(name.ptr[i]) : isalnum(name.ptr[i])))
            return false;
    }
    return name.len > 0;
}

/* Within double quotes, a backslash keeps a following quote, backslash or dollar sign. */
static enum status append_quoted(struct bytes in, struct buffer *out, struct error *err)
{
    uint8_t quote = in.ptr[0];
    size_t at = 1;
    for (; at < in.len && in.ptr[at] != quote; at++) {
        if (quote == '"' && in.ptr[at] == '\\' && at + 1 < in.len &&
            strchr("\"\\$", in.ptr[at + 1]))
            at++;
        buffer_append(out, bytes_of(in.ptr + at, 1));
    }
    if (at == in.len)
        return error_set(err, ST_MALFORMED, "the closing quote is missing");
    struct bytes rest = bytes_trim(bytes_of(in.ptr + at + 1, in.len - at - 1));
    if (rest.len > 0 && rest.ptr[0] != '#')
        return error_set(err, ST_MALFORMED, "text follows the closing quote");
    return ST_OK;
}

static struct bytes without_comment(struct bytes in)
{
    for (size_t i = 1; i < in.len; i++) {
        if (in.ptr[i] == '#' && isblank(in.ptr[i - 1]))
            return bytes_of(in.ptr, i);
    }
    return in;
}

static enum status parse_line(struct bytes line, struct buffer *out, struct error *err)
{
    struct bytes name;
    /* In comments too: where lines end in a lone CR, one would swallow the rest of the file. */
    for (size_t i = 0; i < line.len; i++) {
        if (line.ptr[i] < ' ' && line.ptr[i] != '\t')
            return error_set(err, ST_MALFORMED, "it holds the control character 0x%02x",
                             line.ptr[i]);
    }
    if (line.len == 0 || line.ptr[0] == '#')
        return ST_OK;
    if (!bytes_skip_prefix(&line, "export "))
        bytes_skip_prefix(&line, "export\t");
    if (!bytes_take_until(&line, '=', &name) || !envfile_name_valid(bytes_trim(name)))
        return error_set(err, ST_MALFORMED, "expected NAME=value");
    buffer_append(out, bytes_trim(name));
    buffer_append_be(out, 1, 0);
    struct bytes value = bytes_trim(line);
    enum status st = ST_OK;
    if (value.len > 0 && (value.ptr[0] == '"' || value.ptr[0] == '\''))
        st = append_quoted(value, out, err);
    else
        buffer_append(out, bytes_trim(without_comment(line)));
    buffer_append_be(out, 1, 0);
    return st;
}

enum status envfile_parse(struct bytes text, struct buffer *out, struct error *err)
{
    struct bytes line;
    for (size_t number = 1; bytes_take_line(&text, &line); number++) {
        if (parse_line(bytes_trim(line), out, err) != ST_OK)
            return error_wrap(err, "line %zu", number);
    }
    return buffer_check(out, err);
}

bool envfile_next(struct bytes *variables, const char **name, const char **value)
{
    struct bytes first, second;
    if (!bytes_take_until(variables, '\0', &first) || !bytes_take_until(variables, '\0', &second))
        return false;
    *name = (const char *)first.ptr;
    *value = (const char *)second.ptr;
    return true;
}
