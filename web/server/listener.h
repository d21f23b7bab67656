/* A listening TCP socket. */
#ifndef NIGHTLOG_SERVER_LISTENER_H
#define NIGHTLOG_SERVER_LISTENER_H

#include "core/bytes.h"

struct listener {
    int fd;
    bool loopback;
    char address[80]; /* As in a URL, with the port that was got: "127.0.0.1:6962", "[::1]:80". */
};

/* `address` is HOST:PORT or [IPV6]:PORT. Port 0 picks a free one. */
MUST_CHECK enum status listener_open(const char *address, struct listener *out, struct error *err);
void listener_close(struct listener *listener); /* May be repeated. */

/* Whether the value of a Host header, port aside, is that name; or "localhost" or a loopback
 * address. */
bool host_is(const char *host, const char *name);
bool host_is_loopback(const char *host);

#endif
