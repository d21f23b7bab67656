#include "server/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 64
#define LEAST_BYTES_PER_MS 64 /* Below this pace a transfer runs into its deadline. */
/* Below this pace, after GRACE_MS, it may be dropped to make room. */
#define LAGGING_BYTES_PER_MS 1024
#define GRACE_MS 2000
#define LINGER_MS 5000
#define SMALL_BYTES (256 * 1024)
#define SMALL_RESERVE_BYTES (8 * 1024 * 1024)

static void unlink_connection(struct server *server, struct connection *connection)
{
    *(connection->older != NULL ? &connection->older->newer : &server->oldest) = connection->newer;
    *(connection->newer != NULL ? &connection->newer->older : &server->newest) = connection->older;
}

static void link_connection(struct server *server, struct connection *connection)
{
    connection->older = server->newest;
    connection->newer = NULL;
    *(server->newest != NULL ? &server->newest->newer : &server->oldest) = connection;
    server->newest = connection;
}

void connection_enter(struct server *server, struct connection *connection,
                      enum connection_state state, size_t reply_bytes)
{
    if (connection->state == CONNECTION_DROPPED)
        return;
    uint64_t allowed_ms = server->config.limits.request_ms + reply_bytes / LEAST_BYTES_PER_MS;
    bool busy = state == CONNECTION_READING || state == CONNECTION_WRITING;
    connection->state = state;
    connection->deadline_ms =
        server->now_ms + (state == CONNECTION_LINGERING ? LINGER_MS : allowed_ms);
    connection->lagging_ms =
        busy ? server->now_ms + GRACE_MS + reply_bytes / LAGGING_BYTES_PER_MS : 0;
    if (state == CONNECTION_WORKING)
        connection->deadline_ms = connection->lagging_ms = UINT64_MAX;
    unlink_connection(server, connection);
    link_connection(server, connection);
}

static void extend(uint64_t *time_ms, uint64_t earned_ms, uint64_t at_most_ms)
{
    *time_ms = *time_ms + earned_ms < at_most_ms ? *time_ms + earned_ms : at_most_ms;
}

/* Each byte moved extends the deadline, but only up to a cap, so a burst does not allow a long
 * silence. */
void connection_progress(struct server *server, struct connection *connection, size_t bytes)
{
    extend(&connection->deadline_ms, bytes / LEAST_BYTES_PER_MS,
           server->now_ms + server->config.limits.request_ms);
    extend(&connection->lagging_ms, bytes / LAGGING_BYTES_PER_MS, server->now_ms + GRACE_MS);
}

static void forget(struct server *server, struct connection *connection)
{
    server->stats.connections -= connection->state != CONNECTION_DROPPED;
    if (connection->state == CONNECTION_LINGERING)
        close(connection->fd);
    unlink_connection(server, connection);
    free(connection);
}

/* libmicrohttpd then finds the socket closed, and tells us when it has let go of it. */
static void drop(struct server *server, struct connection *connection)
{
    if (connection->state == CONNECTION_LINGERING) {
        forget(server, connection);
        return;
    }
    struct request *request = connection->request;
    if (request != NULL) {
        server->stats.bytes_in_flight -= request->charged;
        request->charged = 0;
        request->refusal = MHD_HTTP_REQUEST_TIMEOUT;
        buffer_free(&request->body);
    }
    shutdown(connection->fd, SHUT_RDWR);
    connection->state = CONNECTION_DROPPED;
    server->stats.connections--;
    server->stats.dropped++;
}

static bool may_give_way(const struct server *server, const struct connection *connection)
{
    return connection->state != CONNECTION_DROPPED && server->now_ms >= connection->lagging_ms;
}

static bool make_room(struct server *server)
{
    if (server->stats.connections < server->config.limits.connections)
        return true;
    for (struct connection *at = server->oldest; at != NULL; at = at->newer) {
        if (may_give_way(server, at)) {
            drop(server, at);
            return true;
        }
    }
    return false;
}

void connections_accept(struct server *server)
{
    /* libmicrohttpd 1.0 tells us of an added connection only when it next runs. Until then that one
     * is not counted and cannot give way, so at the cap the rest wait for the next turn. */
    uint64_t unannounced = 0;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        if (unannounced > 0 &&
            server->stats.connections + unannounced >= server->config.limits.connections)
            return;
        struct sockaddr_storage peer;
        socklen_t len = sizeof peer;
        int fd = accept4(server->listener.fd, (struct sockaddr *)&peer, &len,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0)
            return;
        if (!make_room(server)) {
            close(fd);
            server->stats.dropped++;
            continue;
        }
        uint64_t before = server->stats.connections;
        if (MHD_add_connection(server->daemon, fd, (struct sockaddr *)&peer, len) != MHD_YES)
            server->stats.dropped++; /* libmicrohttpd has closed the socket. */
        else if (server->stats.connections == before)
            unannounced++;
    }
}

static bool linger(struct server *server, struct connection *connection)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};
    int copy = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return false;
    if (epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, copy, &event) != 0) {
        close(copy);
        return false;
    }
    connection->fd = copy;
    connection_enter(server, connection, CONNECTION_LINGERING, 0);
    return true;
}

void connection_notify(void *context, struct MHD_Connection *handle, void **socket_context,
                       enum MHD_ConnectionNotificationCode code)
{
    struct server *server = context;
    struct connection *connection = *socket_context;
    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (connection != NULL &&
            !(connection->refused_early && connection->state != CONNECTION_DROPPED &&
              linger(server, connection)))
            forget(server, connection);
        return;
    }
    int fd = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    connection = *socket_context = calloc(1, sizeof *connection);
    if (connection == NULL) {
        shutdown(fd, SHUT_RDWR);
        return;
    }
    connection->fd = fd;
    server->stats.connections++;
    link_connection(server, connection);
    connection_enter(server, connection, CONNECTION_WAITING, 0);
}

void connection_drain(struct server *server, struct connection *connection)
{
    /* With MSG_TRUNC, TCP discards the data. */
    ssize_t n = recv(connection->fd, NULL, 1024 * 1024, MSG_TRUNC);
    if (n == 0 || (n < 0 && errno != EAGAIN && errno != EINTR))
        forget(server, connection);
}

void connections_sweep(struct server *server, bool closing)
{
    for (struct connection *at = server->oldest, *next; at != NULL; at = next) {
        next = at->newer;
        if (at->state != CONNECTION_DROPPED &&
            (server->now_ms > at->deadline_ms || (closing && may_give_way(server, at))))
            drop(server, at);
    }
}

bool request_charge(struct request *request, size_t bytes)
{
    struct server *server = request->server;
    uint64_t *used = &server->stats.bytes_in_flight;
    size_t budget = server->config.limits.bytes_in_flight;
    budget += bytes <= SMALL_BYTES ? SMALL_RESERVE_BYTES : 0;
    *used -= request->charged;
    request->charged = 0;
    for (struct connection *at = server->oldest, *next;
         at != NULL && bytes > 0 && *used + bytes > budget; at = next) {
        next = at->newer;
        if (at->request != NULL && at->request->charged > 0 && may_give_way(server, at))
            drop(server, at);
    }
    if (bytes > 0 && *used + bytes > budget)
        return false;
    *used += bytes;
    request->charged = bytes;
    return true;
}
