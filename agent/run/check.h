/* The user's --check: a command that the agent itself runs as the last step (docs/check.md).
 *
 * A driver need not use this file: run_end() runs the check unless it has been tried since the
 * latest step. One that can act on a failure calls run_check() first. */
#ifndef NIGHTLOG_RUN_CHECK_H
#define NIGHTLOG_RUN_CHECK_H

#include "run/run.h"

#define CHECK_STATUS_TIMED_OUT 124

extern const struct option_spec check_options[]; /* --check */

/* ST_USAGE for a command that could not fail, as it is blank. Accepts NULL. */
MUST_CHECK enum status check_command_valid(const char *command, struct error *err);

/* Masked. Empty if the run has no check. After run_begin(). */
struct bytes run_check_command(const struct run *run);

/* One try, for a run that has a check. Ends every process of earlier steps, runs the command as a
 * step in a new sandbox, closes that, and records the outcome unless result->cancelled. A later
 * step gets a new sandbox too, and voids the outcome. ST_OK however the command ended. */
MUST_CHECK enum status run_check(struct run *run, struct run_result *result, struct error *err);

/* Shows how the output of a try ends, as progress. */
void run_say_check_output(struct run *run, const struct run_result *result);

#endif
