/* The one place that decides whether a run is verified (spec/bundle.md, "Checking"). */
#ifndef NIGHTLOG_SOURCE_CHECK_H
#define NIGHTLOG_SOURCE_CHECK_H

#include "source/source.h"

struct checked_commit {
    struct commit commit;
    bool is_admin;
    bool run_is_reported;
    const struct merkle_proof *proof; /* NULL if only the chain ties it to the checkpoint. */
    uint64_t index;                   /* With a proof. */
};

enum blob_state {
    BLOB_PRESENT,
    BLOB_ERASED,
    BLOB_MISSING,
    BLOB_SKIPPED,
};

struct checked_blob {
    struct blob_ref ref;
    enum blob_state state;
    struct bytes blob, content;          /* If it is present. */
    const struct admin_erasure *erasure; /* If it is erased. */
};

/* Sees everything in order, but before signatures are checked: nothing that it gathers may be
 * shown unless check_run() then succeeds. Any callback may be NULL. */
struct observer {
    enum status (*anchor)(void *context, struct bytes checkpoint, const struct merkle_proof *since,
                          struct error *err);
    enum status (*begin)(void *context, const struct checked_commit *commit, struct error *err);
    bool (*skips)(void *context, const struct checked_commit *commit, const struct blob_ref *ref);
    enum status (*blob)(void *context, const struct checked_commit *commit,
                        const struct checked_blob *blob, struct error *err);
    enum status (*end)(void *context, const struct checked_commit *commit, struct error *err);
    void *context;
};

struct run_facts {
    struct verified_checkpoint under; /* Borrows from the source and the trust. */
    struct public_key root;           /* Of the genesis. */
    char run[RUN_NAME_MAX_BYTES + 1];
    struct public_key signer;
    bool reported;
    const char *status; /* NULL if the run has no seal. */
    uint64_t commits;
    uint64_t first_index, last_index;
    uint64_t first_time_ms, last_time_ms;
    struct hash head;
    uint64_t revoked_at;    /* INDEX_NEVER, or where the signer was revoked after the run. */
    uint64_t missing_blobs; /* With no proved erasure. */
    struct error first_gap; /* Says why the first of those is missing. */
};

/* ST_OK means that everything read is authentic; run_is_whole() then tells verified from
 * incomplete. ST_INVALID, ST_MALFORMED and ST_TOO_BIG mean failed. */
MUST_CHECK enum status check_run(struct source *source, const struct source_query *query,
                                 const struct trust *trust, const struct observer *observer,
                                 struct run_facts *out, struct error *err);

bool run_is_whole(const struct run_facts *facts);

#endif
