/* Undoes the ways in which text is hidden from a person or a pattern, but not from a model. */
#ifndef NIGHTLOG_RULES_FOLD_H
#define NIGHTLOG_RULES_FOLD_H

#include "core/buffer.h"

/* Appends `text` without invisible characters and colour codes; with ASCII for look-alike, accented
 * and tag characters; and with one space or line end for each run of white space, or for a written
 * \n. Any base64 in it that holds text follows at the end, decoded and folded in turn. */
void fold_text(struct buffer *out, struct bytes text);

/* Appends what standard or URL-safe base64 decodes to, with or without padding and line ends. */
void fold_base64(struct buffer *out, struct bytes encoded);

#endif
