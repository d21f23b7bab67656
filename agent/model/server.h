/* Which model server the settings name, and with which key. Nothing here connects. */
#ifndef NIGHTLOG_MODEL_SERVER_H
#define NIGHTLOG_MODEL_SERVER_H

#include "base/options.h"

#define SERVER_URL_VARIABLE "OPENAI_BASE_URL"
#define SERVER_URL_BYTES 2048

struct server {
    char chat_url[SERVER_URL_BYTES];
    char models_url[SERVER_URL_BYTES];
    bool plain;     /* Without TLS, so it is the user's own and no paid service. */
    bool usual_url; /* It ends in /v1. */
    const char *key_variable;
    char *key; /* NULL if that variable is not set. */
};

bool server_named(const struct options *options);

/* OPENAI_BASE_URL comes before Vultr, and neither is ever sent the other's key. ST_USAGE says what
 * to set. Free *out in either case. */
MUST_CHECK enum status server_find(const struct options *options, struct server *out,
                                   struct error *err);
void server_free(struct server *server);

#endif
