/* Everything that can be refused from the head of a request alone. */
#include "core/hash.h"
#include "server/internal.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

struct framing {
    unsigned lengths, encodings, hosts;
};

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    struct framing *framing = context;
    (void)kind, (void)value;
    framing->lengths += strcasecmp(name, "Content-Length") == 0;
    framing->encodings += strcasecmp(name, "Transfer-Encoding") == 0;
    framing->hosts += strcasecmp(name, "Host") == 0;
    return MHD_YES;
}

/* A proxy in front could read such a request differently than we do. */
static bool is_ambiguous(const struct request *request)
{
    struct framing framing = {0};
    MHD_get_connection_values(request->handle, MHD_HEADER_KIND, count_header, &framing);
    return framing.lengths + framing.encodings > 1 || framing.hosts > 1 ||
           (framing.encodings == 1 &&
            strcasecmp(request_header(request, "Transfer-Encoding"), "chunked") != 0);
}

static bool host_allowed(const struct server *server, const char *host)
{
    const char *const *name = server->config.hosts;
    if (host == NULL || host_is_loopback(host))
        return true;
    if (name == NULL || *name == NULL)
        return !server->listener.loopback;
    while (*name != NULL && !host_is(host, *name))
        name++;
    return *name != NULL;
}

static bool origin_allowed(const struct request *request)
{
    if (!request->server->config.same_origin_only)
        return true;
    const char *origin = request_header(request, "Origin"), *host = request_header(request, "Host");
    const char *authority = origin != NULL ? strstr(origin, "://") : NULL;
    return origin == NULL ||
           (authority != NULL && host != NULL && strcasecmp(authority + 3, host) == 0);
}

/* Comparing hashes hides the token's length too. */
static bool token_given(const struct request *request, const char *token)
{
    const char *header = request_header(request, "Authorization");
    if (header == NULL || strncasecmp(header, "Bearer ", 7) != 0)
        return false;
    struct hash given = hash_bytes(bytes_trim(bytes_str(header + 7)));
    struct hash wanted = hash_bytes(bytes_str(token));
    return sodium_memcmp(given.bytes, wanted.bytes, HASH_BYTES) == 0;
}

/* The route for this method, or else any for this path. */
static const struct route *find_route(const struct request *request, const char *method)
{
    const struct server_config *config = &request->server->config;
    const struct route *other = NULL;
    for (size_t i = 0; i < config->route_count; i++) {
        const struct route *route = &config->routes[i];
        size_t len = strlen(route->path) + !(route->flags & ROUTE_PREFIX);
        if (strncmp(request->path, route->path, len) != 0)
            continue;
        if (strcmp(route->method, method) == 0)
            return route;
        other = other != NULL ? other : route;
    }
    return other;
}

static void refuse_method(struct request *request, const char *method)
{
    char detail[64];
    if (strcmp(method, "OPTIONS") == 0 && (request->route->flags & ROUTE_CROSS_ORIGIN)) {
        reply_header(request, "Access-Control-Allow-Methods", request->route->method);
        reply_header(request, "Access-Control-Max-Age", "86400");
        reply_bytes(request, MHD_HTTP_NO_CONTENT, NULL, bytes_of(NULL, 0));
        return;
    }
    snprintf(detail, sizeof detail, "this route takes only %s", request->route->method);
    reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, detail, NULL);
}

static void guard_route(struct request *request, const char *method)
{
    const char *token = request->server->config.token;
    const char *length = request_header(request, "Content-Length");
    uint64_t declared = 0;
    char detail[96];
    if (strcmp(request->route->method, method) != 0) {
        refuse_method(request, method);
    } else if ((request->route->flags & ROUTE_TOKEN) && token != NULL &&
               !token_given(request, token)) {
        reply_problem(request, MHD_HTTP_UNAUTHORIZED, "the bearer token is missing or wrong", NULL);
    } else if (length != NULL && bytes_to_u64(bytes_str(length), &declared) &&
               declared > request->route->max_body_bytes) {
        snprintf(detail, sizeof detail, "the body is over this route's limit of %zu bytes",
                 request->route->max_body_bytes);
        reply_problem(request, MHD_HTTP_CONTENT_TOO_LARGE, detail, NULL);
    }
}

void guard_request(struct request *request, const char *method)
{
    method = strcmp(method, "HEAD") == 0 ? "GET" : method;
    if (is_ambiguous(request))
        reply_problem(request, MHD_HTTP_BAD_REQUEST,
                      "the Content-Length, Transfer-Encoding or Host headers conflict", NULL);
    else if (!host_allowed(request->server, request_header(request, "Host")))
        reply_problem(request, MHD_HTTP_FORBIDDEN,
                      "the Host header names another host; --host-name allows one", NULL);
    else if (!origin_allowed(request))
        reply_problem(request, MHD_HTTP_FORBIDDEN, "the request comes from another Origin", NULL);
    else if ((request->route = find_route(request, method)) == NULL)
        reply_problem(request, MHD_HTTP_NOT_FOUND, "there is no such route", NULL);
    else
        guard_route(request, method);
}
