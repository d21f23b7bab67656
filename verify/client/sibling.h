/* Finds the other Nightlog programs. */
#ifndef NIGHTLOG_CLIENT_SIBLING_H
#define NIGHTLOG_CLIENT_SIBLING_H

#include "client/files.h"

/* Beside our own executable, or else in an absolute folder of PATH. */
MUST_CHECK enum status sibling_find(const char *name, struct path *out, struct error *err);

#endif
