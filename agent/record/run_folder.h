/* The lock on <home>/runs/<run>, which whoever writes a run holds. */
#ifndef NIGHTLOG_RECORD_RUN_FOLDER_H
#define NIGHTLOG_RECORD_RUN_FOLDER_H

#include "core/error.h"

/* Both make the folder if need be. The lock lasts until *fd is closed. It starts as -1, and may be
 * open after a failure too. */

/* ST_CONFLICT if another process has it. */
MUST_CHECK enum status run_folder_try_lock(const char *folder, int *fd, struct error *err);
/* Waits for the writers of a reported run. A sandboxed run keeps its lock for hours, so for one of
 * those it is ST_CONFLICT. */
MUST_CHECK enum status run_folder_lock_reported(const char *folder, const char *spool, int *fd,
                                                struct error *err);

#endif
