/* The part of JSON Schema that describes a tool's parameters. What it cannot enforce, it refuses.
 */
#ifndef NIGHTLOG_TOOLS_SCHEMA_H
#define NIGHTLOG_TOOLS_SCHEMA_H

#include "core/bytes.h"

#include <jansson.h>

#define NAME_MAX_BYTES 64

/* For tools and parameters: a letter or '_', then letters, digits, '_' and '-'. */
bool schema_name_valid(struct bytes name);

MUST_CHECK enum status schema_check(json_t *parameters, struct error *err);
/* Against a schema that passed schema_check(). ST_USAGE says what is wrong. */
MUST_CHECK enum status schema_admit(json_t *parameters, const json_t *arguments, struct error *err);

/* The schema of one parameter, or NULL. */
json_t *schema_property(const json_t *parameters, struct bytes name);
bool schema_is_array(const json_t *property);
/* The argument, or else its default, or else NULL. A null counts as left out. */
const json_t *schema_value(const json_t *parameters, const json_t *arguments, struct bytes name);

#endif
