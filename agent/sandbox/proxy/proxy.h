/* The HTTP proxy behind --allow-host. It runs in this process and listens on the step's own
 * loopback, so the step still has no network, and nothing else can use the proxy. */
#ifndef NIGHTLOG_SANDBOX_PROXY_PROXY_H
#define NIGHTLOG_SANDBOX_PROXY_PROXY_H

#include "sandbox/proxy/hosts.h"
#include "sandbox/sandbox.h"

#define PROXY_MAX_TARGETS 64

struct proxy; /* The settings of one run. */

/* Each host is HOST or HOST:PORT. With none, *out is NULL, which the functions below take to mean
 * that there is no proxy. The caller owns *out. ST_USAGE names a host that is refused. */
MUST_CHECK enum status proxy_open(const char *const *hosts, size_t count, struct proxy **out,
                                  struct error *err);

/* "NAME=value" for sandbox_config: where the proxy and the CA certificates are. They last until
 * proxy_close(). */
const char *const *proxy_variables(const struct proxy *proxy, size_t *count);

/* What was allowed, summed up by host:port in order of first completion. When the list is full,
 * its last entry is "(others)". */
struct proxy_traffic {
    struct proxy_connection {
        struct host_text target;
        uint64_t sent;
        uint64_t received;
    } items[PROXY_MAX_TARGETS];
    size_t count;
};

/* sandbox_run(), with the proxy listening for as long as the step lasts. Each request that it
 * refused is added to the result's network evidence. */
MUST_CHECK enum status proxy_run(const struct proxy *proxy, struct sandbox *sandbox,
                                 const struct sandbox_step *step, struct sandbox_result *result,
                                 struct proxy_traffic *traffic, struct error *err);

void proxy_close(struct proxy *proxy); /* Accepts NULL. */

#endif
