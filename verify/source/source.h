/* Where a run is read from: a log, a data folder or a bundle. A source only finds things. It is
 * believed in nothing: check.h decides what they prove. */
#ifndef NIGHTLOG_SOURCE_SOURCE_H
#define NIGHTLOG_SOURCE_SOURCE_H

#include "source/trust.h"

struct id_prefix {
    char hex[2 * HASH_BYTES + 1]; /* Lower case. */
};

bool id_prefix_matches(const struct id_prefix *prefix, const struct hash *id);
/* Both say what is wrong with the prefix. */
MUST_CHECK enum status id_prefix_unknown(const struct id_prefix *prefix, struct error *err);
MUST_CHECK enum status id_prefix_ambiguous(const struct id_prefix *prefix, struct error *err);

struct source_query { /* With neither set, it asks for the latest run. */
    const char *run;
    const struct id_prefix *commit; /* The run that holds this commit; none, for one of `admin`. */
};

struct source_entry {
    struct bytes entry; /* Lasts until the next one. */
    bool has_index;
    uint64_t index;
    bool wants_proof; /* Set at least for the run's last commit. */
};

struct source {
    struct buffer checkpoint; /* The one that all proofs are to be under. */

    /* The `admin` chain, then the run. *out is NULL at the end. */
    enum status (*next)(struct source *source, const struct source_entry **out, struct error *err);
    /* The inclusion proof of that entry, if it has an index. */
    enum status (*prove)(struct source *source, struct merkle_proof *out, struct error *err);
    /* Called for each blob of that entry in turn, with `out` NULL if it is not wanted. *out lasts
     * until the next call. ST_NOT_FOUND or ST_GONE if the source does not have it. */
    enum status (*blob)(struct source *source, size_t i, const struct hash *hash, struct bytes *out,
                        struct error *err);
    /* The consistency proof between the checkpoint and a tree of another size, larger or smaller.
     */
    enum status (*link)(struct source *source, const struct tree_head *other,
                        struct merkle_proof *out, struct error *err);
    void (*close)(struct source *source);
};

/* The trust only guides the choice of a checkpoint. The source borrows every argument. The caller
 * closes *out, also on failure. ST_NOT_FOUND if there is no such run. */
MUST_CHECK enum status source_open(const struct options *options, const struct location *location,
                                   const struct trust *trust, const struct source_query *query,
                                   struct source **out, struct error *err);
void source_close(struct source *source); /* Accepts NULL. */

MUST_CHECK enum status source_open_log(const struct options *options, const struct policy *policy,
                                       const struct source_query *query, struct source **out,
                                       struct error *err);
MUST_CHECK enum status source_open_folder(const char *folder, const struct policy *policy,
                                          const struct source_query *query, struct source **out,
                                          struct error *err);
MUST_CHECK enum status source_open_bundle(const char *path, struct source **out, struct error *err);

/* Says that the query has no answer. */
MUST_CHECK enum status source_query_unmet(const struct source_query *query, struct error *err);

#endif
