/* Plan, execute, retry. */
#ifndef NIGHTLOG_DRIVERS_LOOP_LOOP_H
#define NIGHTLOG_DRIVERS_LOOP_LOOP_H

#include "drivers/loop/chat.h"

/* Takes turns until the run ends, as planner_drive() has it. */
MUST_CHECK enum status loop_run(struct chat *chat, struct planner_ending *ending,
                                struct error *err);

#endif
