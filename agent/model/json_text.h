/* Between jansson's values and our bytes. Each accepts NULL for a value, as jansson does. */
#ifndef NIGHTLOG_MODEL_JSON_TEXT_H
#define NIGHTLOG_MODEL_JSON_TEXT_H

#include "core/buffer.h"

#include <jansson.h>

#define JSON_TEXT_FLAGS (JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL)

/* The caller owns the value, which is NULL if `in` is not JSON. `error` may be NULL. */
json_t *json_text_parse(struct bytes in, json_error_t *error);
/* Appends the value as compact JSON. A NULL value counts as running out of memory. */
void json_text_append(struct buffer *out, const json_t *value);

/* A new string, with bad UTF-8 repaired. NULL if memory ran out, also in `text`. */
json_t *json_text_string(const struct buffer *text);
/* Empty unless the value is a string. */
struct bytes json_text_view(const json_t *value);
struct bytes json_text_field(const json_t *object, const char *key);

#endif
