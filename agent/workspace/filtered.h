/* Keeps a file out of the patch if a step left it as git stores it, and not as its filter would
 * have checked it out: as a pointer, or as ciphertext. */
#ifndef NIGHTLOG_WORKSPACE_FILTERED_H
#define NIGHTLOG_WORKSPACE_FILTERED_H

#include "workspace/changes.h"

/* In a .git folder. Here scripts/filter.sh makes an empty file at the path of each that it could
 * not filter. A step can do so too, which only has its own change listed as omitted. */
#define FILTERED_MARKS_FOLDER "/nightlog/unfiltered/"

/* Sets `omitted` on those changes. */
MUST_CHECK enum status filtered_omit(struct changes *changes, struct error *err);

#endif
