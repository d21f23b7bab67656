/* The report's lists, which can be as long as the run: each row is written once, as a line of text
 * or as JSON, and kept in a spill buffer. */
#ifndef NIGHTLOG_CLI_ROWS_H
#define NIGHTLOG_CLI_ROWS_H

#include "core/check.h"
#include "core/evidence.h"
#include "source/spill_buffer.h"

struct rows { /* Starts as {0}. */
    struct spill_buffer text;
    struct buffer places;
    size_t count;
};

/* Rows are printed by rising `order`, and then in the order of their addition. */
MUST_CHECK enum status rows_add(struct rows *rows, uint64_t order, const struct buffer *row,
                                struct error *err);
/* Prints indented lines, or the elements of a JSON array. */
MUST_CHECK enum status rows_print(struct rows *rows, bool json, struct error *err);
void rows_free(struct rows *rows);

/* `excerpt` is the start of the blob that row_excerpt_name() names for this commit, or empty. */
const char *row_excerpt_name(const struct commit *commit);
void row_of_evidence(struct buffer *out, bool json, const struct commit *commit,
                     const struct evidence *evidence, struct bytes excerpt);
void row_of_timeline(struct buffer *out, bool json, const struct checked_commit *checked,
                     struct bytes excerpt);

#endif
