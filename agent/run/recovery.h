/* Finishes what earlier processes left in the spool. */
#ifndef NIGHTLOG_RUN_RECOVERY_H
#define NIGHTLOG_RUN_RECOVERY_H

#include "record/recorder.h"
#include "rules/secrets.h"

/* Delivers every spooled run that no live process has. A sandboxed one that has no seal first gets
 * its patch so far and the seal `interrupted`; a reported one stays open. Of a damaged spool, what
 * is intact is delivered, and the run is never sealed. Trouble with one run is said on stderr, and
 * the run left for later. Fails only if the log is down or misbehaves. */
MUST_CHECK enum status recovery_finish_runs(struct destination *destination,
                                            struct secrets *secrets,
                                            const struct retry_policy *policy, struct error *err);

#endif
