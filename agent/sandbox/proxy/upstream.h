/* The user's own HTTP proxies, through which ours reaches the allowed hosts. */
#ifndef NIGHTLOG_SANDBOX_PROXY_UPSTREAM_H
#define NIGHTLOG_SANDBOX_PROXY_UPSTREAM_H

#include "sandbox/proxy/hosts.h"

#define UPSTREAM_MAX_CREDENTIAL_BYTES 3072

struct upstream {
    struct host host; /* Its port is 0 if there is no such proxy. */
    /* "user:password" in base64, or "". No step and no record may see it. */
    char credentials[UPSTREAM_MAX_CREDENTIAL_BYTES / 3 * 4 + 1];
};

struct upstreams {          /* {0} means none. */
    struct upstream plain;  /* http_proxy */
    struct upstream tunnel; /* https_proxy */
    const char *exceptions; /* no_proxy, borrowed. May be NULL. */
};

/* [http://][USER[:PASSWORD]@]HOST[:PORT][/]. The message never quotes the URL. On failure *out
 * means no proxy. */
MUST_CHECK enum status upstream_parse(struct bytes url, struct upstream *out, struct error *err);

/* The proxy for a CONNECT or a plain request to that host, or NULL if it is reached directly. */
const struct upstream *upstream_choose(const struct upstreams *upstreams, const struct host *host,
                                       bool tunnel);

#endif
