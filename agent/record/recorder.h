/* Writes one run's chain of commits: masks and signs them, spools them, and delivers them.
 *
 * A commit is added in memory, spooled to <home>/spool/<run>, and sent only once the spool is
 * synced. The spool outlives the process, so a later one can deliver it and continue the run; it
 * is deleted when the seal is delivered. An open recorder holds the run's lock. Not thread-safe.
 */
#ifndef NIGHTLOG_RECORD_RECORDER_H
#define NIGHTLOG_RECORD_RECORDER_H

#include "base/append.h"
#include "base/fields.h"
#include "base/files.h"
#include "record/chain.h"
#include "record/destination.h"
#include "record/masker.h"

#define RECORDER_RUNS_FOLDER "runs"
#define RECORDER_SPOOL_FOLDER "spool"
#define RECORDER_PROVENANCE_FILE "provenance.log"

struct recorder;

enum recorder_mode {
    /* A new run. ST_CONFLICT if this home has used the name. */
    RECORDER_BEGIN,
    /* A reported run, new or open; waits for its lock. ST_CONFLICT for any other run of this home.
     */
    RECORDER_REPORT,
    /* An open run. ST_NOT_FOUND if there is none, ST_CONFLICT if a live process has it. */
    RECORDER_ADOPT,
};

struct recorder_config { /* All is borrowed until recorder_close(), but for the name. */
    struct destination *destination;
    struct masker masker;
    const struct io *io;
    const char *run;
    enum recorder_mode mode;
};

/* ST_USAGE, with the rule, unless a run may be called that. */
MUST_CHECK enum status recorder_check_name(const char *run, struct error *err);

/* Sends nothing. ST_DENIED: the run was begun with another log or key. The caller owns *out, which
 * is NULL on failure. */
MUST_CHECK enum status recorder_open(const struct recorder_config *config, struct recorder **out,
                                     struct error *err);

const char *recorder_run(const struct recorder *recorder);
const char *recorder_folder(const struct recorder *recorder); /* <home>/runs/<run> */
/* Covers every commit added, also by earlier processes. */
const struct chain *recorder_chain(const struct recorder *recorder);
uint64_t recorder_delivered(const struct recorder *recorder); /* How many the log acknowledged. */

struct record_blob {
    const char *name;
    struct bytes content;
    bool verbatim; /* It is masked already, or was found to hold no secret. */
};

struct record {
    const char *kind;
    struct fields body; /* All text in it is masked here. Mask first what has to be cut. */
    struct record_blob blobs[COMMIT_MAX_BLOBS];
    size_t blob_count;
    const struct hash *parent; /* A further parent, or NULL. */
};

/* Adds a blob, unless it is empty. Borrows both until recorder_add(). */
void record_attach(struct record *record, const char *name, struct bytes content);
void record_attach_verbatim(struct record *record, const char *name, struct bytes content);

/* Signs the run's next commit, in memory. Frees record->body in either case, and sets *id unless it
 * is NULL. After ST_TOO_BIG or ST_MALFORMED the run is as it was. */
MUST_CHECK enum status recorder_add(struct recorder *recorder, struct record *record,
                                    struct hash *id, struct error *err);
/* Adds the seal, with the totals. `reason` may be NULL, and `answer` empty. */
MUST_CHECK enum status recorder_seal(struct recorder *recorder, const char *status,
                                     const char *reason, struct bytes answer, struct error *err);

/* The row of each finding and warning that this recorder added, with line ends. The caller may
 * clear it. Findings also go to provenance.log, when they are spooled. */
struct buffer *recorder_rows(struct recorder *recorder);

/* Each does what those before it do. What was added since the last of them is kept whole or not at
 * all. After recorder_spool() it survives the process, after recorder_sync() a power cut, and
 * after recorder_deliver() the log has it, by a verified receipt. In a reported run, a failed
 * recorder_sync() takes back what it spooled, and the recorder can then only be closed. */
MUST_CHECK enum status recorder_spool(struct recorder *recorder, struct error *err);
MUST_CHECK enum status recorder_sync(struct recorder *recorder, struct error *err);
/* ST_UNAVAILABLE: out of patience. ST_CONFLICT: the log has another run of this name. ST_DENIED:
 * it refuses the key. ST_INVALID: it misbehaved. In each case the commits stay spooled. */
MUST_CHECK enum status recorder_deliver(struct recorder *recorder, const struct patience *patience,
                                        struct error *err);

/* The parts of recorder_deliver(), for forward.h to send with the run closed. */

struct parcel { /* Starts as {0}, and may be used again. The caller frees the request. */
    struct buffer request;
    struct hash ids[APPEND_MAX_COMMITS];
    size_t count;
};

/* Syncs the spool, and takes as many undelivered commits as fit in one request. */
MUST_CHECK enum status recorder_pack(struct recorder *recorder, struct parcel *parcel,
                                     struct error *err);
/* The log has every commit up to `last`, which may be NULL, or be known as delivered already. */
MUST_CHECK enum status recorder_acknowledge(struct recorder *recorder, const struct hash *last,
                                            struct error *err);
/* Turns a conflict over a run that the log has acknowledged in part into ST_INVALID. */
MUST_CHECK enum status recorder_blame_log(const char *spool, struct error *err);

/* Forgets a run of which the log has accepted nothing, and frees its name. Only close may follow.
 */
void recorder_discard(struct recorder *recorder);

/* Drops what is not spooled, and discards a run that has no commits. Accepts NULL. */
void recorder_close(struct recorder *recorder);

#endif
