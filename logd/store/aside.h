/* The folder `aside/`, which keeps what recovery cuts from the end of a segment or a pack. */
#ifndef NIGHTLOG_STORE_ASIDE_H
#define NIGHTLOG_STORE_ASIDE_H

#include "store/store.h"

#define FOLDER_ASIDE "aside"
#define ASIDE_SEGMENT_SUFFIX ".records"
#define ASIDE_PACK_SUFFIX ".blobs"

/* Durably copies the file's bytes from `offset` on, if it has any, and says so. */
MUST_CHECK enum status aside_keep(const struct store_config *config, const char *path,
                                  uint64_t offset, const char *suffix, struct error *err);

/* Removes the files that a crash left half written, in every folder of the store. */
MUST_CHECK enum status aside_remove_drafts(const struct store_config *config, struct error *err);

#endif
