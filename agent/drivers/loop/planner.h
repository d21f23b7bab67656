/* Lets a model do a task: it plans, calls tools, sees each result and concludes, within budgets. */
#ifndef NIGHTLOG_DRIVERS_LOOP_PLANNER_H
#define NIGHTLOG_DRIVERS_LOOP_PLANNER_H

#include "base/options.h"
#include "core/buffer.h"

/* What is said on stderr when an outage of the model server begins and ends. */
#define PLANNER_WAITING "waiting for the model server"
#define PLANNER_IS_BACK "the model server is back"

struct run;
struct planner; /* A model and the budgets. Drives any number of runs, one at a time. */

/* --model, the budgets and the model's sizes. */
extern const struct option_spec planner_options[];

/* Whether the settings name a model server. If not, planner_open() says how to name one. */
bool planner_configured(const struct options *options);

/* Finds the server, and checks the model and its key with requests that hold nothing of the
 * user's. With no model named, the message lists the server's models. ST_USAGE: the settings
 * are at fault. Borrows `options` until planner_close(). The caller owns *out, NULL on failure. */
MUST_CHECK enum status planner_open(const struct options *options, struct planner **out,
                                    struct error *err);

/* For a user who is watching: the first request is repeated only a few times. planner_open() may
 * not have asked for a reply, and a model that cannot be loaded should fail the run at once. */
void planner_limit_first_wait(struct planner *planner);

/* Begins the run, and drives it until the model concludes, a budget is spent, the server fails for
 * good or the run is cancelled. Then ends it, and run_ending() says how it went. Fails as
 * run_end_in_failure() does. */
MUST_CHECK enum status planner_run(struct planner *planner, struct run *run, struct bytes task,
                                   struct error *err);

void planner_close(struct planner *planner); /* Accepts NULL. */

#endif
