/* A patch that stays on this machine, and the salted hash that stands for it in the log. */
#ifndef NIGHTLOG_WORKSPACE_WITHHELD_H
#define NIGHTLOG_WORKSPACE_WITHHELD_H

#include "core/hash.h"

/* The hash is a blob's, though the patch may be larger than one. Saving the same patch again gives
 * the same hash. */
MUST_CHECK enum status withheld_save(const char *run_folder, struct bytes diff, struct hash *hash,
                                     struct error *err);

/* Appends the patch to *diff. ST_INVALID unless it has that hash. */
MUST_CHECK enum status withheld_load(const char *run_folder, const struct hash *hash,
                                     struct buffer *diff, struct error *err);

#endif
