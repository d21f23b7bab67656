#include "source/row_index.h"

/* The row that the commit begins or names. Its weight is EVIDENCE_NONE if it has not begun. */
static struct indexed_row *find_row(struct row_index *index, const struct commit *commit,
                                    const struct evidence *evidence, struct error *err)
{
    if (index->rows == NULL &&
        (index->rows = spill_table_create(sizeof(struct indexed_row))) == NULL) {
        (void)error_no_memory(err);
        return NULL;
    }
    struct hash key = evidence_row_key(evidence, &commit->id);
    key = hash_parts((struct bytes[]){hash_view(&key), commit->run}, 2);
    return spill_table_put(index->rows, &key, err);
}

enum status row_index_add(struct row_index *index, const struct commit *commit,
                          const struct evidence *evidence, struct evidence_totals *totals,
                          struct indexed_row *out, struct error *err)
{
    struct indexed_row alone = {0}, *row = &alone;
    if (evidence->part != EVIDENCE_ALONE && (row = find_row(index, commit, evidence, err)) == NULL)
        return error_status(err);
    if (row->weight == EVIDENCE_NONE) {
        if (evidence->part != EVIDENCE_FIRST)
            row = &alone;
        *row = (struct indexed_row){commit->seq, commit->time_ms, evidence->weight};
        totals->findings += row->weight == EVIDENCE_FINDING;
        totals->warnings += row->weight == EVIDENCE_WARNING;
    } else if (row->weight == EVIDENCE_WARNING && evidence->weight == EVIDENCE_FINDING) {
        row->weight = EVIDENCE_FINDING;
        totals->findings++;
        totals->warnings--;
    }
    *out = *row;
    return ST_OK;
}

void row_index_free(struct row_index *index)
{
    spill_table_free(index->rows);
    index->rows = NULL;
}
