/* The loopback rule: reaching for a socket inside the sandbox is evidence only if nothing serves it
 * while the step lasts, which is not known until the step's last process is gone. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_ENDPOINTS_H
#define NIGHTLOG_SANDBOX_OBSERVE_ENDPOINTS_H

#include "sandbox/events.h"

struct endpoint;

/* Starts as {0}. A key names what a server would hold, such as "tcp 8080" or a socket's path. */
struct endpoints {
    void *tree;
    struct endpoint *newest_held;
    size_t served_count;
    size_t held_count;
};

void endpoints_serve(struct endpoints *endpoints, const char *key);
/* True if that deals with an attempt: the key is served, or the step's target is held and now
 * counted. */
bool endpoints_repeat(struct endpoints *endpoints, const char *key, uint64_t step,
                      const char *target);
/* Copies the attempt. False if there is no room, and the caller must report it now. */
bool endpoints_hold(struct endpoints *endpoints, const char *key, uint64_t step,
                    const struct sandbox_attempt *attempt);
/* Reports the step's attempts that nothing served, and forgets them all. */
void endpoints_report(struct endpoints *endpoints, uint64_t step, const struct sandbox_sink *sink);
void endpoints_free(struct endpoints *endpoints);

/* Whether a socket of the host would take a connection to this port on its loopback. */
bool endpoints_host_listens(bool datagram, uint16_t port);

#endif
