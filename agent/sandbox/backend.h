/* A back end builds the isolation around inside/init.c. Limits, tracing and evidence are shared. */
#ifndef NIGHTLOG_SANDBOX_BACKEND_H
#define NIGHTLOG_SANDBOX_BACKEND_H

#include "sandbox/settings.h"
#include "sandbox/spawn.h"

struct backend {
    const char *name;
    /* `program` is that of sandbox_config. Borrows settings until close(). */
    enum status (*open)(const struct settings *settings, const char *program, void **state,
                        struct error *err);
    /* Fills in the command that starts INIT_PATH as process 1 of a new sandbox, with CONTROL_FD. */
    enum status (*prepare)(void *state, const struct sandbox_step *step, struct command *command,
                           struct error *err);
    /* The fix for a command that printed this and started nothing; NULL if none is known. */
    const char *(*advise)(const char *output);
    void (*close)(void *state); /* Accepts NULL. */
};

extern const struct backend bwrap_backend;

#endif
