/* Sees one step through to its result, in the calling thread: its streams and its clock. */
#ifndef NIGHTLOG_SANDBOX_SUPERVISE_H
#define NIGHTLOG_SANDBOX_SUPERVISE_H

#include "sandbox/instance.h"

/* As sandbox_execute(). *started is false if the command never ran; if the reason is that the
 * sandbox had ended, the status is ST_OK. */
MUST_CHECK enum status supervise(struct instance *instance, const struct sandbox_step *step,
                                 struct sandbox_result *result, bool *started, struct error *err);

#endif
