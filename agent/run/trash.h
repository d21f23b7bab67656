/* Removes what a run has left, without making the user wait for it.
 *
 * Anything large is moved to <home>/trash, and a process of its own removes it from there. If that
 * process is killed, the next start of the agent takes over. Like folder_remove(), it follows no
 * link and enters no other mount. */
#ifndef NIGHTLOG_RUN_TRASH_H
#define NIGHTLOG_RUN_TRASH_H

#include "core/error.h"

#include <stdbool.h>

#define TRASH_COMMAND "empty-trash" /* Of nightlog-agent. It takes the home. */

/* Removes one entry of <home>/runs/<run>. If it is small, or the disk is short of room, it is gone
 * when this returns. False, with errno, if it is still there. */
bool trash_remove(const char *run_folder, const char *name);
/* patch_discard() by way of the trash. */
MUST_CHECK enum status trash_discard_copy(const char *run_folder, struct error *err);

/* Sees that what is in the trash goes: at once if the disk is short of room. */
void trash_resume(const char *home);
bool trash_is_empty(const char *home);
void trash_empty(const char *home); /* Returns when that is done. */
/* The background process: waits for its turn, and then empties the trash at a low priority. */
void trash_empty_in_turn(const char *home);

#endif
