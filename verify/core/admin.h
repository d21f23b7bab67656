/* The `admin` run, replayed: who is root, who may write and since when, and what is erased. */
#ifndef NIGHTLOG_CORE_ADMIN_H
#define NIGHTLOG_CORE_ADMIN_H

#include "core/commit.h"

#define ADMIN_RUN "admin"
#define INDEX_NEVER UINT64_MAX

struct admin; /* Threads may share it while nothing changes it. */

struct run_head { /* The last commit of a run. */
    uint64_t seq;
    struct hash id;
    uint8_t signer[KEY_BYTES];
    bool sealed;
};

struct admin_grant {
    struct public_key key;
    uint64_t granted_at; /* Indexes in the log. */
    uint64_t revoked_at; /* INDEX_NEVER while it stands. */
};

struct admin_erasure {
    uint64_t index;
    struct hash commit;
    uint64_t time_ms;
    struct bytes reason;
};

struct admin *admin_create(void); /* NULL if memory ran out. */
void admin_free(struct admin *admin);

/* ST_DENIED unless the commit names the current root key, or there is no genesis yet. */
MUST_CHECK enum status admin_check_signer(const struct admin *admin, const struct commit *commit,
                                          struct error *err);
/* Checks the signer, the kind and the fields of the chain's next commit, and applies it or changes
 * nothing. admission_admit() calls this once the commit's place in the chain is checked. */
MUST_CHECK enum status admin_apply(struct admin *admin, const struct commit *commit, uint64_t index,
                                   struct error *err);
/* Undoes the commits at `size` and beyond. */
void admin_rewind(struct admin *admin, uint64_t size);

/* Each is NULL if there is none, and lasts until the next change. */
const struct run_head *admin_head(const struct admin *admin);
const struct public_key *admin_genesis_key(const struct admin *admin);
const struct public_key *admin_root_key(const struct admin *admin);
const struct admin_grant *admin_grant(const struct admin *admin, const uint8_t key[KEY_BYTES]);
const struct admin_erasure *admin_erasure(const struct admin *admin, const struct hash *blob);

bool admin_was_ever_root(const struct admin *admin, const uint8_t key[KEY_BYTES]);

/* The erased blobs in the order of their erasure; NULL past the last. */
const struct hash *admin_erased_at(const struct admin *admin, size_t i);
size_t admin_erased_count(const struct admin *admin);

#endif
