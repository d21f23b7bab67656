/* The heads of HTTP/1 messages, as far as a forward proxy must understand them. Bodies are never
 * parsed: each connection carries one exchange. */
#ifndef NIGHTLOG_SANDBOX_PROXY_MESSAGE_H
#define NIGHTLOG_SANDBOX_PROXY_MESSAGE_H

#include "core/buffer.h"
#include "sandbox/proxy/hosts.h"

enum request_kind {
    REQUEST_TUNNEL, /* CONNECT host:port */
    REQUEST_PLAIN,  /* GET http://host/path */
    REQUEST_HTTPS,  /* GET https://host/path, which would need the proxy to speak TLS. */
};

struct request { /* Views into the head. */
    enum request_kind kind;
    struct host host; /* Always with a port. */
    struct bytes method, authority, path, version, headers;
};

/* Takes a head with the empty line that ends it. False if that line has not come yet. */
MUST_CHECK bool message_take_head(struct bytes *in, struct bytes *head);

MUST_CHECK bool request_parse(struct bytes head, struct request *out);
/* Appends the head for the server: for the host that was checked, and with no second exchange. */
void request_forward(const struct request *request, struct buffer *out);

/* The length of the body, if any other proxy is bound to agree on it and will not echo the request.
 * Only such a request may be handed to one: what follows it could name any host. */
MUST_CHECK bool request_is_unambiguous(const struct request *request, uint64_t *body_bytes);
/* As request_forward(), for another proxy. `credentials` is in base64, or "". */
void request_forward_to_proxy(const struct request *request, const char *credentials,
                              struct buffer *out);
/* Appends a CONNECT for another proxy. */
void request_tunnel(const struct host *host, const char *credentials, struct buffer *out);

unsigned response_status(struct bytes head); /* 0 if this is not HTTP. */
/* Appends the head for the client, telling it not to send more. False if this is an interim
 * response (1xx), which is appended as it is, and so another head follows. */
bool response_forward(struct bytes head, struct buffer *out);

#endif
