/* Answers POST /evidence/{run} on a thread of its own, in the order of arrival, so that a slow log
 * holds up no other route. Between requests it delivers what had to stay in the spool. */
#ifndef NIGHTLOG_SERVICE_REPORT_QUEUE_H
#define NIGHTLOG_SERVICE_REPORT_QUEUE_H

#include "base/options.h"
#include "server/request.h"

struct report_queue; /* One a process. Threads may share it. */

/* Borrows the options. The caller owns *out, also on failure. */
MUST_CHECK enum status report_queue_open(const struct options *options, uint64_t log_wait_ms,
                                         struct report_queue **out, struct error *err);
/* The request's tail is the run. It is replied to, now or later. */
void report_queue_post(struct report_queue *reports, struct request *request);
void report_queue_stop(struct report_queue *reports);  /* From now on it waits for no log. */
void report_queue_close(struct report_queue *reports); /* Accepts NULL. */

#endif
