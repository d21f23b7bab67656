/* The host name of a look-up, taken from the query on its way to a server that is not there. */
#ifndef NIGHTLOG_SANDBOX_OBSERVE_DNS_H
#define NIGHTLOG_SANDBOX_OBSERVE_DNS_H

#include "core/bytes.h"

/* On the step's own loopback, where queries can be sent and are refused at once. */
#define DNS_SERVER "127.0.0.53"
#define DNS_PORT 53
#define DNS_NAME_SIZE 256
#define DNS_QUERY_MAX_BYTES 512

/* The first name that an RFC 1035 query asks for. False if it is no such query. */
MUST_CHECK bool dns_query_name(struct bytes query, char out[DNS_NAME_SIZE]);
/* Whether the name is about the machine itself: localhost, or the reverse of its addresses. */
bool dns_name_is_local(const char *name);

#endif
