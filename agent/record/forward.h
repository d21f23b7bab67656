/* Delivers a run without holding its lock during requests, so that a slow log keeps no writer
 * waiting. It is for reported runs, and for what is intact of any run whose spool is damaged. */
#ifndef NIGHTLOG_RECORD_FORWARD_H
#define NIGHTLOG_RECORD_FORWARD_H

#include "record/recorder.h"

/* Sends what the run's spool holds now; the caller must not have the run open. ST_OK also if there
 * is no such run, and ST_NOT_FOUND if it is spooled for another log or key. ST_MALFORMED: the spool
 * is damaged, and what is intact has been sent. Otherwise it fails as recorder_deliver() does. Any
 * number of processes may forward one run at once. */
MUST_CHECK enum status forward_run(struct destination *destination, const char *run,
                                   const struct retry_policy *policy, struct error *err);

#endif
