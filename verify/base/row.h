/* Evidence as one line, the same in the verifier's report and in provenance.log. */
#ifndef NIGHTLOG_BASE_ROW_H
#define NIGHTLOG_BASE_ROW_H

#include "core/evidence.h"

/* Appends, with no line end and safe for a terminal:
 *   03:14:07  step 4  filesystem  blocked by sandbox  write /usr/bin/x (EROFS) sha256:b7e3a1c09d44…
 * `match` is the content of the commit's blob of that name, or empty. */
void row_append(struct buffer *out, const struct commit *commit, const struct evidence *evidence,
                struct bytes match);

/* Appends up to max_bytes of untrusted text, escaped. Two spaces end a column, so it never gets to
 * write two in a row. */
void row_append_text(struct buffer *out, struct bytes text, size_t max_bytes);

#endif
