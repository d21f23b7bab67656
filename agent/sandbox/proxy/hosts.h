/* Which hosts and addresses a step may reach. Nothing here resolves or connects. */
#ifndef NIGHTLOG_SANDBOX_PROXY_HOSTS_H
#define NIGHTLOG_SANDBOX_PROXY_HOSTS_H

#include "core/bytes.h"

#include <netinet/in.h>

#define HOST_NAME_SIZE 254

struct host {
    char name[HOST_NAME_SIZE]; /* In lower case, with no final dot; or the address, canonically. */
    bool is_address;
    bool is_wildcard;        /* It stands for the subdomains of `name`, and not for `name`. */
    struct in6_addr address; /* IPv4 is mapped into IPv6. */
    uint16_t port;           /* 0 if none was given. */
};

struct host_text {
    char text[HOST_NAME_SIZE + sizeof "[]:65535"];
};

struct host_list {
    struct host *items;
    size_t count;
};

/* HOST or HOST:PORT. An IPv6 address needs brackets only before a port. */
MUST_CHECK bool host_parse(struct bytes in, struct host *out);
/* The same, or *.DOMAIN[:PORT]: a value of --allow-host. ST_USAGE says what is wrong with it. */
MUST_CHECK enum status host_parse_pattern(const char *text, struct host *out, struct error *err);
struct host_text host_text(const struct host *host);

/* Whether `listed` stands for all that `wanted` does. A host with no port has all of them. */
bool host_covers(const struct host *listed, const struct host *wanted);
/* Whether both are addresses, and agree in their first bits. */
bool host_in_network(const struct host *host, const struct host *network, uint64_t bits);
bool host_names_loopback(const struct host *host); /* By its spelling alone. */

/* The values of --allow-host, which end with NULL or are NULL. ST_USAGE names one that is refused.
 * The caller frees out->items in either case. */
MUST_CHECK enum status hosts_parse(const char *const *texts, struct host_list *out,
                                   struct error *err);

/* Whether a request may name this host and port. */
bool hosts_allow(const struct host_list *list, const struct host *wanted);
/* The same, but if `wanted` has no port, any will do. */
bool hosts_allow_some_port(const struct host_list *list, const struct host *wanted);
/* Whether an allowed name may lead to this address: it is public, or is itself listed. */
bool hosts_allow_address(const struct host_list *list, const struct in6_addr *address,
                         uint16_t port);

/* False for loopback, private, link-local, shared, multicast and reserved addresses, also where
 * IPv6 wraps one. */
bool address_is_public(const struct in6_addr *address);
struct in6_addr address_from_v4(struct in_addr address);

#endif
