/* A user's tool definition, and its argv template. No I/O. */
#ifndef NIGHTLOG_TOOLS_DEFINITION_H
#define NIGHTLOG_TOOLS_DEFINITION_H

#include "core/buffer.h"

#include <jansson.h>

#define DEFINITION_MAX_BYTES (256 * 1024)

/* The caller owns *out, which has a valid name, description, parameters and argv; or is NULL. */
MUST_CHECK enum status definition_parse(struct bytes file, json_t **out, struct error *err);

bool template_has_placeholder(const char *word);

/* Appends each word with a NUL after it. The arguments must have passed schema_admit(). */
MUST_CHECK enum status template_fill(const json_t *argv, const json_t *parameters,
                                     const json_t *arguments, struct buffer *out,
                                     struct error *err);

#endif
