/* The service's HTTP API (spec/agent.openapi.yaml). */
#ifndef NIGHTLOG_SERVICE_ROUTES_H
#define NIGHTLOG_SERVICE_ROUTES_H

#include "server/server.h"
#include "service/service.h"

/* Sets the routes, their context, the token and the number of threads. */
void routes_configure(struct service *service, struct server_config *config);

#endif
