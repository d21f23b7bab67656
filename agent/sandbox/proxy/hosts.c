#include "sandbox/proxy/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define V4_OFFSET 12

struct in6_addr address_from_v4(struct in_addr address)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[V4_OFFSET], &address, sizeof address);
    return mapped;
}

static bool parse_address(const char *text, bool v6_only, struct host *out)
{
    struct in_addr v4;
    if (!v6_only && inet_pton(AF_INET, text, &v4) == 1)
        out->address = address_from_v4(v4);
    else if (inet_pton(AF_INET6, text, &out->address) != 1)
        return false;
    out->is_address = true;
    if (IN6_IS_ADDR_V4MAPPED(&out->address))
        return inet_ntop(AF_INET, &out->address.s6_addr[V4_OFFSET], out->name, sizeof out->name);
    return inet_ntop(AF_INET6, &out->address, out->name, sizeof out->name);
}

static bool parse_name(char *text, struct host *out)
{
    size_t len = strlen(text);
    if (len > 0 && text[len - 1] == '.')
        text[--len] = '\0';
    if (len == 0 || len >= sizeof out->name || text[0] == '.' || text[len - 1] == '.' ||
        strstr(text, "..") != NULL)
        return false;
    if (parse_address(text, false, out))
        return strchr(text, ':') == NULL;
    for (size_t i = 0; i < len; i++) {
        unsigned char c = (unsigned char)text[i];
        if (!isalnum(c) && strchr(".-_", c) == NULL)
            return false;
        out->name[i] = (char)tolower(c);
    }
    return true;
}

static bool parse_port(struct bytes digits, uint16_t *port)
{
    uint64_t value = 0;
    if (!bytes_to_u64(digits, &value) || value == 0 || value > UINT16_MAX)
        return false;
    *port = (uint16_t)value;
    return true;
}

bool host_parse(struct bytes in, struct host *out)
{
    *out = (struct host){0};
    char text[sizeof(struct host_text)];
    struct bytes name = in;
    if (bytes_skip_prefix(&in, "["))
        return bytes_take_until(&in, ']', &name) && bytes_to_string(name, text, sizeof text) &&
               parse_address(text, true, out) &&
               (in.len == 0 || (bytes_skip_prefix(&in, ":") && parse_port(in, &out->port)));
    if (bytes_to_string(in, text, sizeof text) && parse_address(text, true, out))
        return true;
    if (bytes_take_until(&in, ':', &name) && !parse_port(in, &out->port))
        return false;
    return bytes_to_string(name, text, sizeof text) && parse_name(text, out);
}

/* A top-level domain, or one of the usual second levels of a country's, such as co.uk. */
static bool is_public_suffix(const char *name)
{
    static const char *const levels[] = {"ac.", "co.",  "com.", "edu.", "gov.",
                                         "ne.", "net.", "or.",  "org."};
    const char *top = strrchr(name, '.');
    if (top == NULL)
        return true;
    for (size_t i = 0; strlen(top) == strlen(".uk") && i < COUNT_OF(levels); i++)
        if (bytes_is(bytes_of(name, (size_t)(top + 1 - name)), levels[i]))
            return true;
    return false;
}

enum status host_parse_pattern(const char *text, struct host *out, struct error *err)
{
    struct bytes rest = bytes_str(text);
    bool is_wildcard = bytes_skip_prefix(&rest, "*.");
    const char *rule = NULL;
    if (!host_parse(rest, out))
        rule = strchr(text, '*') != NULL ? "with a wildcard only as in *.example.com"
                                         : "with no scheme or path";
    else if (is_wildcard &&
             (out->is_address || out->name[strspn(out->name, "0123456789.")] == '\0'))
        rule = "with a wildcard only before a name";
    else if (is_wildcard && is_public_suffix(out->name))
        rule = "with no wildcard for a domain in which anyone can register a name";
    out->is_wildcard = is_wildcard;
    if (rule != NULL)
        return error_set(err, ST_USAGE, "--allow-host takes HOST or HOST:PORT, %s, not \"%s\"",
                         rule, text);
    return ST_OK;
}

struct host_text host_text(const struct host *host)
{
    struct host_text out;
    bool v6 = strchr(host->name, ':') != NULL;
    int len = snprintf(out.text, sizeof out.text,
                       v6                  ? "[%s]"
                       : host->is_wildcard ? "*.%s"
                                           : "%s",
                       host->name);
    if (host->port != 0 && len > 0)
        (void)snprintf(out.text + len, sizeof out.text - (size_t)len, ":%u", host->port);
    return out;
}

static bool has_port(const struct host *listed, uint16_t port)
{
    return listed->port == 0 || listed->port == port;
}

enum status hosts_parse(const char *const *texts, struct host_list *out, struct error *err)
{
    size_t count = 0;
    while (texts != NULL && texts[count] != NULL)
        count++;
    *out = (struct host_list){calloc(count + 1, sizeof *out->items), 0};
    if (out->items == NULL)
        return error_no_memory(err);
    for (; out->count < count; out->count++)
        if (host_parse_pattern(texts[out->count], &out->items[out->count], err) != ST_OK)
            return error_status(err);
    return ST_OK;
}

static bool is_subdomain(const char *name, const char *domain)
{
    size_t len = strlen(name), domain_len = strlen(domain);
    return len > domain_len && name[len - domain_len - 1] == '.' &&
           strcmp(name + len - domain_len, domain) == 0;
}

bool host_covers(const struct host *listed, const struct host *wanted)
{
    bool same =
        strcmp(listed->name, wanted->name) == 0 && listed->is_wildcard == wanted->is_wildcard;
    bool below =
        listed->is_wildcard && !wanted->is_address && is_subdomain(wanted->name, listed->name);
    return (same || below) && has_port(listed, wanted->port);
}

bool hosts_allow(const struct host_list *list, const struct host *wanted)
{
    for (size_t i = 0; i < list->count; i++)
        if (host_covers(&list->items[i], wanted))
            return true;
    return false;
}

bool hosts_allow_some_port(const struct host_list *list, const struct host *wanted)
{
    for (size_t i = 0; i < list->count; i++) {
        struct host at_port = *wanted;
        at_port.port = wanted->port != 0 ? wanted->port : list->items[i].port;
        if (host_covers(&list->items[i], &at_port))
            return true;
    }
    return false;
}

bool hosts_allow_address(const struct host_list *list, const struct in6_addr *address,
                         uint16_t port)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct host *listed = &list->items[i];
        if (listed->is_address && IN6_ARE_ADDR_EQUAL(&listed->address, address) &&
            has_port(listed, port))
            return true;
    }
    return address_is_public(address);
}

struct range {
    uint8_t start[16];
    unsigned bits;
};

static bool in_range(const uint8_t *address, const struct range *range)
{
    size_t whole = range->bits / 8;
    unsigned mask = (0xff00U >> (range->bits % 8)) & 0xffU;
    return memcmp(address, range->start, whole) == 0 &&
           (mask == 0 || ((address[whole] ^ range->start[whole]) & mask) == 0);
}

bool host_in_network(const struct host *host, const struct host *network, uint64_t bits)
{
    unsigned skipped = IN6_IS_ADDR_V4MAPPED(&network->address) ? 8 * V4_OFFSET : 0;
    if (!host->is_address || !network->is_address || bits > 128 - skipped)
        return false;
    struct range range = {.bits = skipped + (unsigned)bits};
    memcpy(range.start, &network->address, sizeof range.start);
    return in_range(host->address.s6_addr, &range);
}

bool host_names_loopback(const struct host *host)
{
    if (!host->is_address)
        return strcmp(host->name, "localhost") == 0 || is_subdomain(host->name, "localhost");
    return strncmp(host->name, "127.", 4) == 0 || strcmp(host->name, "0.0.0.0") == 0 ||
           IN6_IS_ADDR_LOOPBACK(&host->address) || IN6_IS_ADDR_UNSPECIFIED(&host->address);
}

static bool v4_is_public(const uint8_t *address)
{
    static const struct range special[] = {
        {{0}, 8},        {{10}, 8},         {{100, 64}, 10},  {{127}, 8},      {{169, 254}, 16},
        {{172, 16}, 12}, {{192, 0, 0}, 24}, {{192, 168}, 16}, {{198, 18}, 15}, {{224}, 3},
    };
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (in_range(address, &special[i]))
            return false;
    return true;
}

bool address_is_public(const struct in6_addr *address)
{
    static const struct range nat64 = {{0x00, 0x64, 0xff, 0x9b}, 96};
    static const struct range six_to_four = {{0x20, 0x02}, 16};
    static const struct range protocols = {{0x20, 0x01}, 23}; /* Teredo among them. */
    static const struct range global = {{0x20}, 3};
    const uint8_t *bytes = address->s6_addr;
    if (IN6_IS_ADDR_V4MAPPED(address) || in_range(bytes, &nat64))
        return v4_is_public(&bytes[V4_OFFSET]);
    if (in_range(bytes, &six_to_four))
        return v4_is_public(&bytes[2]);
    return in_range(bytes, &global) && !in_range(bytes, &protocols);
}
