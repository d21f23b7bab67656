/* What stands in for overlays of the package caches, where the system cannot make them. */
#ifndef NIGHTLOG_SANDBOX_CACHES_H
#define NIGHTLOG_SANDBOX_CACHES_H

#include "sandbox/settings.h"

bool caches_exist(const struct settings *settings);

/* Gives the run a copy of each cache, less its hidden files, while the copies take at most 2 GiB
 * and a quarter of the free disk. False if one did not fit or could not be copied, and is empty.
 * `copy` may be NULL. */
bool caches_copy(struct settings *settings,
                 enum status (*copy)(const char *from, const char *to, struct error *err));

#endif
