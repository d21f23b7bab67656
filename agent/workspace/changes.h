/* The files that differ between the starting state and the copy as the steps left it. */
#ifndef NIGHTLOG_WORKSPACE_CHANGES_H
#define NIGHTLOG_WORKSPACE_CHANGES_H

#include "base/folder_counts.h"
#include "workspace/git.h"
#include "workspace/snapshot.h"

#define CHANGES_MAX_FOLDERS 1000

struct change {
    const char *path;
    const struct tree_entry *before; /* NULL if it is new. */
    const struct tree_entry *after;  /* NULL if it was deleted. */
    const char *omitted;             /* Why no patch can carry it, or NULL. */
};

struct changes {
    const char *run_folder; /* Borrowed. */
    struct snapshot start;
    struct tree now;
    int root;
    bool hides_writes;    /* On tmpfs, a write through mmap() need not change a file's ctime. */
    struct change *items; /* In order of path. */
    size_t count;
    struct folder_counts
        ignored;        /* All else that changed. It has at most CHANGES_MAX_FOLDERS rows. */
    struct buffer list; /* If the copy was pruned before, the text that the items point into. */
};

/* A file that was there at the start and not ignored then is compared whatever the rules say now;
 * the .gitignore files as the steps left them decide only about the others. Free *out in either
 * case. Unless `listing` is NULL or empty, it is from tracker_list(), with no change since, and
 * its entries are taken over. */
MUST_CHECK enum status changes_find(const char *run_folder, struct tree *listing,
                                    struct changes *out, struct error *err);
void changes_free(struct changes *changes);
enum file_change change_kind(const struct change *change);

/* Git needs a folder to work in: the run's, or if that disk is short of `bytes`, a temporary one.
 * The first tells how many bytes the best place has. */
uint64_t changes_room_for_git(const struct changes *changes, uint64_t bytes);
struct path changes_folder_for_git(const struct changes *changes, uint64_t bytes);
MUST_CHECK enum status changes_open_git(const struct changes *changes, uint64_t bytes,
                                        struct git *git, struct error *err);

#endif
