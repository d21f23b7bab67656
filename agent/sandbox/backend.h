/* A back end builds the isolation around inside/init.c. Limits, tracing and evidence are shared. */
#ifndef NIGHTLOG_SANDBOX_BACKEND_H
#define NIGHTLOG_SANDBOX_BACKEND_H

#include "sandbox/settings.h"
#include "sandbox/spawn.h"

struct backend {
    const char *name;
    /* The command only asks an engine for a container, which the engine puts in its own cgroups. */
    bool has_engine;
    /* Borrows settings until close(), and may fill in what it knows better. */
    enum status (*open)(struct settings *settings, const struct sandbox_config *config,
                        void **state, struct error *err);
    /* Fills in the command that starts INIT_PATH as process 1 of a new sandbox, with the files of
     * its first step. The command's descriptors are already there: 0 to 2 and, unless there is an
     * engine, CONTROL_FD. */
    enum status (*prepare)(void *state, const struct sandbox_step *step, struct command *command,
                           struct error *err);
    void (*finish)(void *state); /* Optional. Once that sandbox is gone, prepared or not. */
    /* The fix for a command that printed this and started nothing; NULL if none is known. */
    const char *(*advise)(const char *output);
    void (*close)(void *state); /* Accepts NULL. */
};

extern const struct backend bwrap_backend;
extern const struct backend docker_backend;

#endif
