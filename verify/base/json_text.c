#include "base/json_text.h"

#include "core/text.h"

json_t *json_text_parse(struct bytes in, json_error_t *error)
{
    return json_text_parse_with(in, 0, error);
}

json_t *json_text_parse_with(struct bytes in, size_t flags, json_error_t *error)
{
    return json_loadb(in.len ? (const char *)in.ptr : "", in.len,
                      flags | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, error);
}

static int append_piece(const char *piece, size_t len, void *out)
{
    buffer_append(out, bytes_of(piece, len));
    return 0;
}

void json_text_append(struct buffer *out, const json_t *value)
{
    if (!value || json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

json_t *json_text_of(struct bytes text)
{
    struct buffer valid = {0};
    utf8_repair(&valid, text);
    const char *start = buffer_str(&valid);
    json_t *string = valid.failed ? NULL : json_stringn(start, valid.len);
    buffer_free(&valid);
    return string;
}

json_t *json_text_string(const struct buffer *text)
{
    return text->failed ? NULL : json_text_of(buffer_view(text));
}

struct bytes json_text_view(const json_t *value)
{
    return bytes_of(json_string_value(value), json_string_length(value));
}

struct bytes json_text_field(const json_t *object, const char *key)
{
    return json_text_view(json_object_get(object, key));
}
