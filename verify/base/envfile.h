/* Files of NAME=value lines, as Docker Compose, systemd and shells all read them. */
#ifndef NIGHTLOG_BASE_ENVFILE_H
#define NIGHTLOG_BASE_ENVFILE_H

#include "core/buffer.h"

/* Takes blank lines, # comments, "export", and single or double quotes; expands nothing. Appends
 * "NAME\0value\0" to `out` for each variable. Messages give the line's number, never a value. */
MUST_CHECK enum status envfile_parse(struct bytes text, struct buffer *out, struct error *err);

bool envfile_name_valid(struct bytes name); /* As a shell has it: [A-Za-z_][A-Za-z0-9_]* */

/* Walks what envfile_parse() wrote. */
MUST_CHECK bool envfile_next(struct bytes *variables, const char **name, const char **value);

#endif
