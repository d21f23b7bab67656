/* Evidence from calls on sockets. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_NETWORK_H
#define NIGHTLOG_SANDBOX_OBSERVE_NETWORK_H

#include "sandbox/observe/observer.h"

/* The parts of observer_screen() and observer_judge() for sockets. */
int network_screen_socket(struct observer *observer, struct event *event);
bool network_judge(struct observer *observer, const struct event *event);

/* Listens on the SOCKET_FD of the sandbox's first process, and hands it to the observer's proxy.
 * Connecting to that port is then no evidence. */
MUST_CHECK enum status network_start_proxy(struct observer *observer, pid_t init,
                                           struct error *err);

#endif
