#include "tools/user_json.h"

#include "base/json_text.h"
#include "base/strings.h"
#include "core/text.h"

#include <string.h>

enum status user_json_parse(struct bytes file, json_t **out, struct error *err)
{
    *out = NULL;
    struct buffer text = {0};
    enum status st = text_normalize(file, &text, err);
    if (st == ST_OK && bytes_trim(buffer_view(&text)).len == 0)
        st = error_set(err, ST_MALFORMED, "the file is empty");
    json_error_t failure;
    if (st == ST_OK) {
        *out = json_text_parse_with(buffer_view(&text), JSON_DECODE_ANY, &failure);
        if (*out == NULL)
            st = error_set(err, ST_MALFORMED, "line %d, column %d: not valid JSON: %s",
                           failure.line, failure.column, failure.text);
    }
    if (st == ST_OK && !json_is_object(*out)) {
        json_decref(*out);
        *out = NULL;
        st = error_set(err, ST_MALFORMED, "it must be one JSON object, in { and }");
    }
    buffer_free(&text);
    return st;
}

enum status user_json_check_keys(json_t *object, const char *const *known, struct error *err)
{
    for (void *at = json_object_iter(object); at != NULL; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (strings_contain(known, key))
            continue;
        struct buffer list = {0};
        for (size_t i = 0; known[i] != NULL; i++)
            buffer_printf(&list, "%s%s", i > 0 ? ", " : "", known[i]);
        error_format(err, ST_USAGE, "unknown key \"%.80s\" (known: %s)", key, buffer_str(&list));
        buffer_free(&list);
        return ST_USAGE;
    }
    return ST_OK;
}

const char *user_json_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text != NULL && strlen(text) == json_string_length(value) ? text : NULL;
}
