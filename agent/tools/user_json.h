/* Reading the JSON that users write: tool definitions, lock files and plans. */
#ifndef NIGHTLOG_TOOLS_USER_JSON_H
#define NIGHTLOG_TOOLS_USER_JSON_H

#include "core/buffer.h"

#include <jansson.h>

/* Takes the file as it is on disk: a byte-order mark, CRLF and UTF-16 are fine, a repeated key is
 * not. The caller owns *out, an object, which is NULL on failure. */
MUST_CHECK enum status user_json_parse(struct bytes file, json_t **out, struct error *err);

/* ST_USAGE names the first key that is not in `known`, which ends with NULL. */
MUST_CHECK enum status user_json_check_keys(json_t *object, const char *const *known,
                                            struct error *err);

/* The string, or NULL if the value is none or holds a NUL. */
const char *user_json_text(const json_t *value);

#endif
