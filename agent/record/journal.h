/* A run's files: its locked folder, its spool and its provenance.log. For recorder.c alone. */
#ifndef NIGHTLOG_RECORD_JOURNAL_H
#define NIGHTLOG_RECORD_JOURNAL_H

#include "record/recorder.h"
#include "record/spool.h"

struct journal {
    const struct io *io;
    const struct destination *destination;
    struct path folder;
    struct path spool;
    int folder_fd; /* Holds the lock. */
    int spool_fd;  /* -1 once the spool is removed. */
    uint64_t end;
    bool unsynced;
    bool name_unsynced; /* The spool's entry in its folder. */
    int sync_failure;   /* Sticky: a second fsync can succeed although the data is gone. */
};

/* Locks the run, then reads or starts its spool as the mode says. In *contents, origin and signer
 * are not set. In either case, close the journal and free contents->pending. */
MUST_CHECK enum status journal_open(struct journal *journal, const struct recorder_config *config,
                                    struct spool_contents *contents, struct error *err);

MUST_CHECK enum status journal_append(struct journal *journal, struct buffer *frames,
                                      struct error *err);
MUST_CHECK enum status journal_sync(struct journal *journal, struct error *err);
/* Cuts the spool back to an earlier `end`. Nothing can be appended afterwards. */
MUST_CHECK bool journal_take_back(struct journal *journal, uint64_t end);
MUST_CHECK enum status journal_add_rows(struct journal *journal, struct bytes rows,
                                        struct error *err);

/* For a run whose commits are all delivered: the first keeps only where its chain stands, and the
 * second nothing. */
MUST_CHECK enum status journal_compact(struct journal *journal, const struct chain *chain,
                                       struct error *err);
MUST_CHECK enum status journal_remove_spool(struct journal *journal, struct error *err);

void journal_erase(struct journal *journal); /* Removes the folder too, if it holds nothing else. */
void journal_close(struct journal *journal);

#endif
