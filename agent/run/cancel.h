/* Turns SIGINT, SIGTERM and SIGHUP into a request to stop, for the whole process. */
#ifndef NIGHTLOG_RUN_CANCEL_H
#define NIGHTLOG_RUN_CANCEL_H

#include "core/bytes.h"

/* SIGHUP is left alone if it is ignored, as under nohup. */
MUST_CHECK enum status cancel_install(struct error *err);

int cancel_signal(void); /* The first that came, or 0. */
bool cancel_requested(void);
bool cancel_repeated(void); /* The user has asked twice, and does not want to wait. */
int cancel_fd(void);        /* Readable once it is requested. */

#endif
