/* The HTTP proxy behind --allow-host. It runs in this process and listens on the sandbox's own
 * loopback, so the steps still have no network, and nothing else can use the proxy. */
#ifndef NIGHTLOG_SANDBOX_PROXY_PROXY_H
#define NIGHTLOG_SANDBOX_PROXY_PROXY_H

#include "sandbox/settings.h"

#define PROXY_PORT 61080 /* Above the ports that the kernel hands out. */

/* Of one running sandbox. Thread-safe. Where a function below is given NULL, there is no proxy. */
struct proxy;

/* Borrows the settings. The caller owns *out, also on failure. It is NULL if no host is allowed. */
MUST_CHECK enum status proxy_open(const struct settings *settings, struct proxy **out,
                                  struct error *err);
/* Takes over the listening socket.  */
MUST_CHECK enum status proxy_start(struct proxy *proxy, int listener, struct error *err);

MUST_CHECK enum status proxy_begin_step(struct proxy *proxy, uint64_t step, struct error *err);
/* The connection from that port of the sandbox is that step's. One that is never noted is taken for
 * the newest step's. */
void proxy_note_client(struct proxy *proxy, uint16_t port, uint64_t step);
/* Moves out the traffic of the step's connections that have ended. If its processes are `gone`, it
 * first ends the rest, and judges what they sent. */
void proxy_take_traffic(struct proxy *proxy, uint64_t step, bool gone, struct sandbox_traffic *out);

void proxy_close(struct proxy *proxy);

#endif
