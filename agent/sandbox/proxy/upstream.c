#include "sandbox/proxy/upstream.h"

#include "core/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_PORT 80

static void append_percent_decoded(struct buffer *out, struct bytes text)
{
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        if (byte == '%' && text.len - i > 2 && isxdigit(text.ptr[i + 1]) &&
            isxdigit(text.ptr[i + 2])) {
            const char digits[] = {(char)text.ptr[i + 1], (char)text.ptr[i + 2], '\0'};
            byte = (uint8_t)strtoul(digits, NULL, 16);
            i += 2;
        }
        buffer_append(out, bytes_of(&byte, 1));
    }
}

static bool encode_credentials(struct bytes user, struct upstream *out)
{
    struct buffer plain = {0};
    struct buffer encoded = {0};
    append_percent_decoded(&plain, user);
    if (memchr(user.ptr, ':', user.len) == NULL)
        buffer_append_str(&plain, ":");
    base64_append(&encoded, buffer_view(&plain));
    bool fits = !plain.failed && !encoded.failed &&
                bytes_to_string(buffer_view(&encoded), out->credentials, sizeof out->credentials);
    buffer_free(&plain);
    buffer_free(&encoded);
    return fits;
}

enum status upstream_parse(struct bytes url, struct upstream *out, struct error *err)
{
    *out = (struct upstream){0};
    url = bytes_trim(url);
    if (!bytes_skip_prefix(&url, "http://") && !bytes_skip_prefix(&url, "HTTP://") && url.len > 0 &&
        memmem(url.ptr, url.len, "://", 3) != NULL)
        return error_set(err, ST_USAGE, "only an http:// proxy can be used");
    struct bytes rest = url;
    struct bytes part;
    while (bytes_take_until(&rest, '@', &part))
        continue;
    struct bytes user = bytes_before(url, rest);
    struct host host;
    if (!host_parse(bytes_take_until(&rest, '/', &part) ? part : rest, &host))
        return error_set(err, ST_USAGE, "it is not of the form http://[USER:PASSWORD@]HOST[:PORT]");
    if (user.len > 1 && !encode_credentials(bytes_of(user.ptr, user.len - 1), out))
        return error_set(err, ST_USAGE, "its user name and password are too long");
    out->host = host;
    out->host.port = host.port != 0 ? host.port : DEFAULT_PORT;
    return ST_OK;
}

/* The forms that curl, Go and Python read: "*", a domain with its subdomains, an address, or a
 * network such as 192.0.2.0/24. */
static bool is_excepted_by(struct bytes entry, const struct host *host)
{
    struct host listed;
    struct bytes network;
    uint64_t bits;
    if (bytes_is(entry, "*"))
        return true;
    if (bytes_take_until(&entry, '/', &network))
        return host_parse(network, &listed) && bytes_to_u64(entry, &bits) &&
               host_in_network(host, &listed, bits);
    if (!bytes_skip_prefix(&entry, "*."))
        bytes_skip_prefix(&entry, ".");
    if (!host_parse(entry, &listed))
        return false;
    struct host below = listed;
    below.is_wildcard = !listed.is_address;
    return host_covers(&listed, host) || host_covers(&below, host);
}

const struct upstream *upstream_choose(const struct upstreams *upstreams, const struct host *host,
                                       bool tunnel)
{
    const struct upstream *upstream = tunnel ? &upstreams->tunnel : &upstreams->plain;
    for (const char *rest = upstreams->exceptions; rest != NULL && *rest != '\0';) {
        size_t len = strcspn(rest, ", \t");
        if (is_excepted_by(bytes_of(rest, len), host))
            return NULL;
        rest += len + (rest[len] != '\0');
    }
    return upstream->host.port != 0 ? upstream : NULL;
}
