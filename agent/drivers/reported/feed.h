/* Records a stream of JSON Lines in one reported run, a batch at a time. */
#ifndef NIGHTLOG_DRIVERS_REPORTED_FEED_H
#define NIGHTLOG_DRIVERS_REPORTED_FEED_H

#include "drivers/reported/reporter.h"

struct feed_config {
    const struct reporter *reporter;
    const char *run;
    int input_fd;
    bool seal; /* At the end, unless a line was bad. */
    uint64_t log_wait_ms;
};

struct feed_outcome {
    uint64_t recorded;    /* Lines whose ID was printed. */
    uint64_t bad;         /* Lines that were named on stderr. */
    uint64_t handled;     /* Up to this number, each line is one of those or blank. */
    uint64_t undelivered; /* From this line on they are only in the spool. 0 if none is. */
    bool sealed;
};

/* Prints each line's ID once the log has it, or once the log is given up and the line is durable in
 * the spool. A batch is what has arrived, so a slow writer's lines do not wait. It stops at a
 * failure and at cancel_requested(). *out is set in either case. */
MUST_CHECK enum status feed_record(const struct feed_config *config, struct feed_outcome *out,
                                   struct error *err);

#endif
