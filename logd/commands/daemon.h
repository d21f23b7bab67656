/* What `serve` and `witness` share: the socket, TLS, confinement, the lock and the signals. */
#ifndef NIGHTLOG_COMMANDS_DAEMON_H
#define NIGHTLOG_COMMANDS_DAEMON_H

#include "base/options.h"
#include "confine/confine.h"
#include "server/server.h"

extern const struct option_spec daemon_options[];

struct daemon { /* Starts as DAEMON_INITIALIZER. */
    struct listener listener;
    int lock_fd;
    const char *folder;
    bool requires_url_file; /* Its clients have no other way to find it. */
    struct buffer certificate, key;
    struct confinement confinement;
    struct server_config config; /* The caller adds the routes. */
};

#define DAEMON_INITIALIZER                                                                         \
    {                                                                                              \
        .listener.fd = -1, .lock_fd = -1                                                           \
    }

/* Reads the options and opens the socket. --listen defaults to `address`, unless that is NULL. */
MUST_CHECK enum status daemon_listen(struct daemon *daemon, const struct options *options,
                                     const char *address, struct error *err);
/* Confines the process and locks the folder. Afterwards nothing outside it can be read. */
MUST_CHECK enum status daemon_enter(struct daemon *daemon, const struct confine_config *config,
                                    struct error *err);
/* Says that it is serving `what`, prints `result` (NULL: its URL) on stdout, and serves until
 * SIGTERM, SIGINT or the idle exit. */
MUST_CHECK enum status daemon_serve(struct daemon *daemon, const char *what, const char *result,
                                    struct error *err);
void daemon_close(struct daemon *daemon);

#endif
