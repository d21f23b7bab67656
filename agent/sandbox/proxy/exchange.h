/* One connection from a step to the proxy, from its request to its end. */
#ifndef NIGHTLOG_SANDBOX_PROXY_EXCHANGE_H
#define NIGHTLOG_SANDBOX_PROXY_EXCHANGE_H

#include "sandbox/settings.h"

/* Serves the socket, which must not block, and leaves it open. A refusal is reported as that step's
 * before it is answered. Once stop_fd is readable, it opens no connection and relays nothing more,
 * but a request that has arrived is still judged. True, with *traffic set, if it was allowed. */
MUST_CHECK bool exchange_serve(const struct settings *settings, uint64_t step, int client,
                               int stop_fd, struct sandbox_connection *traffic);

#endif
