/* Finds the row of each commit of evidence, and counts the rows exactly: unlike evidence_count(),
 * it believes no `continues` or `escalates`. */
#ifndef NIGHTLOG_SOURCE_ROW_INDEX_H
#define NIGHTLOG_SOURCE_ROW_INDEX_H

#include "core/evidence.h"
#include "source/spill_table.h"

struct row_index { /* Starts as {0}. It may hold the rows of many runs. */
    struct spill_table *rows;
};

struct indexed_row {
    uint64_t seq, time_ms;       /* Of its first commit. */
    enum evidence_weight weight; /* So far. */
};

/* Give it a run's commits in order, with that run's totals. */
MUST_CHECK enum status row_index_add(struct row_index *index, const struct commit *commit,
                                     const struct evidence *evidence,
                                     struct evidence_totals *totals, struct indexed_row *out,
                                     struct error *err);
void row_index_free(struct row_index *index);

#endif
