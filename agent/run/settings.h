/* How a run is set up: the flags that `run`, `exec` and `serve` share. */
#ifndef NIGHTLOG_RUN_SETTINGS_H
#define NIGHTLOG_RUN_SETTINGS_H

#include "base/options.h"
#include "rules/rules.h"
#include "sandbox/sandbox.h"

struct followup;
struct run;
struct wrapped_agent;

enum heuristics_mode {
    HEURISTICS_ENFORCE,
    HEURISTICS_RECORD,
    HEURISTICS_OFF,
};

/* Strings are borrowed from the options. A caller may change any of it before run_open(). */
struct run_settings {
    const struct options
        *options;          /* The home, the log, the secrets, rules, mounts and variables. */
    const char *command;   /* "run", "exec", "serve" or "init" */
    const char *name;      /* NULL: one is made up. */
    const char *workspace; /* NULL: none. */
    const char *base;      /* A git revision to review the workspace against, or NULL. */
    const char *tools;     /* The folder of the user's tools, or NULL. */
    const char *check;     /* A shell command that the agent runs as the last step, or NULL. */
    const struct wrapped_agent *agent; /* For `wrap`, or NULL. */
    struct followup *followup;         /* The run that this one continues, or NULL. */
    const char *backend;
    enum sandbox_profile profile;
    bool no_decoy; /* --watch-reads stops */
    struct sandbox_limits limits;
    const char *const *allow_hosts; /* Ends with NULL. */
    enum heuristics_mode heuristics;
    uint64_t log_wait_ms; /* For a log that is down at the start. Later there is no limit. */
    bool quiet;           /* Show no progress; only findings and trouble. */
    /* Optional. Called whenever commits have been spooled or delivered. */
    void (*watch)(const struct run *run);
};

extern const struct option_spec run_options[];        /* --workspace, --run-id and the like. */
extern const struct option_spec sandbox_options[];    /* The limits, --mount, --env, --sandbox. */
extern const struct option_spec heuristics_options[]; /* --heuristics, --rules, --secret. */

/* Reads those, and --base, --tools and --quiet if the command takes them. */
MUST_CHECK enum status run_settings_read(const struct options *options, const char *command,
                                         struct run_settings *out, struct error *err);

/* Reads only what it takes to reach the log, which no project's settings can change. */
MUST_CHECK enum status run_settings_read_log(const struct options *options,
                                             struct run_settings *out, struct error *err);

/* The names of the variables of --env, without any "=VALUE". */
void variables_append_names(const struct options *options, struct strings *out);

const char *profile_name(enum sandbox_profile profile);

MUST_CHECK enum status watch_reads_read(const struct options *options, bool *no_decoy,
                                        struct error *err);

/* Leaves *mode alone if --heuristics is not set. */
MUST_CHECK enum status heuristics_mode_read(const struct options *options,
                                            enum heuristics_mode *mode, struct error *err);
const char *heuristics_mode_name(enum heuristics_mode mode);

/* The built-in rules and those of --rules. The caller owns *out, also on failure. */
MUST_CHECK enum status heuristics_load_rules(const struct options *options, struct rules **out,
                                             struct error *err);

#endif
