/* The starting state of a copy, in the run's folder.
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
 *
 * Version 3 is written for a large project, to save room (keep.c). Its byte of flags may be 0, and
 * has 4 for is_aligned. Two more strings follow that: the path of the user's folder, and 4 bytes
 * for each block of start.data. If those are not 0, the block begins with a zstd frame of that
 * length, and the rest of it is a hole. Each file that is not ignored ends with its origin: a byte
 * for the kind, and the ID. Only files of the first kind are in start.data.
 *
 * start.objects If an origin is a blob: a bare repository, of hard links to the copy's objects.
 */
#ifndef NIGHTLOG_WORKSPACE_SNAPSHOT_H
#define NIGHTLOG_WORKSPACE_SNAPSHOT_H

#include "core/hash.h"
#include "workspace/tree.h"

#define SNAPSHOT_DATA_FILE "start.data"
#define SNAPSHOT_OBJECTS_FOLDER "start.objects"

#define SNAPSHOT_BLOCK_BYTES (256 << 10)
/* With is_aligned, a file of this size or more begins at a multiple of a page, as reflinks need. */
#define SNAPSHOT_ALIGNED_FROM_BYTES (16 << 10)
#define SNAPSHOT_PAGE_BYTES 4096
#define SNAPSHOT_MAX_PATCHED_BYTES ((uint64_t)64 << 20) /* No patch carries a larger file. */

/* Also in the run's folder: the copy, and a place for git to work. */
#define SNAPSHOT_COPY_FOLDER "workspace"
#define SNAPSHOT_SCRATCH_FOLDER "scratch"

enum origin_kind {
    ORIGIN_DATA, /* In start.data. It has no ID. */
    ORIGIN_HASH, /* Nowhere. The ID is its SHA-256. */
    ORIGIN_BLOB_SHA1,
    ORIGIN_BLOB_SHA256,
};

struct origin { /* Where a file's content is. */
    enum origin_kind kind;
    struct hash id; /* Padded with zeroes. */
};

struct originals; /* See originals.h. */

struct snapshot {       /* Starts as {0}. */
    struct buffer copy; /* Relative to the run's folder, which may have moved since. */
    struct buffer excludes;
    bool ignore_case;    /* In all ignore patterns. */
    bool lacks_excludes; /* The user has more of them, which could not be read. */
    struct tree tree;
    uint64_t saved_ns; /* By the clock of the file system. Set by loading. */
    bool is_compact;   /* It has version 3. */
    bool is_aligned;
    struct buffer source;   /* The user's folder. */
    struct origin *origins; /* One for each entry. */
    /* Set by saving and decoding: */
    uint64_t *offsets;      /* For each entry, where it is in start.data; and then the end. */
    uint32_t *packed_sizes; /* For each block. */
    size_t block_count;
    struct originals *originals; /* Set by loading. */
};

/* Durably saves the snapshot, with the content of its files under `root`. */
MUST_CHECK enum status snapshot_save(struct snapshot *snapshot, const char *run_folder, int root,
                                     struct error *err);
/* ST_NOT_FOUND if there is none. Free the snapshot in either case. */
MUST_CHECK enum status snapshot_load(const char *run_folder, struct snapshot *out,
                                     struct error *err);
/* Sets the offsets from the sizes and origins, with no block compressed. */
MUST_CHECK enum status snapshot_lay_out(struct snapshot *snapshot, struct error *err);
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
