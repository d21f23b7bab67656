/* The starting state of a copy, in two files of the run's folder.
 *
 * start.data    The content of every file that is not ignored, joined.
 * start.index   "nightlog-start 1\n", then two strings (the copy's path and the ignore patterns
 *               that no .gitignore holds), then for each file in order of path: its path (a
 *               string), mode (4 bytes), size, inode and ctime (8 each), and 1 byte that is 1 if it
 *               is ignored. A string is a length of 4 bytes and as many bytes; numbers are
 *               big-endian. A file that was taken out of the copy has the inode 0. The index is
 *               written last, so it exists only if both are whole.
 *
 * Version 2 is written only when it is needed. It has a byte of flags after the two strings, not 0:
 * 1 for ignore_case and 2 for lacks_excludes. With the second, the last byte of a file that is
 * tracked and not ignored is 2.
 */
#ifndef NIGHTLOG_WORKSPACE_SNAPSHOT_H
#define NIGHTLOG_WORKSPACE_SNAPSHOT_H

#include "workspace/tree.h"

#define SNAPSHOT_DATA_FILE "start.data"

/* Also in the run's folder: the copy, and a place for git to work. */
#define SNAPSHOT_COPY_FOLDER "workspace"
#define SNAPSHOT_SCRATCH_FOLDER "scratch"

struct snapshot {       /* Starts as {0}. */
    struct buffer copy; /* Relative to the run's folder, which may have moved since. */
    struct buffer excludes;
    bool ignore_case;    /* In all ignore patterns. */
    bool lacks_excludes; /* The user has more of them, which could not be read. */
    struct tree tree;
    uint64_t saved_ns; /* By the clock of the file system. Set by loading. */
    uint64_t *offsets; /* For each entry, where its content is in start.data. Set by saving and
                          decoding. */
};

/* Durably saves the snapshot, with the content of its files under `root`. */
MUST_CHECK enum status snapshot_save(struct snapshot *snapshot, const char *run_folder, int root,
                                     struct error *err);
/* ST_NOT_FOUND if there is none. The caller closes *data_fd, which is -1 on failure, and frees the
 * snapshot in either case. */
MUST_CHECK enum status snapshot_load(const char *run_folder, struct snapshot *out, int *data_fd,
                                     struct error *err);
/* Appends what one of its entries held. */
MUST_CHECK enum status snapshot_read(const struct snapshot *snapshot, int data_fd,
                                     const struct tree_entry *entry, struct buffer *out,
                                     struct error *err);
/* Whether a file that was not ignored lay anywhere under the folder, which ends in a slash. */
bool snapshot_tracks_folder(const struct snapshot *snapshot, const char *folder);
/* Removes the index alone. From then on there is no starting state, and the rest may go in any
 * order. */
MUST_CHECK enum status snapshot_invalidate(const char *run_folder, struct error *err);
MUST_CHECK enum status snapshot_remove(const char *run_folder, struct error *err);
void snapshot_free(struct snapshot *snapshot);

void snapshot_encode(const struct snapshot *snapshot, struct buffer *out);
MUST_CHECK enum status snapshot_decode(struct bytes in, struct snapshot *out, struct error *err);

#endif
