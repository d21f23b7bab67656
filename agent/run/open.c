/* Sets a run up, checking first what needs no change on disk; and takes it down. */
#include "run/state.h"

#include "base/program.h"
#include "run/cancel.h"
#include "run/events.h"
#include "run/masking.h"
#include "run/recovery.h"
#include "sandbox/survey.h"
#include "workspace/workspace.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

struct confinement { /* A sandbox_config, and the lists that it points to. */
    struct strings hidden;
    struct strings variables;
    struct sandbox_config config;
};

static void add_variables(struct strings *variables, const struct options *options,
                          const char *flag)
{
    for (const char *const *name = options_list(options, flag, NULL); *name != NULL; name++)
        strings_printf(variables, "%s=%s", *name, options_variable(options, *name));
}

static enum status check_hosts(const struct run_settings *settings, struct error *err)
{
    struct host_list hosts;
    enum status st = hosts_parse(settings->allow_hosts, &hosts, err);
    free(hosts.items);
    return st;
}

static enum status confine(const struct run_settings *settings, struct confinement *out,
                           struct error *err)
{
    const struct options *options = settings->options;
    const char *const hidden[] = {options_home(options), options_env_file(options),
                                  options_get(options, "key"),
                                  options_get(options, "read-token-file")};
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        if (hidden[i] != NULL)
            strings_add(&out->hidden, hidden[i]);
    if (options_home(options) != NULL)
        survey_linked_files(options_home(options), &out->hidden);
    add_variables(&out->variables, options, "env");
    add_variables(&out->variables, options, "secret");
    out->config = (struct sandbox_config){
        .backend = settings->backend,
        .image = options_get(options, "image"),
        .limits = settings->limits,
        .allow_hosts = settings->allow_hosts,
        .variables = (const char *const *)out->variables.items,
        .variable_count = out->variables.count,
        .hidden = (const char *const *)out->hidden.items,
        .hidden_count = out->hidden.count,
    };
    out->config.mounts = options_list(options, "mount", &out->config.mount_count);
    return out->hidden.failed || out->variables.failed ? error_no_memory(err) : ST_OK;
}

static enum status load_files(struct run *run, const struct sandbox_config *config,
                              struct error *err)
{
    const struct run_settings *settings = run->settings;
    enum status st = tools_open(settings->tools, &run->tools, err);
    if (st == ST_OK)
        st = tools_keep_out(run->tools, config->hidden, config->hidden_count, err);
    if (st != ST_OK || settings->heuristics == HEURISTICS_OFF)
        return st;
    st = heuristics_load_rules(settings->options, &run->rules, err);
    return st == ST_OK ? taint_open(TAINT_DEFAULT_BUDGET_BYTES, &run->taint, err) : st;
}

static enum status open_sandbox(struct run *run, struct sandbox_config *config, struct error *err)
{

    enum status st = sandbox_open(config, &run->sandbox, err);
    if (st == ST_OK && sandbox_controls(run->sandbox)->warning != NULL)
        program_say("warning: %s", sandbox_controls(run->sandbox)->warning);
    return st;
}

static enum status open_recorded_sandbox(struct run *run, struct sandbox_config *config,
                                         struct error *err)
{
    struct path folder = path_join(recorder_folder(run->recorder), PATCH_SANDBOX_FOLDER);
    if (events_open(run, &run->events, err) != ST_OK)
        return error_status(err);
    config->profile = run->settings->profile;
    config->folder = folder.text;
    config->sink = events_sink(run->events);
    if (run->start.workspace != NULL) {
        config->workspace = workspace_path(run->start.workspace);
        config->workspace_source = workspace_source(run->start.workspace);
    }
    enum status st = open_sandbox(run, config, err);
    events_set_sandbox(run->events, run->sandbox);
    return st;
}

enum status run_close_sandbox(struct run *run, struct error *err)
{
    if (run->events != NULL)
        events_set_sandbox(run->events, NULL);
    sandbox_close(run->sandbox);
    enum status st = events_close(run->events, err);
    run->sandbox = NULL;
    run->events = NULL;
    return st;
}

enum status run_try_sandbox(const struct run_settings *settings, struct error *err)
{
    struct run run = {.settings = settings};
    struct confinement confinement = {0};
    enum status st = confine(settings, &confinement, err);
    if (st == ST_OK)
        st = open_sandbox(&run, &confinement.config, err);
    sandbox_close(run.sandbox);

    strings_free(&confinement.hidden);
    strings_free(&confinement.variables);
    return st;
}

enum status run_open(const struct run_settings *settings, struct run **out, struct error *err)
{
    *out = NULL;
    struct run *run = calloc(1, sizeof *run);
    if (run == NULL)
        return error_no_memory(err);
    run->settings = settings;
    struct confinement confinement = {0};
    enum status st = check_hosts(settings, err);
    if (st == ST_OK)
        st = confine(settings, &confinement, err);
    if (st == ST_OK)
        st = load_files(run, &confinement.config, err);
    if (st == ST_OK)
        st = cancel_install(err);
    if (st == ST_OK)
        st = run_reach_log(run, err);
    if (st == ST_OK)
        st = run_claim_name(run, err);
    if (st == ST_OK && settings->workspace != NULL)
        st = run_copy_workspace(run, &confinement.config, err);
    if (st == ST_OK)
        st = open_recorded_sandbox(run, &confinement.config, err);
    if (cancel_requested())
        st = error_set(err, ST_UNAVAILABLE, "cancelled before the run began");
    strings_free(&confinement.hidden);
    strings_free(&confinement.variables);
    if (st == ST_OK)
        *out = run;
    else
        run_close(run);
    return st;
}

void run_close(struct run *run)
{
    if (run == NULL)
        return;
    struct error err;
    if (run_close_sandbox(run, &err) != ST_OK)
        program_say("warning: %s", err.message);
    if (run->start.workspace != NULL)
        run_release_workspace(run);
    if (run->rejected)
        recorder_discard(run->recorder);
    patch_start_free(&run->start);
    recorder_close(run->recorder);
    secrets_close(run->secrets);
    destination_close(run->destination);
    taint_close(run->taint);
    rules_close(run->rules);
    for (size_t i = 0; i < run->pinned_count; i++)
        tool_check_free(&run->pinned[i]);
    free(run->pinned);
    tools_close(run->tools);
    buffer_free(&run->task);
    buffer_free(&run->reason);
    buffer_free(&run->answer);
    free(run);
}
