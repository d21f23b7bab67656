/* Lists and reads the files of a folder whose content is untrusted, and may be changing. No link is
 * followed, and nothing outside `root` is reached. A mode that shuts the owner out is lifted for
 * the moment and then put back. `root` may be O_PATH. */
#ifndef NIGHTLOG_WORKSPACE_TREE_H
#define NIGHTLOG_WORKSPACE_TREE_H

#include "core/buffer.h"

#include <sys/stat.h>

#define TREE_MAX_PATH_BYTES 3000

enum tree_mode {       /* As git spells them. */
    TREE_TOO_DEEP = 0, /* Whatever it is, its path is over the limit. */
    TREE_FILE = 0100644,
    TREE_EXECUTABLE = 0100755,
    TREE_LINK = 0120000,
    TREE_PRUNED = 0040000, /* It has the name that the listing was told not to enter. */
};

struct tree_entry {
    char *path; /* Relative to the root. */
    enum tree_mode mode;
    uint64_t size;
    uint64_t inode;
    uint64_t changed_ns;  /* The ctime, which no step can set. */
    uint64_t modified_ns; /* The mtime. No snapshot keeps this. */
    bool linked;          /* It has other names too. */
    bool tracked;         /* In the index of its repository. */
    bool filtered;        /* Git stores it through a filter. No snapshot keeps this. */
    bool ignored;         /* No patch is to carry it. */
    bool removed;         /* Taken out of the copy since it was listed. */
};

struct tree { /* Starts as {0}. */
    struct tree_entry *entries;
    size_t count;
    size_t capacity;
};

/* Appends what is under `folder` ("." for the root), and sorts the tree by path. Folders and
 * special files have no entry. What moves meanwhile may be missed. */
MUST_CHECK enum status tree_list(int root, const char *folder, const char *pruned_name,
                                 struct tree *tree, struct error *err);
/* Appends the entry that a listing would have for `path`, if any, and does not sort. */
MUST_CHECK enum status tree_look(int root, const char *path, struct tree *tree, bool *is_folder,
                                 struct error *err);
/* The same for a file, link or folder that is examined already. Returns what a walk is to be told:
 * 0 for a folder whose content belongs in the listing, or else WALK_SKIP or ENOMEM. */
MUST_CHECK int tree_add_found(struct tree *tree, struct bytes path, const struct stat *info,
                              bool pruned);
bool tree_enters(struct bytes path, bool pruned); /* Whether it would return 0 for a folder. */
/* Appends an entry with a copy of the path and nothing else set. NULL without memory. */
struct tree_entry *tree_add(struct tree *tree, struct bytes path);
void tree_sort(struct tree *tree);
struct tree_entry *tree_find(const struct tree *tree, const char *path); /* Once sorted. */
void tree_free(struct tree *tree);

/* Opens a regular file. Returns -1 and sets errno on failure: ESTALE if none is there. */
int tree_open(int root, const char *path);
/* Appends the entry's content, or for a link its target. ST_UNAVAILABLE, with nothing appended: it
 * is gone, has another type or size than the entry says, or was written to meanwhile. */
MUST_CHECK enum status tree_read(int root, const struct tree_entry *entry, struct buffer *out,
                                 struct error *err);
/* Gives a file or link other content. Its owner, mode and modification time stay. */
MUST_CHECK enum status tree_rewrite(int root, struct tree_entry *entry, struct buffer *content,
                                    struct error *err);
MUST_CHECK enum status tree_remove(int root, struct tree_entry *entry, struct error *err);
/* Makes the folders above `path`. Only for a root of our own, which has no link there. Returns 0 or
 * an errno value. */
MUST_CHECK int tree_make_parents(int root, const char *path);

uint64_t tree_changed_ns(const struct stat *info);
const char *tree_base_name(const char *path);
/* Whether `git apply` would write there: inside the folder, and under no name that means .git. */
bool tree_path_allowed(struct bytes path, bool link);

#endif
