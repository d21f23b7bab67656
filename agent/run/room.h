/* Keeps room on the home's disk that no step can take.
 *
 * The spool sets aside room of its own. But the embedded log, the patch and the service's task
 * files share the disk with the workspace too, so a run holds a reserve file for them, as large as
 * the disk's margin (base/disk.h). When a step fills the disk, the first half is given back an
 * eighth at a time, so that the log takes the step's record and a later step can clean up. The
 * second half is kept for the end of the run.
 */
#ifndef NIGHTLOG_RUN_ROOM_H
#define NIGHTLOG_RUN_ROOM_H

#include "core/bytes.h"

struct run;

/* What is said on stderr when a wait for room begins and ends. */
#define ROOM_WAITING "waiting for room on the disk"
#define ROOM_IS_BACK "the disk has room again"

/* Call it once the step's commit is added, and before the wait for its receipt. Tops up the
 * reserve, and returns when the step can be recorded. ST_FULL: this run's own files keep the disk
 * full, so it must end. If something else does, this waits; ST_UNAVAILABLE: cancelled meanwhile. */
MUST_CHECK enum status room_before_step(struct run *run, struct error *err);

/* Call it when a step's processes are dead, or were killed for filling the disk, and before what
 * they did is recorded. Any thread may. */
void room_after_step(const struct run *run);

/* Whether the disk is so near its margin that what can be left out of the record should be. */
bool room_is_short(const struct run *run);

/* For a run whose sandbox is closed for good: removes the reserve, HOME and /tmp. */
void room_release(const char *run_folder);

/* Frees what the runs of dead processes hold and no record needs, and what is in the trash. Call it
 * before the log is reached: on a full disk, the embedded one cannot even start. */
void room_reclaim(const char *home);

struct room_wait { /* Starts as {0}. */
    uint64_t waited_ms;
};

/* Sleeps before another try, longer each time, and says why the first time. False: give up, as the
 * run is cancelled and has waited a few seconds. Call room_wait_end() once a try has succeeded. */
MUST_CHECK bool room_wait(struct room_wait *wait, const char *why);
void room_wait_end(const struct room_wait *wait);

bool room_run_is_live(const char *run_folder); /* A process holds its lock. */

#endif
