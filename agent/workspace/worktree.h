/* Finds a working tree's git folder without running git, which would read the project's settings.
 */
#ifndef NIGHTLOG_WORKSPACE_WORKTREE_H
#define NIGHTLOG_WORKSPACE_WORKTREE_H

#include "base/files.h"

/* `top` has no links. *own gets its git folder, and *common the one that it shares with other
 * worktrees. A .git file counts only if the folder that it names points back at `top`. */
bool worktree_find_history(const char *top, struct path *own, struct path *common);

/* Sets *branch to "" if HEAD is on none. */
void worktree_read_branch(const char *git_folder, struct path *branch);

#endif
