/* Evidence from calls on sockets. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_NETWORK_H
#define NIGHTLOG_SANDBOX_OBSERVE_NETWORK_H

#include "sandbox/observe/observer.h"

/* The parts of observer_screen() and observer_judge() for sockets. */
int network_screen_socket(struct observer *observer, struct event *event);
bool network_judge(struct observer *observer, const struct event *event);

#endif
