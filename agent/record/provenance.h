/* A run's rows of evidence, merged as the verifier merges them, and provenance.log, which has the
 * line of each row that is a finding. Not thread-safe. */
#ifndef NIGHTLOG_RECORD_PROVENANCE_H
#define NIGHTLOG_RECORD_PROVENANCE_H

#include "core/table.h"
#include "record/spool.h"

struct provenance_row {
    size_t index;
    struct hash id; /* These two are of its first commit. */
    uint64_t time_ms;
    uint64_t step;
    enum evidence_weight weight;
    struct buffer body; /* Merged. Empty if no commit can continue the row. */
    struct buffer line; /* With its line end. */
    bool changed;       /* Since it was written. */
    uint64_t offset;    /* Where it was written, and how much: nothing, for a warning. */
    size_t written_bytes;
};

struct provenance {
    struct table rows;
    size_t first_changed; /* rows.count if the file is up to date. */
    int fd;               /* -1 unless it is open. */
    uint64_t start;       /* Before this, the file has lines of commits that have left the spool. */
    uint64_t size;
};

void provenance_init(struct provenance *provenance);

/* Adds a row, or merges the commit into its row. Passes over a commit that is not evidence. A
 * failure changes nothing. */
MUST_CHECK enum status provenance_add(struct provenance *provenance, const struct spool_item *item,
                                      bool reported, struct error *err);
/* The same as a spool_visit_fn, for commits that an earlier process spooled. */
MUST_CHECK enum status provenance_replay(void *provenance, const struct spool_item *item,
                                         bool reported, struct error *err);
const struct provenance_row *provenance_row(const struct provenance *provenance, size_t i);

/* Opens or makes the file, and finds out which of the replayed rows it lacks. */
MUST_CHECK enum status provenance_open(struct provenance *provenance, const char *path,
                                       struct error *err);
/* Writes the lines that changed, and those that a line of another length has moved. Returns 0 or an
 * errno value. After a failure the next call catches up. */
int provenance_write(struct provenance *provenance);
bool provenance_is_behind(const struct provenance *provenance);

void provenance_free(struct provenance *provenance);

#endif
