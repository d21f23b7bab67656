/* Records what each step changes in the workspace (spec/records.md, "Changes").
 *
 * The sandbox says which paths a step has touched, and only those are looked at. Each record says
 * how the workspace differs from what the one before it described, so they are made one at a time.
 * Any thread may call these functions. They do nothing in a run that has no workspace. */
#ifndef NIGHTLOG_RUN_CHANGES_H
#define NIGHTLOG_RUN_CHANGES_H

#include "record/record.h"
#include "sandbox/sandbox.h"
#include "workspace/tree.h"

struct run;
struct run_changes;

/* Sets run->changes, which borrows the run. */
MUST_CHECK enum status run_changes_open(struct run *run, struct error *err);
void run_changes_close(struct run_changes *changes);

/* For the sandbox's sink. It never waits for a look at the workspace. */
void run_changes_touch(struct run_changes *changes, uint64_t step, enum sandbox_touch touch,
                       const char *path);

/* Adds what the step has changed so far to its `result`. Call run_changes_release() once that is
 * added to the run, and no other changes are recorded in between. If the step `runs_on`, its later
 * changes get commits of their own.
 * True if the step changed a file that is not ignored. */
bool run_changes_attach(struct run_changes *changes, uint64_t step, bool runs_on,
                        struct record *record);
void run_changes_release(struct run_changes *changes);

/* Records what the processes of steps that have their results have changed since. Call it before
 * each step, and once the sandbox is closed. In between, a thread does the same now and then. */
MUST_CHECK enum status run_changes_catch_up(struct run_changes *changes, struct error *err);
/* The step 0 is a wrapped agent itself. Its changes are caught up with too, as this turn's. */
void run_changes_set_turn(struct run_changes *changes, uint64_t turn);
/* The sandbox to ask which files are open. Set it to NULL before that is closed. */
void run_changes_set_sandbox(struct run_changes *changes, struct sandbox *sandbox);

/* Before the first step: records what an earlier run's patch did to these paths. */
MUST_CHECK enum status run_changes_record_carried(struct run_changes *changes,
                                                  const struct strings *paths, struct error *err);

/* After the last step: compares the whole workspace, and records what no step was seen to do.
 * Fills the empty *listing for patch_make(). */
MUST_CHECK enum status run_changes_record_unseen(struct run_changes *changes, struct tree *listing,
                                                 struct error *err);

#endif
