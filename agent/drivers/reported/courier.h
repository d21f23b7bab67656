/* A background process that delivers a home's reported runs, so that no caller has to wait. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_COURIER_H
#define NIGHTLOG_DRIVERS_REPORTED_COURIER_H

#include "drivers/reported/reporter.h"

/* Sees to it that all that is spooled now will be sent, to a log that is up within a day. For each
 * log and key, one courier works and at most one waits to follow it; both end when they are done.
 * It forks, so the caller must have no other thread and no open run. */
MUST_CHECK enum status courier_dispatch(const struct reporter *reporter, struct error *err);

/* A courier's work, in the caller's thread. False if it gave up. */
bool courier_sweep(const struct reporter *reporter, bool (*give_up)(void));

/* Fails, with the cause, if a courier's last try at this run was refused. */
MUST_CHECK enum status courier_check(const struct reporter *reporter, const char *run,
                                     struct error *err);

#endif
