/* Commits whatever is waiting, as one group and with no timer, on one thread at a time. */
#ifndef NIGHTLOG_LOG_SEQUENCER_H
#define NIGHTLOG_LOG_SEQUENCER_H

#include "log/log.h"

struct sequencer;

/* Borrows the log, and alone changes it until sequencer_stop(). The caller owns *out. */
MUST_CHECK enum status sequencer_start(struct log *log, struct sequencer **out, struct error *err);
/* Any thread. submission->finish is called, on any, once the outcome is set. `alone` says that the
 * caller has nothing else to do: it may then commit the group itself, which saves a wake-up. */
void sequencer_submit(struct sequencer *sequencer, struct submission *submission, bool alone);
/* Once every sequencer_submit() has returned. Commits what is waiting first. Accepts NULL. */
void sequencer_stop(struct sequencer *sequencer);

#endif
