/* Finds the other Nightlog programs. */
#ifndef NIGHTLOG_BASE_SIBLING_H
#define NIGHTLOG_BASE_SIBLING_H

#include "base/files.h"

/* Beside our own executable, or else in an absolute folder of PATH. */
MUST_CHECK enum status sibling_find(const char *name, struct path *out, struct error *err);

#endif
