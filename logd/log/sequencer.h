/* The thread that commits whatever is waiting, as one group and with no timer. */
#ifndef NIGHTLOG_LOG_SEQUENCER_H
#define NIGHTLOG_LOG_SEQUENCER_H

#include "log/log.h"

struct sequencer;

/* Borrows the log, and alone changes it until sequencer_stop(). The caller owns *out. */
MUST_CHECK enum status sequencer_start(struct log *log, struct sequencer **out, struct error *err);
/* Any thread. submission->finish is called, on the sequencer's, once the outcome is set. */
void sequencer_submit(struct sequencer *sequencer, struct submission *submission);
void sequencer_stop(struct sequencer *sequencer); /* Commits what is waiting first. Accepts NULL. */

#endif
