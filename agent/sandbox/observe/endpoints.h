/* The loopback rule: reaching for a socket inside the sandbox is evidence only if nothing in the
 * step ever serves it, which is not known until the step ends. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_ENDPOINTS_H
#define NIGHTLOG_SANDBOX_OBSERVE_ENDPOINTS_H

#include "sandbox/evidence.h"

struct endpoint;

/* Starts as {0}. A key names what a server would hold, such as "tcp 8080" or a socket's path. */
struct endpoints {
    void *tree;
    struct endpoint *oldest;
    struct endpoint *newest;
    size_t served_count;
    size_t held_count;
};

void endpoints_serve(struct endpoints *endpoints, const char *key);
/* True if that settles an attempt: the key is served, or the target is held and now counted. */
bool endpoints_repeat(struct endpoints *endpoints, const char *key, const char *target);
/* Copies the attempt. False if there is no room, and the caller must record it now. */
bool endpoints_hold(struct endpoints *endpoints, const char *key,
                    const struct sandbox_attempt *attempt);
/* Records the attempts that nothing served, and frees everything. */
void endpoints_settle(struct endpoints *endpoints, struct evidence_log *log);

#endif
