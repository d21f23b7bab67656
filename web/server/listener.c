#include "server/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HOST_MAX_BYTES 256

/* Returns what follows the host: "", or ':' and more. NULL if it is malformed. */
static const char *split_host(const char *text, char host[HOST_MAX_BYTES])
{
    bool bracketed = text[0] == '[';
    const char *start = text + bracketed, *end = start + strcspn(start, bracketed ? "]" : ":");
    if ((bracketed && *end != ']') ||
        !bytes_to_string(bytes_of(start, (size_t)(end - start)), host, HOST_MAX_BYTES))
        return NULL;
    end += bracketed;
    return *end == '\0' || *end == ':' ? end : NULL;
}

static bool is_loopback_address(const char *text)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, text, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == 127;
    return inet_pton(AF_INET6, text, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

bool host_is(const char *host, const char *name)
{
    char found[HOST_MAX_BYTES];
    const char *port = split_host(host, found);
    return port != NULL && strspn(port, ":0123456789") == strlen(port) &&
           strcasecmp(found, name) == 0;
}

bool host_is_loopback(const char *host)
{
    char found[HOST_MAX_BYTES];
    return split_host(host, found) != NULL && host_is(host, found) &&
           (strcasecmp(found, "localhost") == 0 || is_loopback_address(found));
}

static int bind_socket(const struct addrinfo *info, struct listener *out)
{
    struct sockaddr_storage bound;
    socklen_t len = sizeof bound;
    char host[64], port[8];
    int on = 1;
    out->fd = socket(info->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (out->fd < 0 || setsockopt(out->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(out->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(out->fd, info->ai_addr, info->ai_addrlen) != 0 || listen(out->fd, SOMAXCONN) != 0 ||
        getsockname(out->fd, (struct sockaddr *)&bound, &len) != 0)
        return errno;
    if (getnameinfo((struct sockaddr *)&bound, len, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return EAFNOSUPPORT;
    snprintf(out->address, sizeof out->address, info->ai_family == AF_INET6 ? "[%s]:%s" : "%s:%s",
             host, port);
    out->loopback = is_loopback_address(host);
    return 0;
}

enum status listener_open(const char *address, struct listener *out, struct error *err)
{
    char host[HOST_MAX_BYTES];
    uint64_t number;
    *out = (struct listener){.fd = -1};
    const char *port = split_host(address, host);
    if (port == NULL || *port++ != ':' || host[0] == '\0' ||
        !bytes_to_u64(bytes_str(port), &number) || number > UINT16_MAX)
        return error_set(err, ST_USAGE, "--listen %s is not HOST:PORT, such as 127.0.0.1:6962",
                         address);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int code =
        getaddrinfo(strcmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints, &found);
    if (code != 0)
        return error_set(err, ST_USAGE, "--listen %s: %s", address, gai_strerror(code));
    code = bind_socket(found, out);
    freeaddrinfo(found);
    if (code == 0)
        return ST_OK;
    listener_close(out);
    return error_system(err, code, "listen on %s", address);
}

void listener_close(struct listener *listener)
{
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}
