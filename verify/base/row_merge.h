/* Joins the commits of one row of evidence (spec/records.md). */
#ifndef NIGHTLOG_BASE_ROW_MERGE_H
#define NIGHTLOG_BASE_ROW_MERGE_H

#include "core/evidence.h"

#define ROW_MAX_TARGETS 20

/* Appends the body that a single commit would have had for both. `row` is the body of the row's
 * first commit, or what an earlier call made; `later` is that of a commit with the same
 * evidence_row_key(). Neither may point into `out`. A failure shows in buffer_check(out).
 *
 * To show the row, copy the first commit, set its body to the result, and call evidence_read() and
 * row_append(). */
void row_merge(struct buffer *out, struct bytes row, struct bytes later);

#endif
