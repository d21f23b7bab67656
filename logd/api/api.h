/* The log's HTTP routes (spec/logd.openapi.yaml). */
#ifndef NIGHTLOG_API_API_H
#define NIGHTLOG_API_API_H

#include "confine/confine.h"
#include "log/sequencer.h"
#include "server/server.h"
#include "witness/collector.h"

#define API_MAX_ROUTES 20

struct api { /* The context of every handler. Borrows all that it points to. */
    struct log *log;
    const struct log_config *log_config;
    struct sequencer *sequencer;
    struct collector *collector; /* NULL without witnesses. */
    struct bytes policy;
    bool is_public;
    bool has_token;
    struct confinement confinement;
    struct route routes[API_MAX_ROUTES];
};

/* Fills in the routes and the context. */
void api_route(struct api *api, struct server_config *config);

#endif
