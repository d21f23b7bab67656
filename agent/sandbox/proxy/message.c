#include "sandbox/proxy/message.h"

#include <stdio.h>
#include <string.h>

#define HTTP_PORT 80
#define HTTPS_PORT 443

static bool take_line(struct bytes *in, struct bytes *line)
{
    if (!bytes_take_until(in, '\n', line))
        return false;
    if (line->len > 0 && line->ptr[line->len - 1] == '\r')
        line->len--;
    return true;
}

bool message_take_head(struct bytes *in, struct bytes *head)
{
    struct bytes rest = *in;
    struct bytes line;
    while (take_line(&rest, &line)) {
        if (line.len == 0) {
            *head = bytes_before(*in, rest);
            *in = rest;
            return true;
        }
    }
    return false;
}

static bool skip_any_case(struct bytes *in, const char *prefix)
{
    struct bytes rest = *in;
    struct bytes start;
    if (!bytes_take(&rest, strlen(prefix), &start) ||
        strncasecmp((const char *)start.ptr, prefix, start.len) != 0)
        return false;
    *in = rest;
    return true;
}

static bool is_word(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] <= ' ' || text.ptr[i] == 0x7f)
            return false;
    return text.len > 0;
}

static bool parse_url(struct bytes url, struct request *out)
{
    out->kind = skip_any_case(&url, "https://") ? REQUEST_HTTPS : REQUEST_PLAIN;
    if (out->kind == REQUEST_PLAIN && !skip_any_case(&url, "http://"))
        return false;
    size_t len = 0;
    while (len < url.len && url.ptr[len] != '/' && url.ptr[len] != '?')
        len++;
    if (!bytes_take(&url, len, &out->authority))
        return false;
    out->path = url;
    struct bytes user;
    while (bytes_take_until(&out->authority, '@', &user))
        continue;
    if (!host_parse(out->authority, &out->host))
        return false;
    if (out->host.port == 0)
        out->host.port = out->kind == REQUEST_PLAIN ? HTTP_PORT : HTTPS_PORT;
    return true;
}

bool request_parse(struct bytes head, struct request *out)
{
    *out = (struct request){0};
    struct bytes target;
    if (!take_line(&head, &out->version) || !bytes_take_until(&out->version, ' ', &out->method) ||
        !bytes_take_until(&out->version, ' ', &target) || !is_word(out->method) || !is_word(target))
        return false;
    if (!bytes_is(out->version, "HTTP/1.1") && !bytes_is(out->version, "HTTP/1.0"))
        return false;
    out->headers = head;
    if (!bytes_is(out->method, "CONNECT"))
        return parse_url(target, out);
    out->kind = REQUEST_TUNNEL;
    return host_parse(target, &out->host) && out->host.port != 0;
}

static void forward_headers(struct bytes headers, struct buffer *out)
{
    static const char *const dropped[] = {"host:", "connection:", "keep-alive:", "proxy-",
                                          "upgrade:"};
    struct bytes line;
    bool keep = false;
    while (take_line(&headers, &line) && line.len > 0) {
        if (line.ptr[0] != ' ' && line.ptr[0] != '\t') { /* Or it continues the line before. */
            keep = true;
            for (size_t i = 0; keep && i < COUNT_OF(dropped); i++)
                keep = !skip_any_case(&line, dropped[i]);
        }
        if (keep) {
            buffer_append(out, line);
            buffer_append_str(out, "\r\n");
        }
    }
    buffer_append_str(out, "Connection: close\r\n\r\n");
}

static void append_credentials(const char *credentials, struct buffer *out)
{
    if (credentials[0] != '\0')
        buffer_printf(out, "Proxy-Authorization: Basic %s\r\n", credentials);
}

/* `origin` goes before the path. */
static void forward(const struct request *request, const char *origin, const char *credentials,
                    struct buffer *out)
{
    struct bytes path = request->path;
    bytes_skip_prefix(&path, "/");
    buffer_append(out, request->method);
    buffer_printf(out, " %s/", origin);
    buffer_append(out, path);
    buffer_append_str(out, " ");
    buffer_append(out, request->version);
    buffer_append_str(out, "\r\nHost: ");
    buffer_append(out, request->authority);
    buffer_append_str(out, "\r\n");
    append_credentials(credentials, out);
    forward_headers(request->headers, out);
}

void request_forward(const struct request *request, struct buffer *out)
{
    forward(request, "", "", out);
}

void request_forward_to_proxy(const struct request *request, const char *credentials,
                              struct buffer *out)
{
    struct host host = request->host;
    char origin[sizeof "http://" + sizeof(struct host_text)];
    host.port = host.port == HTTP_PORT ? 0 : host.port;
    (void)snprintf(origin, sizeof origin, "http://%s", host_text(&host).text);
    forward(request, origin, credentials, out);
}

void request_tunnel(const struct host *host, const char *credentials, struct buffer *out)
{
    struct host_text target = host_text(host);
    buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target.text, target.text);
    append_credentials(credentials, out);
    buffer_append_str(out, "\r\n");
}

static bool is_one_of(struct bytes word, const char *const *words)
{
    while (*words != NULL && !bytes_is(word, *words))
        words++;
    return *words != NULL;
}

static bool is_plain_header(struct bytes line)
{
    struct bytes name;
    for (size_t i = 0; i < line.len; i++)
        if (line.ptr[i] < ' ' && line.ptr[i] != '\t')
            return false;
    return bytes_take_until(&line, ':', &name) && is_word(name);
}

bool request_is_unambiguous(const struct request *request, uint64_t *body_bytes)
{
    static const char *const bodiless[] = {"GET", "HEAD", "DELETE", "OPTIONS", NULL};
    static const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};
    struct bytes headers = request->headers;
    struct bytes line;
    bool has_length = false;
    *body_bytes = 0;
    while (take_line(&headers, &line) && line.len > 0) {
        if (!is_plain_header(line) || skip_any_case(&line, "transfer-encoding:") ||
            skip_any_case(&line, "max-forwards:"))
            return false;
        if (skip_any_case(&line, "content-length:")) {
            if (has_length || !bytes_to_u64(bytes_trim(line), body_bytes))
                return false;
            has_length = true;
        }
    }
    return is_one_of(request->method, with_body) ||
           (is_one_of(request->method, bodiless) && *body_bytes == 0);
}

unsigned response_status(struct bytes head)
{
    struct bytes version;
    struct bytes digits;
    uint64_t status;
    if (bytes_skip_prefix(&head, "HTTP/") && bytes_take_until(&head, ' ', &version) &&
        bytes_take(&head, 3, &digits) && bytes_to_u64(digits, &status))
        return (unsigned)status;
    return 0;
}

bool response_forward(struct bytes head, struct buffer *out)
{
    struct bytes headers = head;
    struct bytes status = {0};
    struct bytes version;
    if (take_line(&headers, &status) && bytes_take_until(&status, ' ', &version) &&
        bytes_skip_prefix(&status, "1")) {
        buffer_append(out, head);
        return false;
    }
    buffer_append(out, bytes_before(head, headers));
    forward_headers(headers, out);
    return true;
}
