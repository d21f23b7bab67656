/* Answers POST /evidence/{run} on a thread of its own, in the order of arrival, so that a slow log
 * holds up no other route. Between requests it delivers what had to stay in the spool. */
#ifndef NIGHTLOG_SERVICE_INTAKE_H
#define NIGHTLOG_SERVICE_INTAKE_H

#include "base/options.h"
#include "server/request.h"

struct intake; /* One a process. Threads may share it. */

/* Borrows the options. The caller owns *out, also on failure. */
MUST_CHECK enum status intake_open(const struct options *options, uint64_t log_wait_ms,
                                   struct intake **out, struct error *err);
/* The request's tail is the run. It is replied to, now or later. */
void intake_post(struct intake *intake, struct request *request);
void intake_stop(struct intake *intake);  /* From now on it waits for no log. */
void intake_close(struct intake *intake); /* Accepts NULL. */

#endif
