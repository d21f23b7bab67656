/* Delivers a reported run without holding its lock, so that a slow log keeps no writer waiting. */
#ifndef NIGHTLOG_RECORD_FORWARD_H
#define NIGHTLOG_RECORD_FORWARD_H

#include "record/recorder.h"

/* Sends what the run's spool holds now; the caller must not have the run open. ST_OK also if there
 * is no such reported run, and ST_NOT_FOUND if it is spooled for another log or key. Otherwise it
 * fails as recorder_deliver() does. Any number of processes may forward one run at once. */
MUST_CHECK enum status forward_run(struct destination *destination, const char *run,
                                   const struct patience *patience, struct error *err);

#endif
