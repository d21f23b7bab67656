/* The private copy of a user's folder that the steps of one run work in. */
#ifndef NIGHTLOG_WORKSPACE_WORKSPACE_H
#define NIGHTLOG_WORKSPACE_WORKSPACE_H

#include "workspace/tree.h"

#include <sys/types.h>

struct workspace; /* Not thread-safe. */

struct workspace_owner {
    uid_t uid;
    gid_t gid;
};

struct workspace_progress {
    uint64_t files; /* That are copied, */
    uint64_t found; /* of those that are known so far. */
    uint64_t bytes;
};

/* Is told often how far the copying is, by any thread but by one at a time. */
struct workspace_watcher {
    bool (*report)(void *context, struct workspace_progress progress); /* False ends the copying. */
    void *context;
};

struct workspace_config {
    const char *source; /* The user's folder. It is only read. */
    /* Made here with mode 0700, to hold the copy. Its parent must exist, and may lie in source. */
    const char *folder;
    /* Files and folders that are left out under whatever name they have in source: the agent's
     * home, its keys. Those that do not exist are ignored. */
    const char *const *excluded;
    size_t excluded_count;
    /* Optional. Asked about every entry, by its path relative to source; true leaves it out. */
    bool (*skip)(void *context, const char *relative_path);
    void *context;
    /* Who the steps are to the host. Root gives the copy to this user. Anyone else keeps it. */
    struct workspace_owner owner;
    struct workspace_watcher watcher; /* Optional. */
    /* Optional. Set to the copy's files, as tree_list() gives them with ".git" pruned. The caller
     * frees it, also on failure. */
    struct tree *listing;
};

struct workspace_totals {
    uint64_t files; /* Regular files and symbolic links. */
    uint64_t bytes;
    uint64_t disk_bytes; /* No less than the copy takes. */
    uint64_t left_out;   /* Excluded, skipped, special or unreadable; a folder counts once. */
    uint64_t gone_from_history; /* Of those, files that left a .git while it was copied. */
};

/* Copies source. Symbolic links are copied as links and never followed; permission bits and
 * modification times are kept, set-ID bits are not; sockets, pipes, devices and what cannot be
 * read are left out. Keeps no pointer into config. The caller owns *out; on failure it is NULL
 * and nothing is left on disk. ST_USAGE: source is no folder, or lies in an excluded one.
 * ST_CONFLICT: the folder exists. ST_UNAVAILABLE: the watcher ended it. */
MUST_CHECK enum status workspace_create(const struct workspace_config *config,
                                        struct workspace **out, struct error *err);

/* Absolute paths on the host, valid until workspace_destroy(). Once a step has run, everything
 * under workspace_path() is untrusted: follow no link in it, and run nothing from it. */
const char *workspace_path(const struct workspace *workspace);
const char *workspace_source(const struct workspace *workspace);
struct workspace_totals workspace_totals(const struct workspace *workspace);

/* Removes the copy, whatever the steps made of it, and frees workspace even on failure. Close the
 * sandbox first. Accepts NULL. */
MUST_CHECK enum status workspace_destroy(struct workspace *workspace, struct error *err);

/* The same for any folder that steps wrote to, such as that of an agent that died. ST_OK if there
 * is none. */
MUST_CHECK enum status workspace_remove_folder(const char *folder, struct error *err);

#endif
