/* Follows a workspace through a run: what has changed since it was last looked at.
 *
 * It remembers every file as it last saw it, so a look costs only as much as the paths that it is
 * given. The earlier content of a file comes from the starting state or from memory, and nothing is
 * written to disk for it. The patch does not depend on any of this. */
#ifndef NIGHTLOG_WORKSPACE_TRACKER_H
#define NIGHTLOG_WORKSPACE_TRACKER_H

#include "workspace/git.h"
#include "workspace/touched.h"
#include "workspace/tree.h"

enum edit_kind {
    EDIT_ADDED,
    EDIT_MODIFIED,
    EDIT_DELETED,
    EDIT_KIND_COUNT,
};

struct edit { /* The change of one file. */
    char *path;
    enum edit_kind kind;
    bool tracked;            /* At the start. */
    bool ignored;            /* Then it has no contents, and is only counted: */
    size_t folder_len;       /* under this much of its path. */
    const char *no_diff;     /* Why the contents are missing, or NULL. */
    enum tree_mode modes[2]; /* Before and after. These and the contents are empty for no file. */
    struct buffer contents[2];
};

struct edits {          /* Starts as {0}. */
    struct edit *items; /* In order of path. */
    size_t count;
};

void edits_free(struct edits *edits);

struct tracker; /* Not thread-safe. */

/* Call it once the starting state is saved, and before any step. `surveyed` says which files git
 * tracks and filters. With `is_current`, nothing outside a .git has changed since it was listed.
 * The caller closes *out in either case. */
MUST_CHECK enum status tracker_open(const char *run_folder, const struct tree *surveyed,
                                    bool is_current, struct tracker **out, struct error *err);
void tracker_close(struct tracker *tracker); /* Accepts NULL. */

/* Appends the copy's files, as tree_list() gives them with ".git" pruned. */
MUST_CHECK enum status tracker_list(const struct tracker *tracker, struct tree *out,
                                    struct error *err);

struct tracker_look {
    const struct touched *touched;
    /* Optional. True leaves the change of this path for a later look. */
    bool (*is_for_later)(void *context, const char *path);
    void *context;
    const struct tree *listing; /* Optional: from tracker_list(), with no change since. */
};

/* Sets *out to the changes, which no later look finds again. After a failure it is empty, and
 * they are still to be found. Starts git only if something changed. */
MUST_CHECK enum status tracker_take(struct tracker *tracker, const struct tracker_look *look,
                                    struct edits *out, struct error *err);

/* As changes_open_git(). */
MUST_CHECK enum status tracker_open_git(const struct tracker *tracker, uint64_t bytes,
                                        struct git *git, struct error *err);

#endif
