/* What the files of a starting state held. snapshot.h has the format. */
#ifndef NIGHTLOG_WORKSPACE_ORIGINALS_H
#define NIGHTLOG_WORKSPACE_ORIGINALS_H

#include "workspace/snapshot.h"

/* keep.c: decides where each file's content is kept, and durably writes start.data. Call it before
 * any step has run. An origin that is a blob on entry is a claim, which is tested here. Sets
 * *now_ns to the time by the file system's clock. */
MUST_CHECK enum status originals_keep(struct snapshot *snapshot, const char *run_folder, int root,
                                      uint64_t *now_ns, struct error *err);

/* Works out the ID, of that kind, of the file's first `size` bytes. False if it has fewer. */
MUST_CHECK bool origin_of_file(enum origin_kind kind, int fd, uint64_t size, struct origin *out);
bool origin_matches_file(const struct origin *origin, int fd, uint64_t size);
bool origin_matches(const struct origin *origin, struct bytes content);
size_t origin_id_bytes(enum origin_kind kind);

/* Sets snapshot->originals, which snapshot_free() closes. */
MUST_CHECK enum status originals_open(struct snapshot *snapshot, const char *run_folder,
                                      struct error *err);
void originals_close(struct originals *originals); /* Accepts NULL. */

/* The next two are not thread-safe. The entry is one of the snapshot's, and is not ignored. */

/* Appends what it held. ST_UNAVAILABLE, with nothing appended: only its hash is left. */
MUST_CHECK enum status originals_read(const struct snapshot *snapshot,
                                      const struct tree_entry *entry, struct buffer *out,
                                      struct error *err);
/* Whether a file of the same size holds the same. False if either cannot be read. */
bool originals_match(const struct snapshot *snapshot, const struct tree_entry *entry, int fd);

#endif
