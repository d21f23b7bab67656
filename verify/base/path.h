/* Questions about absolute paths that have no ".", ".." or doubled slash. */
#ifndef NIGHTLOG_BASE_PATH_H
#define NIGHTLOG_BASE_PATH_H

#include <limits.h>
#include <stdbool.h>

/* If path is `folder` or lies in it, the rest: "" or "/name...". Otherwise NULL. */
const char *path_below(const char *path, const char *folder);
/* Whether either is, or lies in, the other. */
bool path_overlaps(const char *a, const char *b);
/* Appends `relative` to path, working out "." and ".." from the text alone. An absolute one
 * replaces it. False if the result was cut to fit. */
bool path_extend(char path[PATH_MAX], const char *relative);

#endif
