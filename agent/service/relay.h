/* Passes the log's read routes through, so that the console needs one origin and one token. */
#ifndef NIGHTLOG_SERVICE_RELAY_H
#define NIGHTLOG_SERVICE_RELAY_H

#include "base/options.h"
#include "server/request.h"

/* Requests at once. Beyond them it says 503, so that a log that hangs cannot hold every thread. */
#define RELAY_MAX_REQUESTS 12

struct relay; /* Threads may share it. */

/* For the log of --log, or else the embedded one. The caller owns *out, also on failure. */
MUST_CHECK enum status relay_open(const struct options *options, struct relay **out,
                                  struct error *err);
/* Replies to a request whose tail is a route of the log, without its first slash. */
void relay_get(struct relay *relay, struct request *request);
void relay_stop(struct relay *relay);  /* Gives up the requests in flight. */
void relay_close(struct relay *relay); /* Accepts NULL. */

#endif
