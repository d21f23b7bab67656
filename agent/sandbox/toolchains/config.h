/* Reads the configuration files of other tools, and copies from them only what is asked for. */
#ifndef NIGHTLOG_SANDBOX_TOOLCHAINS_CONFIG_H
#define NIGHTLOG_SANDBOX_TOOLCHAINS_CONFIG_H

#include "core/buffer.h"

/* `text` is XML if it starts with '<'. Otherwise it is lines of `key = value`, `key: value` or
 * `key value` under optional [section] headers, which covers what we need of INI, TOML and YAML.
 * A key is named with its section, or its enclosing elements below the root: "global.index-url",
 * "mirrors.mirror.url". */

/* Appends the first value of `key`, unquoted. With a NULL key, the first word of the text. */
void config_get(struct bytes text, const char *key, struct buffer *out);

/* Appends the settings whose keys match one of the fnmatch() `patterns`, which end with NULL, in
 * the same format but without the root element. Their values go through config_scrub(). Returns
 * whether one of them held a password. Of XML that is not well formed, nothing is copied. */
bool config_filter(struct bytes text, const char *const *patterns, struct buffer *out);

/* Appends `value` without the users, passwords and queries of its URLs, and says if it had any. */
bool config_scrub(struct bytes value, struct buffer *out);

/* Whether a file has a URL with a password, or a setting that is known to hold a credential. */
bool config_holds_credential(struct bytes text);

#endif
