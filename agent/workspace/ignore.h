/* Which files are build output, by git's own reading of the .gitignore files in a copy. */
#ifndef NIGHTLOG_WORKSPACE_IGNORE_H
#define NIGHTLOG_WORKSPACE_IGNORE_H

#include "workspace/git.h"
#include "workspace/tree.h"

/* Sets `ignored` on each entry of `asked` that is not tracked and that a pattern matches, or that
 * lies in a virtualenv. `all` is the listing of `root`, and may be `asked` itself. Git is shown
 * copies of the .gitignore files, in its working tree, and nothing else. A nested repository in an
 * ignored folder is ignored whole, whatever it tracks, unless it is a submodule. */
MUST_CHECK enum status ignore_mark(const struct git *git, int root, const struct tree *all,
                                   bool ignore_case, struct tree *asked, struct error *err);

#endif
