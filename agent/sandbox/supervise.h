/* Sees one step through, in the calling thread: its streams, its clock and its polled limits. */
#ifndef NIGHTLOG_SANDBOX_SUPERVISE_H
#define NIGHTLOG_SANDBOX_SUPERVISE_H

#include "sandbox/limits/meter.h"
#include "sandbox/observe/tracer.h"
#include "sandbox/streams.h"

/* Returns once the tracer is done, even on failure. cancel_fd may be -1. */
MUST_CHECK enum status supervise(struct tracer *tracer, struct streams *streams,
                                 struct meter *meter, int cancel_fd, bool *cancelled,
                                 struct error *err);

#endif
