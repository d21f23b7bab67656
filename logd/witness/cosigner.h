/* A witness (c2sp.org/tlog-witness): cosigns each checkpoint that extends the last one it cosigned.
 */
#ifndef NIGHTLOG_WITNESS_COSIGNER_H
#define NIGHTLOG_WITNESS_COSIGNER_H

#include "base/io.h"
#include "base/signer.h"
#include "core/policy.h"
#include "server/server.h"

#include <pthread.h>

struct cosigner { /* Borrows all that it points to. */
    const struct io *io;
    const char *folder; /* The caller holds its lock. */
    const struct signer *signer;
    const struct policy *policy; /* Its `log` lines are the logs that are witnessed. */
    pthread_mutex_t lock;
};

/* Fails if what it remembers of any of the logs cannot be read. */
MUST_CHECK enum status cosigner_check_state(const struct cosigner *cosigner, struct error *err);
/* Fills in the routes and the context. */
void cosigner_route(struct cosigner *cosigner, struct server_config *config);

#endif
