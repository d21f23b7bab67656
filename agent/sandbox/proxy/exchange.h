/* One connection from a step to the proxy, from its request to its end. */
#ifndef NIGHTLOG_SANDBOX_PROXY_EXCHANGE_H
#define NIGHTLOG_SANDBOX_PROXY_EXCHANGE_H

#include "sandbox/proxy/hosts.h"

enum exchange_verdict {
    EXCHANGE_EMPTY, /* The step sent nothing. */
    EXCHANGE_ALLOWED,
    EXCHANGE_REFUSED,
};

struct exchange_report {
    enum exchange_verdict verdict;
    struct host_text target;
    char reason[128]; /* Of a refusal. */
    uint64_t sent;    /* Bytes to and from the server. */
    uint64_t received;
};

/* Serves the socket, which must not block, and leaves it open. Once stop_fd is readable, it opens
 * no connection and relays nothing more, but a request that has arrived is still judged. */
struct exchange_report exchange_serve(const struct host_list *allowed, int client, int stop_fd);

#endif
