/* What `init` tells of a project, and the run that proves it. */
#ifndef NIGHTLOG_CLI_TRIAL_H
#define NIGHTLOG_CLI_TRIAL_H

#include "run/run.h"

/* Takes a run that is open and has a workspace, and ends it. Prints on stdout. *passed: the
 * toolchains that the project uses work in the sandbox, and so does its check, if it has one. */
MUST_CHECK enum status trial_run(struct run *run, const struct run_settings *settings, bool *passed,
                                 struct error *err);

/* "Label:      text", made safe for a terminal. */
void trial_print(const char *label, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
