/* How the tracer learns of a denied read when the filter lets reads through: decoy.h stops the
 * caller as the call returns, and the call is then judged like one that the filter had stopped. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_READS_H
#define NIGHTLOG_SANDBOX_OBSERVE_READS_H

#include "sandbox/observe/threads.h"

/* Why the decoy will not do for such a sandbox, for people; or NULL. */
const char *reads_obstacle(const struct settings *settings);
/* Whether a secret's place is in this scratch folder, which then needs the decoy under it. */
bool reads_watch_folder(const struct settings *settings, enum scratch_folder folder);

/* First of all at each stop. Judges the call that has just returned, if the decoy refused it. */
void reads_notice(struct observer *observer, struct thread *thread);
/* At the delivery of a SIGSTOP: whether it is the decoy's, which the thread must not get. */
bool reads_take_signal(struct thread *thread);
/* Before a call. A step may make a ~/.ssh of its own, or delete ~/.config, and the decoy is not
 * asked about names in a folder that a step made. So for such a call the decoy is disarmed.
 * Later steps get a filter that stops at reads, and those that are running are followed. */
void reads_give_way(struct observer *observer, const struct threads *threads,
                    const struct event *event);
/* Whether the thread must stop at every call, for its reads to be seen. */
bool reads_follow(const struct observer *observer, const struct thread *thread);

#endif
