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

/* One direction of the relay. It reads only when it has nothing left to write. */
struct flow {
    int from;
    int to;
    struct buffer pending;
    size_t written;
    bool awaits_head; /* Of a response, which is rewritten. */
    struct buffer head;
    bool ended;
};

struct exchange {
    const struct settings *settings;
    uint64_t step;
    int stop_fd;
    struct flow up;
    struct flow down;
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

static void answer(struct exchange *exchange, const char *status, const char *why)
{
    struct buffer text = {0};
    struct buffer body = {0};
    buffer_printf(&body, "nightlog proxy: %s: %s\n", exchange->traffic.target.text, why);
    buffer_printf(&text,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  status, body.len, buffer_str(&body));
    (void)send(exchange->up.from, text.ptr, text.len, MSG_NOSIGNAL);
    buffer_free(&body);
    buffer_free(&text);

    /* Closing with a body unread would reset the connection before the answer is read. */
    shutdown(exchange->up.from, SHUT_WR);
    do
        buffer_clear(&exchange->up.pending);
    while (await(exchange, exchange->up.from, POLLIN, CONNECT_MS) &&
           receive(exchange->up.from, &exchange->up.pending) > 0);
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

/* The name is resolved once, and each address is checked right before it is used. */
static bool reach(struct exchange *exchange, const struct host *host)
{
    char port[sizeof "65535"];
    (void)snprintf(port, sizeof port, "%u", host->port);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int lookup = getaddrinfo(host->name, port, &hints, &found);
    if (lookup != 0) {
        answer(exchange, "502 Bad Gateway", gai_strerror(lookup));
        return false;
    }
    int code = -1; /* No address was allowed. */
    char shown[INET6_ADDRSTRLEN] = "";
    for (const struct addrinfo *each = found; each != NULL && code != 0; each = each->ai_next) {
        struct in6_addr address = address_of(each);
        if (hosts_allow_address(&exchange->settings->allowed, &address, host->port))
            code = is_stopped(exchange) ? ECANCELED : connect_to(exchange, each);
        else
            getnameinfo(each->ai_addr, each->ai_addrlen, shown, sizeof shown, NULL, 0,
                        NI_NUMERICHOST);
    }
    freeaddrinfo(found);
    char reason[128];
    (void)snprintf(reason, sizeof reason, "it resolves to %s, which is neither public nor listed",
                   shown);
    if (code < 0)
        refuse(exchange, "403 Private Address", reason);
    else if (code > 0)
        answer(exchange, "502 Bad Gateway", strerrordesc_np(code));
    return code == 0;
}

static void forward_heads(struct flow *flow)
{
    struct bytes rest = buffer_view(&flow->head);
    struct bytes head;
    while (flow->awaits_head && message_take_head(&rest, &head))
        flow->awaits_head = !response_forward(head, &flow->pending);
    struct buffer unfinished = {0};
    buffer_append(flow->awaits_head ? &unfinished : &flow->pending, rest);
    buffer_free(&flow->head);
    flow->head = unfinished;
}

static void pull(struct flow *flow, uint64_t *count)
{
    ssize_t got = receive(flow->from, flow->awaits_head ? &flow->head : &flow->pending);
    if (got > 0) {
        *count += (uint64_t)got;
        if (flow->awaits_head)
            forward_heads(flow);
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
            pull(up, &uncounted);
        if (fds[0].revents != 0 && up->pending.len > 0)
            push(up, &exchange->traffic.sent); /* A server that stops reading may still answer. */
        if (fds[1].revents != 0 && down->pending.len == 0)
            pull(down, &exchange->traffic.received);
        if (fds[1].revents != 0 && down->pending.len > 0 && !push(down, &uncounted))
            return;
    }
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
    if (request->kind == REQUEST_HTTPS) {
        answer(exchange, "501 Not Implemented", "use CONNECT for https");
        return;
    }
    if (is_stopped(exchange) || !reach(exchange, &request->host))
        return;
    if (request->kind == REQUEST_TUNNEL)
        buffer_append_str(&exchange->down.pending, "HTTP/1.1 200 Connection established\r\n\r\n");
    else
        request_forward(request, &exchange->up.pending);
    buffer_append(&exchange->up.pending, rest);
    exchange->down.awaits_head = request->kind == REQUEST_PLAIN;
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
        .up = {.from = client, .to = -1},
        .down = {.from = -1, .to = client},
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
