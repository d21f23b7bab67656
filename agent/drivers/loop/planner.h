/* Lets a model do a task: it plans, calls tools, sees each result and concludes, within budgets. */
#ifndef NIGHTLOG_DRIVERS_LOOP_PLANNER_H
#define NIGHTLOG_DRIVERS_LOOP_PLANNER_H

#include "base/options.h"
#include "core/buffer.h"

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

/* The check may not have asked for a reply. After this call, the wait for the first one is brief,
 * so that a model that cannot be loaded fails the run while the user still watches. */
void planner_put_on_trial(struct planner *planner);

const char *planner_model(const struct planner *planner);

struct planner_task {
    struct bytes text;
    struct bytes change; /* A diff to review. May be empty, or of any length. */
};

enum planner_status {
    PLANNER_DONE,
    PLANNER_FAILED,
    PLANNER_CANCELLED,
};

struct planner_ending { /* Starts as {0}. The caller frees answer. */
    enum planner_status status;
    char reason[512];     /* Empty when done. A limit that was hit is named with its flag. */
    struct buffer answer; /* The model's last words, which a failed run may have too. */
};

/* Drives a run that has begun until the model concludes, a budget is spent, the server fails for
 * good or the run is cancelled: all of these are ST_OK, and the caller seals with *ending. Any
 * other status is the run's own, which could not record or start a step. */
MUST_CHECK enum status planner_drive(struct planner *planner, struct run *run,
                                     const struct planner_task *task, struct planner_ending *ending,
                                     struct error *err);

void planner_close(struct planner *planner); /* Accepts NULL. */

#endif
