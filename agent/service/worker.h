/* What a worker process does. It reads its task's file and never writes it: on stdout it reports,
 * one JSON object a line, the members of the status that have changed. Only its last report has a
 * `state`, and by then the log has the seal, unless `recorded` is false. */
#ifndef NIGHTLOG_SERVICE_WORKER_H
#define NIGHTLOG_SERVICE_WORKER_H

#include "base/options.h"
#include "service/task.h"

#define WORKER_COMMAND "serve-worker"

/* Its first argument. The second is the task's ID. */
#define WORKER_RUN "run"
#define WORKER_RECOVER "recover" /* With no ID: only finish what is in the spool. */

enum worker_exit {
    WORKER_OK = 0,
    WORKER_UNFINISHED = 1,
    WORKER_HALT = 3,      /* No task can be recorded. The last line on stderr says why. */
    WORKER_NOT_BEGUN = 4, /* Recovery found that nothing of the task ran, and its name is free. */
};

enum worker_exit worker_run(const struct options *options, const char *id);
/* Seals and delivers what dead processes left, and reports how the task's run ended. */
enum worker_exit worker_recover(const struct options *options, const char *id);

void worker_report(json_t *report); /* Takes the reference. Any thread may call it. */

/* If *err comes of a disk that is short of room, or that other runs are using, waits until there is
 * more. True: try again. False if the failure is the task's own, or it is cancelled. */
bool worker_await_room(const char *home, const struct error *err);

#endif
