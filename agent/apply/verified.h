/* The patch of a run that nightlog-verify has verified. The verifier exports the run into a private
 * folder and checks that file, and the patch is read from the same file. */
#ifndef NIGHTLOG_APPLY_VERIFIED_H
#define NIGHTLOG_APPLY_VERIFIED_H

#include "base/options.h"
#include "core/commit.h"

struct verified_patch { /* Starts as {0}. */
    char run[RUN_NAME_MAX_BYTES + 1];
    char status[16]; /* Of its seal. */
    size_t findings;
    struct buffer diff;  /* Empty if it changed nothing, or if the patch is withheld. */
    struct buffer files; /* The `files` blob, if there is one. */
    bool withheld;
    struct hash withheld_hash;
};

/* `run` may be "latest". The source and the trust come from the options --log, --bundle, --policy
 * and the like, or else are the embedded log's. ST_USAGE: the run could not be had. ST_INVALID: it
 * is not verified, or not signed by `signer`, a vkey. Free *out in either case. */
MUST_CHECK enum status verified_patch_fetch(const struct options *options, const char *run,
                                            const char *signer, struct verified_patch *out,
                                            struct error *err);
void verified_patch_free(struct verified_patch *patch);

/* The part of that which reads a bundle. It checks blobs against their commits, and nothing else.
 * ST_GONE: a blob of the patch was erased. */
MUST_CHECK enum status verified_patch_read(struct bytes bundle, struct verified_patch *out,
                                           struct error *err);

#endif
