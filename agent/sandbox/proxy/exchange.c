#include "sandbox/proxy/exchange.h"

#include "sandbox/proxy/message.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PIECE_BYTES 65536 /* Also the limit on a head. */
#define CONNECT_MS 10000
#define TUNNEL_MS 60000 /* The user's proxy has to resolve and connect first. */
#define PROXY_AUTHENTICATION_REQUIRED 407

/* One direction of the relay. It reads only when it has nothing left to write. */
struct flow {
    int from;
    int to;
    struct buffer pending;
    size_t written;
    uint64_t bytes_left; /* What comes after that many is dropped. */
    bool awaits_head;    /* Of a response, which is rewritten. */
    struct buffer head;
    bool ended;
};

struct exchange {
    const struct settings *settings;
    uint64_t step;
    int stop_fd;
    struct flow up;
    struct flow down;
    const struct upstream *upstream; /* NULL: the connection is to the server itself. */
    bool sent_credentials;           /* In the very request whose response is awaited. */
    bool allowed;
    struct sandbox_connection traffic;
};

/* False if time ran out, or the step is over. */
static bool await(const struct exchange *exchange, int fd, short events, int timeout_ms)
{
    struct pollfd fds[] = {{fd, events, 0}, {exchange->stop_fd, POLLIN, 0}};
    return poll(fds, COUNT_OF(fds), timeout_ms) > 0 && fds[1].revents == 0;
}

static bool is_stopped(const struct exchange *exchange)
{
    return poll(&(struct pollfd){exchange->stop_fd, POLLIN, 0}, 1, 0) != 0;
}

/* As recv(), into what a buffer lacks of PIECE_BYTES. A full one is like the end of the stream. */
static ssize_t receive(int fd, struct buffer *into)
{
    uint8_t *room = into->len < PIECE_BYTES ? buffer_reserve(into, PIECE_BYTES - into->len) : NULL;
    ssize_t got = room == NULL ? 0 : recv(fd, room, PIECE_BYTES - into->len, 0);
    if (got > 0)
        into->len += (size_t)got;
    return got;
}

static bool read_request(struct exchange *exchange, struct bytes *head, struct bytes *rest)
{
    struct flow *up = &exchange->up;
    for (bool stopped = false;;) {
        ssize_t got = receive(up->from, &up->head);
        if (got == 0 || (got < 0 && (errno != EAGAIN || stopped)))
            return false;
        *rest = buffer_view(&up->head);
        if (got < 0)
            stopped = !await(exchange, up->from, POLLIN, -1);
        else if (message_take_head(rest, head))
            return true;
        else if (rest->ptr[0] < 'A') /* SOCKS or TLS, which would wait for an answer. */
            return false;
    }
}

static void append_answer(const struct exchange *exchange, const char *status, const char *why,
                          struct buffer *out)
{
    struct buffer body = {0};
    buffer_printf(&body, "nightlog proxy: %s: %s\n", exchange->traffic.target.text, why);
    buffer_printf(out,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  status, body.len, buffer_str(&body));
    buffer_free(&body);
}

static void send_answer(struct exchange *exchange, const struct buffer *text)
{
    (void)send(exchange->up.from, text->ptr, text->len, MSG_NOSIGNAL);

    /* Closing with a body unread would reset the connection before the answer is read. */
    shutdown(exchange->up.from, SHUT_WR);
    do
        buffer_clear(&exchange->up.pending);
    while (await(exchange, exchange->up.from, POLLIN, CONNECT_MS) &&
           receive(exchange->up.from, &exchange->up.pending) > 0);
}

static void answer(struct exchange *exchange, const char *status, const char *why)
{
    struct buffer text = {0};
    append_answer(exchange, status, why, &text);
    send_answer(exchange, &text);
    buffer_free(&text);
}

static void refuse(struct exchange *exchange, const char *status, const char *reason)
{
    exchange->allowed = false;
    sink_report(&exchange->settings->sink, exchange->step, SANDBOX_NETWORK,
                &(struct sandbox_attempt){exchange->traffic.target.text, SANDBOX_BLOCKED,
                                          .action = "connect", .call = "proxy", .detail = reason});
    answer(exchange, status, reason);
}

/* Returns 0 or an errno value. */
static int connect_to(struct exchange *exchange, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    int code = connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    socklen_t len = sizeof code;
    if (code == EINPROGRESS && (!await(exchange, fd, POLLOUT, CONNECT_MS) ||
                                getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &len) != 0))
        code = ETIMEDOUT;
    if (code == 0)
        exchange->up.to = exchange->down.from = fd;
    else
        close(fd);
    return code;
}

static struct in6_addr address_of(const struct addrinfo *address)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } any = {0};
    memcpy(&any, address->ai_addr, address->ai_family == AF_INET ? sizeof any.v4 : sizeof any.v6);
    return address->ai_family == AF_INET ? address_from_v4(any.v4.sin_addr) : any.v6.sin6_addr;
}

static int resolve(const struct host *host, struct addrinfo **found)
{
    char port[sizeof "65535"];
    (void)snprintf(port, sizeof port, "%u", host->port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    *found = NULL;
    return getaddrinfo(host->name, port, &hints, found);
}

/* Each address is checked right before it is used. */
static bool reach_directly(struct exchange *exchange, const struct addrinfo *found, uint16_t port)
{
    int code = -1; /* No address was allowed. */
    char shown[INET6_ADDRSTRLEN] = "";
    for (const struct addrinfo *each = found; each != NULL && code != 0; each = each->ai_next) {
        struct in6_addr address = address_of(each);
        if (hosts_allow_address(&exchange->settings->allowed, &address, port))
            code = is_stopped(exchange) ? ECANCELED : connect_to(exchange, each);
        else
            getnameinfo(each->ai_addr, each->ai_addrlen, shown, sizeof shown, NULL, 0,
                        NI_NUMERICHOST);
    }
    char reason[128];
    (void)snprintf(reason, sizeof reason, "it resolves to %s, which is neither public nor listed",
                   shown);
    if (code < 0)
        refuse(exchange, "403 Private Address", reason);
    else if (code > 0)
        answer(exchange, "502 Bad Gateway", strerrordesc_np(code));
    return code == 0;
}

/* Nothing that the user's proxy wrote is quoted: its error pages may repeat our request. */
static void append_upstream_failure(const struct exchange *exchange, unsigned status,
                                    struct buffer *out)
{
    char why[96] = "the user's proxy gave no HTTP answer";
    if (status != 0)
        (void)snprintf(why, sizeof why, "the user's proxy answered %u%s", status,
                       status == PROXY_AUTHENTICATION_REQUIRED
                           ? ", and wants a valid user name and password"
                           : "");
    char line[sizeof "502 Bad Gateway"] = "502 Bad Gateway";
    if (exchange->down.awaits_head && status != 0 && status != PROXY_AUTHENTICATION_REQUIRED)
        (void)snprintf(line, sizeof line, "%03u Error",
                       status % 1000); /* It may be the server's. */
    append_answer(exchange, line, why, out);
}

static bool reach_upstream(struct exchange *exchange)
{
    struct addrinfo *found;
    int lookup = resolve(&exchange->upstream->host, &found);
    int code = -1;
    for (const struct addrinfo *each = found; each != NULL && code != 0; each = each->ai_next)
        code = is_stopped(exchange) ? ECANCELED : connect_to(exchange, each);
    if (lookup == 0)
        freeaddrinfo(found);
    if (code == 0)
        return true;
    char why[160];
    (void)snprintf(why, sizeof why, "the user's proxy cannot be reached: %s",
                   lookup != 0 ? gai_strerror(lookup) : strerrordesc_np(code));
    answer(exchange, "502 Bad Gateway", why);
    return false;
}

/* Asks the user's proxy for a tunnel. What follows its answer is left in down.head. */
static bool open_tunnel(struct exchange *exchange, const struct host *host)
{
    struct buffer text = {0};
    int fd = exchange->up.to;
    request_tunnel(host, exchange->upstream->credentials, &text);
    bool alive = !text.failed && send(fd, text.ptr, text.len, MSG_NOSIGNAL) == (ssize_t)text.len;
    struct bytes rest = {0};
    struct bytes head = {0};
    buffer_clear(&text);
    while (alive && !message_take_head(&rest, &head)) {
        alive = await(exchange, fd, POLLIN, TUNNEL_MS) && receive(fd, &text) > 0;
        rest = buffer_view(&text);
    }
    unsigned status = response_status(head);
    if (status / 100 == 2) {
        buffer_append(&exchange->down.head, rest);
    } else {
        buffer_clear(&text);
        append_upstream_failure(exchange, status, &text);
        send_answer(exchange, &text);
    }
    buffer_free(&text);
    return status / 100 == 2;
}

static bool all_are_public(const struct addrinfo *found)
{
    for (; found != NULL; found = found->ai_next) {
        struct in6_addr address = address_of(found);
        if (!address_is_public(&address))
            return false;
    }
    return true;
}

/* The name is resolved here even if the user's proxy will do so again. One that leads to a private
 * address is never handed over: it would escape the check, and that proxy's loopback is not ours.
 * One that does not resolve here is, as in a network that has no other way out. */
static bool reach(struct exchange *exchange, const struct request *request)
{
    const struct host *host = &request->host;
    struct addrinfo *found;
    int lookup = resolve(host, &found);
    if (!host_names_loopback(host) && all_are_public(found))
        exchange->upstream =
            upstream_choose(&exchange->settings->upstreams, host, request->kind == REQUEST_TUNNEL);
    bool reached = false;
    if (exchange->upstream != NULL)
        reached = reach_upstream(exchange);
    else if (lookup == 0)
        reached = reach_directly(exchange, found, host->port);
    else
        answer(exchange, "502 Bad Gateway", gai_strerror(lookup));
    if (lookup == 0)
        freeaddrinfo(found);
    return reached;
}

static void forward_heads(struct exchange *exchange)
{
    struct flow *flow = &exchange->down;
    struct bytes rest = buffer_view(&flow->head);
    struct bytes head;
    while (flow->awaits_head && message_take_head(&rest, &head)) {
        unsigned status = response_status(head);
        bool may_quote_credentials = exchange->sent_credentials && (status == 0 || status >= 400);
        if (may_quote_credentials ||
            (exchange->upstream != NULL && status == PROXY_AUTHENTICATION_REQUIRED)) {
            append_upstream_failure(exchange, status, &flow->pending);
            flow->ended = exchange->up.ended = true;
            return;
        }
        flow->awaits_head = !response_forward(head, &flow->pending);
    }
    struct buffer unfinished = {0};
    buffer_append(flow->awaits_head ? &unfinished : &flow->pending, rest);
    buffer_free(&flow->head);
    flow->head = unfinished;
}

/* Drops those of the last `len` pending bytes that are over the flow's limit. */
static void keep_to_limit(struct flow *flow, size_t len)
{
    size_t kept = len < flow->bytes_left ? len : (size_t)flow->bytes_left;
    flow->bytes_left -= kept;
    flow->pending.len -= flow->pending.failed ? 0 : len - kept;
}

static void pull(struct exchange *exchange, struct flow *flow, uint64_t *count)
{
    ssize_t got = receive(flow->from, flow->awaits_head ? &flow->head : &flow->pending);
    if (got > 0) {
        *count += (uint64_t)got;
        if (flow->awaits_head)
            forward_heads(exchange);
        else
            keep_to_limit(flow, (size_t)got);
    } else if (got == 0 || errno != EAGAIN) {
        flow->ended = true;
        shutdown(flow->to, SHUT_WR);
    }
}

/* False if the other end has gone. */
static bool push(struct flow *flow, uint64_t *count)
{
    ssize_t put = send(flow->to, flow->pending.ptr + flow->written,
                       flow->pending.len - flow->written, MSG_NOSIGNAL);
    bool alive = put >= 0 || errno == EAGAIN;
    if (put > 0) {
        *count += (uint64_t)put;
        flow->written += (size_t)put;
    }
    if (!alive || flow->written == flow->pending.len) {
        buffer_clear(&flow->pending);
        flow->written = 0;
    }
    flow->ended |= !alive;
    return alive;
}

static struct pollfd next_event(const struct flow *flow)
{
    if (flow->pending.len > 0)
        return (struct pollfd){flow->to, POLLOUT, 0};
    return (struct pollfd){flow->ended ? -1 : flow->from, POLLIN, 0};
}

static void relay(struct exchange *exchange)
{
    struct flow *up = &exchange->up;
    struct flow *down = &exchange->down;
    const int on = 1;
    setsockopt(up->to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(down->to, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    uint64_t uncounted = 0;
    while (!(up->ended && down->ended) && !up->pending.failed && !down->pending.failed) {
        struct pollfd fds[] = {next_event(up), next_event(down), {exchange->stop_fd, POLLIN, 0}};
        if (poll(fds, COUNT_OF(fds), -1) < 0 || fds[2].revents != 0)
            return;
        if (fds[0].revents != 0 && up->pending.len == 0)
            pull(exchange, up, &uncounted);
        if (fds[0].revents != 0 && up->pending.len > 0)
            push(up, &exchange->traffic.sent); /* A server that stops reading may still answer. */
        if (fds[1].revents != 0 && down->pending.len == 0)
            pull(exchange, down, &exchange->traffic.received);
        if (fds[1].revents != 0 && down->pending.len > 0 && !push(down, &uncounted))
            return;
    }
}

/* Queues what each side gets first. A plain request goes to the user's proxy as such if that is
 * safe, since many refuse a tunnel to port 80. */
static bool begin_relay(struct exchange *exchange, const struct request *request, struct bytes rest)
{
    const struct upstream *upstream = exchange->upstream;
    uint64_t body_bytes;
    if (upstream != NULL && request->kind == REQUEST_PLAIN &&
        request_is_unambiguous(request, &body_bytes)) {
        request_forward_to_proxy(request, upstream->credentials, &exchange->up.pending);
        exchange->up.bytes_left = body_bytes;
        exchange->sent_credentials = upstream->credentials[0] != '\0';
    } else if (upstream != NULL && !open_tunnel(exchange, &request->host)) {
        return false;
    } else if (request->kind == REQUEST_PLAIN) {
        request_forward(request, &exchange->up.pending);
    } else {
        buffer_append_str(&exchange->down.pending, "HTTP/1.1 200 Connection established\r\n\r\n");
    }
    buffer_append(&exchange->up.pending, rest);
    keep_to_limit(&exchange->up, rest.len);
    exchange->down.awaits_head = request->kind == REQUEST_PLAIN;
    exchange->traffic.received += exchange->down.head.len;
    forward_heads(exchange);
    return true;
}

static void serve_request(struct exchange *exchange, const struct request *request,
                          struct bytes rest)
{
    exchange->traffic.target = host_text(&request->host);
    if (!hosts_allow(&exchange->settings->allowed, &request->host)) {
        refuse(exchange, "403 Host Not Allowed", "no --allow-host names it");
        return;
    }
    exchange->allowed = true;
    const struct sandbox_sink *sink = &exchange->settings->sink;
    if (sink->reach != NULL)
        sink->reach(sink->context, exchange->step, exchange->traffic.target.text);
    if (request->kind == REQUEST_HTTPS) {
        answer(exchange, "501 Not Implemented", "use CONNECT for https");
        return;
    }
    if (is_stopped(exchange) || !reach(exchange, request))
        return;
    if (begin_relay(exchange, request, rest))
        relay(exchange);
    close(exchange->up.to);
}

bool exchange_serve(const struct settings *settings, uint64_t step, int client, int stop_fd,
                    struct sandbox_connection *traffic)
{
    struct exchange exchange = {
        .settings = settings,
        .step = step,
        .stop_fd = stop_fd,
        .up = {.from = client, .to = -1, .bytes_left = UINT64_MAX},
        .down = {.from = -1, .to = client, .bytes_left = UINT64_MAX},
        .traffic = {.target = {"(unknown)"}},
    };
    struct bytes head;
    struct bytes rest;
    struct request request;
    if (read_request(&exchange, &head, &rest) && request_parse(head, &request))
        serve_request(&exchange, &request, rest);
    else if (exchange.up.head.len > 0)
        refuse(&exchange, "400 Bad Request", "not a request for an HTTP proxy");
    buffer_free(&exchange.up.head);
    buffer_free(&exchange.up.pending);
    buffer_free(&exchange.down.head);
    buffer_free(&exchange.down.pending);
    *traffic = exchange.traffic;
    return exchange.allowed;
}
