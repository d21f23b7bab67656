/* What a patch does not tell about a check: the files that differ although no patch carries them,
 * and the files of the patch that the check itself wrote. Nothing under a `.git` is looked at. */
#ifndef NIGHTLOG_WORKSPACE_OUTSIDE_H
#define NIGHTLOG_WORKSPACE_OUTSIDE_H

#include "base/strings.h"
#include "workspace/changes.h"

/* Lists the copy before the first step. The snapshot cannot serve for this: it also names the files
 * that were taken out of the copy, which would look deleted. Free *out in either case. */
MUST_CHECK enum status outside_list_start(const char *copy, struct tree *out, struct error *err);

/* Adds, in order, each path that was added, written to or deleted since `start`, and that is
 * ignored or that the patch would omit. */
void outside_find(const struct tree *start, const struct changes *now, struct strings *paths);

/* Adds, in order, each path that was added, written to or deleted between the two moments, and that
 * the patch of either would list. */
void outside_find_written(const struct changes *before, const struct changes *after,
                          struct strings *paths);

#endif
