/* Plan files: a task and its steps, written out in advance. */
#ifndef NIGHTLOG_DRIVERS_PLAN_H
#define NIGHTLOG_DRIVERS_PLAN_H

#include "run/run.h"

#define PLAN_MAX_BYTES (4U << 20)

struct plan_step {
    char *tool;
    bool may_fail;
};

struct plan { /* Starts as {0}. */
    json_t *root;
    struct buffer text; /* The file, in UTF-8 with LF. */
    const char *task;
    struct plan_step *steps;
    size_t count;
    /* A line of JSON for each step. Parsed, they would take twenty times the memory. */
    struct buffer arguments;
};

/* Checks every step against its tool, so that a mistake in the last stops the first from running.
 * Keeps no pointer into either argument. Free *out in either case. */
MUST_CHECK enum status plan_parse(struct bytes file, const struct tools *tools, struct plan *out,
                                  struct error *err);
void plan_free(struct plan *plan);

/* Begins the run, runs the steps up to the first that fails without `may_fail`, and ends it.
 * run_ending() then says how it went. Fails as run_end_in_failure() does. */
MUST_CHECK enum status plan_run(const struct plan *plan, struct run *run, struct error *err);

#endif
