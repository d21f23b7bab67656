#include "core/text.h"
#include "server/internal.h"

#include <stdlib.h>
#include <string.h>

const char *request_path(const struct request *request)
{
    return request->path;
}

const char *request_tail(const struct request *request)
{
    return request->path + strlen(request->route->path);
}

struct bytes request_body(const struct request *request)
{
    return buffer_view(&request->body);
}

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->handle, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->handle, MHD_GET_ARGUMENT_KIND, name);
}

enum status request_number(const struct request *request, const char *name, bool required,
                           uint64_t *out, struct error *err)
{
    const char *text = request_query(request, name);
    if (text == NULL)
        return required ? error_set(err, ST_MALFORMED, "the parameter \"%s\" is missing", name)
                        : ST_OK;
    if (!bytes_to_u64(bytes_str(text), out))
        return error_set(err, ST_MALFORMED,
                         "the parameter \"%s\" is not a decimal number below 2^64", name);
    return ST_OK;
}

bool request_has_type(const struct request *request, const char *type)
{
    const char *given = request_header(request, "Content-Type");
    return given != NULL && strcspn(given, "; \t") == strlen(type) &&
           strncasecmp(given, type, strlen(type)) == 0;
}

bool request_accepts_gzip(const struct request *request)
{
    const char *at = request_header(request, "Accept-Encoding");
    for (; at != NULL && *at != '\0'; at += strcspn(at, ",")) {
        at += strspn(at, ", \t");
        if (strcspn(at, ",; \t") != 4 || strncasecmp(at, "gzip", 4) != 0)
            continue;
        at += 4 + strspn(at + 4, "; \t");
        return strncasecmp(at, "q=", 2) != 0 || strtod(at + 2, NULL) > 0;
    }
    return false;
}

bool request_came_alone(const struct request *request)
{
    return request->came_alone;
}

void reply_header(struct request *request, const char *name, const char *value)
{
    if (request->header_count == REPLY_MAX_HEADERS)
        abort();
    request->headers[request->header_count][0] = name;
    request->headers[request->header_count++][1] = value;
}

void reply_buffer(struct request *request, unsigned status, const char *type, struct buffer *body)
{
    if (body->failed) {
        buffer_free(body);
        request->header_count = 0;
        status = MHD_HTTP_INTERNAL_SERVER_ERROR;
    } else if (type != NULL) {
        reply_header(request, "Content-Type", type);
    }
    buffer_free(&request->reply);
    request->reply = *body;
    request->status = status;
    *body = (struct buffer){0};
    if (request->suspended)
        workers_finish(request);
}

void reply_bytes(struct request *request, unsigned status, const char *type, struct bytes body)
{
    struct buffer copy = {0};
    buffer_append(&copy, body);
    reply_buffer(request, status, type, &copy);
}

static int append_json(const char *text, size_t len, void *out)
{
    buffer_append(out, bytes_of(text, len));
    return 0;
}

static void reply_json_as(struct request *request, unsigned status, const char *type, json_t *value)
{
    struct buffer body = {0};
    if (value == NULL || json_dump_callback(value, append_json, &body, 0) != 0)
        body.failed = true;
    buffer_append_str(&body, "\n");
    json_decref(value);
    reply_buffer(request, status, type, &body);
}

void reply_json(struct request *request, unsigned status, json_t *value)
{
    reply_json_as(request, status, "application/json", value);
}

json_t *json_text(struct bytes text)
{
    struct buffer repaired = {0};
    utf8_repair(&repaired, text);
    const char *chars = buffer_str(&repaired);
    json_t *string = repaired.failed ? NULL : json_stringn_nocheck(chars, repaired.len);
    buffer_free(&repaired);
    return string;
}

void reply_problem(struct request *request, unsigned status, const char *detail, json_t *extra)
{
    json_t *problem = json_pack("{s:s, s:s, s:i, s:o}", "type", "about:blank", "title",
                                MHD_get_reason_phrase_for(status), "status", (int)status, "detail",
                                json_text(bytes_str(detail)));
    if (extra != NULL)
        json_object_update_new(problem, extra);
    request->header_count = 0;
    if (status == MHD_HTTP_UNAUTHORIZED)
        reply_header(request, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        reply_header(request, "Allow", request->route->method);
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        reply_header(request, "Retry-After", "1");
    reply_json_as(request, status, "application/problem+json", problem);
}

void reply_error(struct request *request, const struct error *err)
{
    static const unsigned statuses[] = {
        [ST_OK] = 500,        [ST_USAGE] = 400,   [ST_MALFORMED] = 400,   [ST_TOO_BIG] = 413,
        [ST_NEWER] = 400,     [ST_INVALID] = 500, [ST_DENIED] = 403,      [ST_CONFLICT] = 409,
        [ST_NOT_FOUND] = 404, [ST_GONE] = 410,    [ST_UNAVAILABLE] = 503, [ST_FULL] = 507,
        [ST_IO] = 500,
    };
    reply_problem(request, statuses[err->status], err->message, NULL);
}
