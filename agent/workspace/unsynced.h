/* Keeps what a power cut did to a copy from being taken for a run's changes.
 *
 * Nobody waits for a new copy to be written out. Until it is, a mark in the run's folder names the
 * boot in which it was made. In any other boot, its files may be empty or missing. */
#ifndef NIGHTLOG_WORKSPACE_UNSYNCED_H
#define NIGHTLOG_WORKSPACE_UNSYNCED_H

#include "core/error.h"

#include <stdint.h>

#define UNSYNCED_FILE "start.unsynced"
/* By then the kernel writes the copy out anyway. That of a shorter run need never reach the disk,
 * and is the quicker to remove. */
#define UNSYNCED_DELAY_MS 30000

/* Durably. It must come before the starting state. */
MUST_CHECK enum status unsynced_mark(const char *run_folder, struct error *err);
/* For the copy of another process: fails if it may have lost files. ST_NEWER for a newer mark. */
MUST_CHECK enum status unsynced_check(const char *run_folder, struct error *err);

struct syncer; /* A thread that waits, syncs the copy's file system, and removes the mark. */

MUST_CHECK enum status syncer_start(const char *run_folder, uint64_t delay_ms, struct syncer **out,
                                    struct error *err);
/* Waits only for a sync that is due. Accepts NULL. */
void syncer_stop(struct syncer *syncer);

#endif
