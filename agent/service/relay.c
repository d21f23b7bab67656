#include "service/relay.h"

#include "base/blob_batch.h"
#include "base/clock.h"
#include "base/log_client.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define REPLY_MAX_BYTES (20U << 20) /* A full bundle of the largest entries is 16 MiB. */
#define TIMEOUT_MS 30000
#define PATH_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/"

struct lane {
    struct relay *relay;
    atomic_bool busy;
    struct log_client *client;
    uint64_t began_ms;
};

struct relay {
    atomic_bool stopped;
    struct lane lanes[RELAY_MAX_REQUESTS];
};

static bool gives_up(void *context)
{
    const struct lane *lane = context;
    return lane->relay->stopped || clock_steady_ms() - lane->began_ms > TIMEOUT_MS;
}

enum status relay_open(const struct options *options, struct relay **out, struct error *err)
{
    struct relay *relay = *out = calloc(1, sizeof *relay);
    if (relay == NULL)
        return error_no_memory(err);
    for (size_t i = 0; i < RELAY_MAX_REQUESTS; i++) {
        struct lane *lane = &relay->lanes[i];
        lane->relay = relay;
        enum status st = options_get(options, "log") != NULL
                             ? log_client_open(options, &lane->client, err)
                             : log_client_open_embedded(options_home(options), &lane->client, err);
        if (st != ST_OK)
            return st;
        log_client_set_cancel(lane->client, gives_up, lane);
    }
    return ST_OK;
}

/* The log's read token goes with the request, so it may reach nothing but the log's own routes. */
static bool is_read_route(const char *tail)
{
    static const char *const whole[] = {"checkpoint", "health", "metrics"};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (strcmp(tail, whole[i]) == 0)
            return true;
    return (strncmp(tail, "v1/", 3) == 0 || strncmp(tail, "tile/", 5) == 0) &&
           tail[strspn(tail, PATH_CHARACTERS)] == '\0' && strstr(tail, "/.") == NULL;
}

static enum status make_path(const struct request *request, struct buffer *path, struct error *err)
{
    static const char *const names[] = {"index", "size", "old", "new", "before", "from", "limit"};
    if (!is_read_route(request_tail(request)))
        return error_set(err, ST_NOT_FOUND, "the log has no such route");
    buffer_printf(path, "/%s", request_tail(request));
    char separator = '?';
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint64_t value = 0;
        if (request_query(request, names[i]) == NULL)
            continue;
        if (request_number(request, names[i], true, &value, err) != ST_OK)
            return error_status(err);
        buffer_printf(path, "%c%s=%" PRIu64, separator, names[i], value);
        separator = '&';
    }
    const char *hashes = request_query(request, "hashes");
    if (hashes != NULL) {
        struct blob_batch batch;
        if (blob_batch_parse_query(bytes_str(hashes), &batch, err) != ST_OK)
            return error_status(err);
        buffer_printf(path, "%chashes=", separator);
        blob_batch_encode_query(&batch, path);
    }
    return buffer_check(path, err);
}

/* Whatever the log calls its reply, a browser gets nothing here that it would render. */
static const char *harmless_type(const char *type)
{
    static const char *const known[] = {"application/json", "application/problem+json",
                                        "application/cose", "application/cbor-seq",
                                        "text/plain; charset=utf-8"};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strncmp(type, known[i], strcspn(known[i], ";")) == 0)
            return known[i];
    return "application/octet-stream";
}

static enum status fetch(struct relay *relay, const char *path, struct http_reply *reply,
                         struct error *err)
{
    for (size_t i = 0; i < RELAY_MAX_REQUESTS; i++) {
        struct lane *lane = &relay->lanes[i];
        if (atomic_exchange(&lane->busy, true))
            continue;
        lane->began_ms = clock_steady_ms();
        enum status st = log_get_reply(lane->client, path, REPLY_MAX_BYTES, reply, err);
        lane->busy = false;
        return st == ST_OK ? ST_OK : error_wrap(err, "the log cannot be reached");
    }
    return error_set(err, ST_UNAVAILABLE, "too many requests are waiting for the log");
}

void relay_get(struct relay *relay, struct request *request)
{
    struct buffer path = {0};
    struct http_reply reply = {0};
    struct error err;
    if (make_path(request, &path, &err) != ST_OK) {
        reply_error(request, &err);
    } else if (fetch(relay, buffer_str(&path), &reply, &err) != ST_OK) {
        reply_problem(request, 503, err.message, NULL);
    } else if (reply.status < 200 || reply.status > 599) {
        reply_problem(request, 503, "the log's reply has no proper status", NULL);
    } else {
        reply_buffer(request, (unsigned)reply.status, harmless_type(reply.content_type),
                     &reply.body);
    }
    buffer_free(&reply.body);
    buffer_free(&path);
}

void relay_stop(struct relay *relay)
{
    relay->stopped = true;
}

void relay_close(struct relay *relay)
{
    for (size_t i = 0; relay != NULL && i < RELAY_MAX_REQUESTS; i++)
        log_client_close(relay->lanes[i].client);
    free(relay);
}
