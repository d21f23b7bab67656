/* Turns SIGINT, SIGTERM and SIGHUP into a request to stop, for the whole process. */
#ifndef NIGHTLOG_RUN_CANCEL_H
#define NIGHTLOG_RUN_CANCEL_H

#include "core/bytes.h"

#include <sys/types.h>

enum cancel_cause {
    CANCEL_NONE,
    CANCEL_CTRL_C,
    CANCEL_SIGINT, /* From another process. */
    CANCEL_SIGTERM,
    CANCEL_SIGHUP,
    /* What `serve` tells a worker. */
    CANCEL_ROUTE,
    CANCEL_SERVICE_SIGINT,
    CANCEL_SERVICE_SIGTERM,
    CANCEL_SERVICE_SIGHUP,
    CANCEL_SERVICE_HALTED,
};

/* SIGHUP is left alone if it is ignored, as under nohup. */
MUST_CHECK enum status cancel_install(struct error *err);

/* Sends a child SIGTERM, along with the cause. */
void cancel_send(pid_t child, enum cancel_cause cause);

enum cancel_cause cancel_cause(void);
const char *cancel_cause_text(enum cancel_cause cause); /* For a seal: "stopped by SIGTERM". */

int cancel_signal(void); /* The first that came, or 0. */
bool cancel_requested(void);
bool cancel_repeated(void); /* The user has asked twice, and does not want to wait. */
int cancel_fd(void);        /* Readable once it is requested. */

#endif
