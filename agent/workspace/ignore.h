/* Which files are build output, by git's own reading of the .gitignore files in a copy. */
#ifndef NIGHTLOG_WORKSPACE_IGNORE_H
#define NIGHTLOG_WORKSPACE_IGNORE_H

#include "workspace/git.h"
#include "workspace/snapshot.h"

/* Sets `ignored` on each entry of `asked` that is not tracked and that a pattern matches, or that
 * lies in a virtualenv. `all` is the listing of `root`, and may be `asked` itself. Git is shown
 * copies of the .gitignore files, in its working tree, and nothing else. A nested repository in an
 * ignored folder is ignored whole, whatever it tracks, unless it is a submodule. */
MUST_CHECK enum status ignore_mark(const struct git *git, int root, const struct tree *all,
                                   bool ignore_case, struct tree *asked, struct error *err);

enum ignore_class {
    IGNORE_CARRIED, /* Not ignored: a patch carries it, or says why it cannot. */
    IGNORE_COUNTED, /* Ignored, or in a `.git`: it is only counted, under a folder. */
    /* Only a rule or marker that a step wrote ignores it, and its folder was tracked at the start.
     * No patch carries it, but it must be named, with IGNORE_HIDDEN_REASON. */
    IGNORE_HIDDEN,
};

#define IGNORE_HIDDEN_REASON "a step made it ignored"

struct ignore_query {
    const char *path; /* Of a changed file, relative to the root. */
    bool deleted;
    /* The answer. A file is counted under the first `folder_len` bytes of its path; 0 is the root.
     */
    enum ignore_class class;
    size_t folder_len;
};

struct ignore_workspace { /* All borrowed. */
    const struct snapshot *start;
    int root;
    const char *scratch; /* An absolute path, where a folder for git is made and removed. */
};

/* Answers each query, in any order. It looks for rules and markers only in the folders on those
 * paths, and runs git only if a file is new or was ignored at the start. A folder counts as tracked
 * if it is the root, or if a file that was not ignored lay anywhere under it. */
MUST_CHECK enum status ignore_classify(const struct ignore_workspace *workspace,
                                       struct ignore_query *queries, size_t count,
                                       struct error *err);

#endif
