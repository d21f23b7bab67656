/* A background process that delivers a home's reported runs, so that no caller has to wait. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_FORWARDER_H
#define NIGHTLOG_DRIVERS_REPORTED_FORWARDER_H

#include "drivers/reported/reporter.h"

#define FORWARDER_COMMAND "forward"

/* Makes sure that all that is spooled now is sent, if the log is up within a day. For each
 * log and key, one forwarder works and at most one waits to follow it; both end when they are done.
 */
MUST_CHECK enum status forwarder_start(const struct reporter *reporter, struct error *err);

/* The whole of that process, which is this program with FORWARDER_COMMAND. */
MUST_CHECK enum status forwarder_run(const struct options *options, struct error *err);

/* A forwarder's work, in the caller's thread. False if it gave up. */
bool forwarder_sweep(const struct reporter *reporter, bool (*give_up)(void));

/* Fails, with the cause, if a forwarder's last try at this run was refused. */
MUST_CHECK enum status forwarder_check(const struct reporter *reporter, const char *run,
                                       struct error *err);

#endif
