/* The variables of all three programs. They share an env file, and each knows only its own flags.
 */
#ifndef NIGHTLOG_BASE_VARIABLES_H
#define NIGHTLOG_BASE_VARIABLES_H

#include "core/bytes.h"

/* ST_USAGE if the name begins with NIGHTLOG, in any case, and is not one of ours. */
MUST_CHECK enum status variables_check(struct bytes name, struct error *err);

/* Warns of each such name in the environment, which is how systemd and Compose hand a daemon its
 * env file. */
void variables_warn_of_environment(void);

#endif
