#include "server/internal.h"

#include <stdlib.h>
#include <string.h>

static bool has_header(const struct request *request, const char *name)
{
    for (size_t i = 0; i < request->header_count; i++) {
        if (strcmp(request->headers[i][0], name) == 0)
            return true;
    }
    return false;
}

static bool add_headers(const struct request *request, struct MHD_Response *response)
{
    static const char *const defaults[][2] = {
        {"Cache-Control", "no-store"},
        {"Content-Security-Policy", "default-src 'none'; sandbox"},
        {"X-Content-Type-Options", "nosniff"},
    };
    bool added = true;
    for (size_t i = 0; i < request->header_count; i++)
        added &= MHD_add_response_header(response, request->headers[i][0], request->headers[i][1]);
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        if (!has_header(request, defaults[i][0]))
            added &= MHD_add_response_header(response, defaults[i][0], defaults[i][1]);
    }
    if (request->route != NULL && (request->route->flags & ROUTE_CROSS_ORIGIN))
        added &= MHD_add_response_header(response, "Access-Control-Allow-Origin", "*");
    return added;
}

static void refuse_busy(struct request *request)
{
    reply_problem(request, MHD_HTTP_TOO_MANY_REQUESTS, "too many bytes are in flight", NULL);
}

static enum MHD_Result send_reply(struct request *request)
{
    struct server *server = request->server;
    request->suspended = false;
    buffer_free(&request->body);
    /* A POST has had its effect, and its reply is small: that one is always sent. */
    if (!request_charge(request, request->reply.len) && request->status == MHD_HTTP_OK &&
        strcmp(request->route->method, "GET") == 0)
        refuse_busy(request);
    struct MHD_Response *response = MHD_create_response_from_buffer(
        request->reply.len, request->reply.ptr, MHD_RESPMEM_MUST_FREE);
    if (response == NULL)
        return MHD_NO;
    connection_enter(server, request->connection, CONNECTION_WRITING, request->reply.len);
    request->reply = (struct buffer){0};
    server->stats.replies[request->status / 100]++;
    enum MHD_Result result = add_headers(request, response)
                                 ? MHD_queue_response(request->handle, request->status, response)
                                 : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static bool has_body(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");
    return (length != NULL && strcmp(length, "0") != 0) ||
           request_header(request, "Transfer-Encoding") != NULL;
}

static enum MHD_Result begin(struct server *server, struct MHD_Connection *handle, const char *path,
                             const char *method, void **request_context)
{
    struct connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request = connection != NULL ? calloc(1, sizeof *request) : NULL;
    if (request == NULL)
        return MHD_NO;
    *request = (struct request){
        .server = server, .handle = handle, .connection = connection, .path = path};
    *request_context = connection->request = request;
    server->requests++;
    connection_enter(server, connection, CONNECTION_READING, 0);
    guard_request(request, method);
    /* libmicrohttpd closes the connection if we reply in this first call. Do that only to refuse a
     * body. */
    if (request->status == 0 || (!has_body(request) && request->status != MHD_HTTP_BAD_REQUEST))
        return MHD_YES;
    connection->refused_early = true;
    return send_reply(request);
}

/* No reply can be sent in the middle of a body, so one that is refused is read and thrown away. */
static enum MHD_Result take_data(struct request *request, struct bytes data)
{
    if (request->refusal == 0 && data.len > request->route->max_body_bytes - request->body.len)
        request->refusal = MHD_HTTP_CONTENT_TOO_LARGE;
    if (request->refusal == 0 && !request_charge(request, request->body.len + data.len))
        request->refusal = MHD_HTTP_TOO_MANY_REQUESTS;
    if (request->refusal == 0) {
        buffer_append(&request->body, data);
        connection_progress(request->server, request->connection, data.len);
        return request->body.failed ? MHD_NO : MHD_YES;
    }
    buffer_free(&request->body);
    request_charge(request, 0);
    return MHD_YES;
}

static enum MHD_Result handle_whole(struct request *request)
{
    if (request->refusal == MHD_HTTP_CONTENT_TOO_LARGE) {
        reply_problem(request, request->refusal, "the body is over this route's limit", NULL);
    } else if (request->refusal != 0) {
        refuse_busy(request);
    } else if (request->route->flags & ROUTE_SLOW) {
        connection_enter(request->server, request->connection, CONNECTION_WORKING, 0);
        MHD_suspend_connection(request->handle);
        request->suspended = true;
        request->came_alone = request->server->requests == 1;
        workers_submit(request);
        return MHD_YES;
    } else {
        request->route->handle(request->server->config.context, request);
    }
    return send_reply(request);
}

enum MHD_Result dispatch_request(void *context, struct MHD_Connection *handle, const char *path,
                                 const char *method, const char *version, const char *data,
                                 size_t *data_len, void **request_context)
{
    struct request *request = *request_context;
    (void)version;
    if (request == NULL)
        return begin(context, handle, path, method, request_context);
    if (request->connection->state == CONNECTION_DROPPED)
        return MHD_NO;
    if (*data_len > 0) {
        struct bytes piece = bytes_of(data, *data_len);
        *data_len = 0;
        return take_data(request, piece);
    }
    return request->status != 0 ? send_reply(request) : handle_whole(request);
}

void dispatch_completed(void *context, struct MHD_Connection *handle, void **request_context,
                        enum MHD_RequestTerminationCode code)
{
    struct server *server = context;
    struct request *request = *request_context;
    (void)handle, (void)code;
    if (request == NULL)
        return;
    request_charge(request, 0);
    request->connection->request = NULL;
    connection_enter(server, request->connection, CONNECTION_WAITING, 0);
    server->requests--;
    server->last_request_ms = server->now_ms;
    buffer_free(&request->body);
    buffer_free(&request->reply);
    free(request);
    *request_context = NULL;
}
