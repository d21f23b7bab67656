/* Takes a run from its beginning to its seal, by a plan or by a model. */
#ifndef NIGHTLOG_DRIVERS_DRIVE_H
#define NIGHTLOG_DRIVERS_DRIVE_H

#include "drivers/loop/planner.h"
#include "drivers/plan.h"

/* Each begins an open run and ends it; run_ending() then says how it went. A failure is that of
 * run_end(), or ST_USAGE if the log already had a run of that name. */
MUST_CHECK enum status drive_plan(struct run *run, const struct plan *plan, struct error *err);
MUST_CHECK enum status drive_task(struct run *run, struct planner *planner, struct bytes task,
                                  struct error *err);

#endif
