#include "base/variables.h"

#include "base/program.h"

#include <string.h>
#include <unistd.h>

#define PREFIX "NIGHTLOG"

/* One for each flag with OPTION_LASTING, and NIGHTLOG_WORKSPACES, which Compose reads. */
static const char *const known[] = {
    "NIGHTLOG_AGENT",
    "NIGHTLOG_ALLOW_HOST",
    "NIGHTLOG_API",
    "NIGHTLOG_CA_FILE",
    "NIGHTLOG_CHECK",
    "NIGHTLOG_CONTEXT",
    "NIGHTLOG_CPUS",
    "NIGHTLOG_CREDENTIALS_FILE",
    "NIGHTLOG_DIR",
    "NIGHTLOG_DISK",
    "NIGHTLOG_ENDPOINT",
    "NIGHTLOG_ENV",
    "NIGHTLOG_ENV_FILE",
    "NIGHTLOG_EXCERPT",
    "NIGHTLOG_HEURISTICS",
    "NIGHTLOG_HOME",
    "NIGHTLOG_HOST_NAME",
    "NIGHTLOG_IMAGE",
    "NIGHTLOG_JOBS",
    "NIGHTLOG_KEEP_TASKS",
    "NIGHTLOG_KEY",
    "NIGHTLOG_LEASE",
    "NIGHTLOG_LISTEN",
    "NIGHTLOG_LOG",
    "NIGHTLOG_LOG_KEY",
    "NIGHTLOG_LOG_WAIT",
    "NIGHTLOG_MAX_CONNECTIONS",
    "NIGHTLOG_MAX_HOURS",
    "NIGHTLOG_MAX_OUTPUT",
    "NIGHTLOG_MAX_QUEUE",
    "NIGHTLOG_MAX_REPEATS",
    "NIGHTLOG_MAX_STEPS",
    "NIGHTLOG_MAX_TOKENS",
    "NIGHTLOG_MEMORY",
    "NIGHTLOG_MODEL",
    "NIGHTLOG_MODEL_CA_FILE",
    "NIGHTLOG_MODEL_OPTION",
    "NIGHTLOG_MODEL_TIMEOUT",
    "NIGHTLOG_MOUNT",
    "NIGHTLOG_ORIGIN",
    "NIGHTLOG_PIDS",
    "NIGHTLOG_PROFILE",
    "NIGHTLOG_POLICY",
    "NIGHTLOG_PUBLIC",
    "NIGHTLOG_QUIET",
    "NIGHTLOG_READ_TOKEN_FILE",
    "NIGHTLOG_REASONING_EFFORT",
    "NIGHTLOG_REPLY_TOKENS",
    "NIGHTLOG_REQUEST_TIMEOUT",
    "NIGHTLOG_ROOT",
    "NIGHTLOG_ROOT_KEY",
    "NIGHTLOG_RULES",
    "NIGHTLOG_SANDBOX",
    "NIGHTLOG_SECRET",
    "NIGHTLOG_SEGMENT_SIZE",
    "NIGHTLOG_SIGNER",
    "NIGHTLOG_STORE",
    "NIGHTLOG_TEXT_CALLS",
    "NIGHTLOG_TIMEOUT",
    "NIGHTLOG_TLS_CERT",
    "NIGHTLOG_TLS_KEY",
    "NIGHTLOG_TOOLS",
    "NIGHTLOG_USER",
    "NIGHTLOG_WATCH_READS",
    "NIGHTLOG_WITNESSES",
    "NIGHTLOG_WITNESS_INTERVAL",
    "NIGHTLOG_WITNESS_MONITOR",
    "NIGHTLOG_WITNESS_WAIT",
    "NIGHTLOG_WORKSPACES",
    "NIGHTLOG_WORKSPACE_ROOT",
};

enum status variables_check(struct bytes name, struct error *err)
{
    if (name.len < strlen(PREFIX) ||
        strncasecmp((const char *)name.ptr, PREFIX, strlen(PREFIX)) != 0)
        return ST_OK;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (bytes_is(name, known[i]))
            return ST_OK;
    return error_set(err, ST_USAGE, "%.*s is not a setting of any Nightlog program",
                     BYTES_ARG(name));
}

void variables_warn_of_environment(void)
{
    for (char **variable = environ; *variable != NULL; variable++) {
        struct bytes name = bytes_of(*variable, strcspn(*variable, "="));
        struct error err;
        /* embedded.c reads that one, from the environment alone. */
        if (!bytes_is(name, "NIGHTLOG_IDLE_EXIT") && variables_check(name, &err) != ST_OK)
            program_say("warning: %s", err.message);
    }
}
