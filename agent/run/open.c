/* Sets a run up, checking first what needs no change on disk; and takes it down. */
#include "run/state.h"

#include "client/program.h"
#include "recorder/masking.h"
#include "run/cancel.h"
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

static enum status open_proxy(struct run *run, struct strings *variables, struct error *err)
{
    const char *const *hosts = run->settings->allow_hosts;
    size_t count = 0;
    while (hosts[count] != NULL)
        count++;
    enum status st = proxy_open(hosts, count, &run->proxy, err);
    const char *const *assignments = proxy_variables(run->proxy, &count);
    for (size_t i = 0; i < count; i++)
        strings_add(variables, assignments[i]);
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

static enum status reach_log(struct run *run, struct error *err)
{
    const struct options *options = run->settings->options;
    const struct patience patience = {run->settings->log_wait_ms, false, cancel_requested};
    sandbox_claim_cgroup(run->settings->backend); /* The embedded log is a child that lasts. */
    enum status st = destination_open(options, &run->destination, err);
    if (st == ST_OK)
        st = masking_open(options, destination_signer(run->destination), &run->secrets, err);
    if (st == ST_OK)
        st = destination_check(run->destination, &patience, err);
    if (st == ST_UNAVAILABLE)
        return error_wrap(err, "nothing was run, as the log is down (--log-wait waits longer)");
    return st == ST_OK ? recovery_finish_runs(run->destination, run->secrets, &patience, err) : st;
}

void run_make_up_name(char *out, size_t size)
{
    time_t now = time(NULL);
    struct tm local = {0};
    localtime_r(&now, &local);
    size_t len = strftime(out, size, "%Y%m%d-%H%M%S", &local);
    snprintf(out + len, size - len, "-%08x", (unsigned)randombytes_random());
}

static enum status claim_name(struct run *run, struct error *err)
{
    char made_up[RUN_NAME_MAX_BYTES];
    const char *name = run->settings->name;
    if (name == NULL) {
        run_make_up_name(made_up, sizeof made_up);
        name = made_up;
    } else if (destination_has_run(run->destination, name)) {
        return error_set(err, ST_USAGE, "--run-id is taken: the log already has a run %s", name);
    }
    const struct recorder_config config = {run->destination, run->secrets, &io_system, name,
                                           RECORDER_BEGIN};
    enum status st = recorder_open(&config, &run->recorder, err);
    return st == ST_CONFLICT ? error_set(err, ST_USAGE, "--run-id is taken: %s", err->message) : st;
}

static enum status copy_workspace(struct run *run, const struct sandbox_config *sandbox,
                                  struct error *err)
{
    const struct patch_config config = {
        .source = run->settings->workspace,
        .run_folder = recorder_folder(run->recorder),
        .base = run->settings->base,
        .root = options_get(run->settings->options, "workspace-root"),
        .sandbox = sandbox,
    };
    /* It is by the spool that a later start finds the copy, should this process die. */
    enum status st = recorder_sync(run->recorder, err);
    if (st == ST_OK)
        st = patch_begin(&config, &run->start, err);
    struct bytes notes = buffer_view(&run->start.notes);
    struct bytes line;
    while (st == ST_OK && bytes_take_line(&notes, &line))
        program_say("%.*s", (int)line.len, (const char *)line.ptr);
    return st;
}

static enum status open_sandbox(struct run *run, struct sandbox_config *config, struct error *err)
{
    config->workspace = run->start.workspace;
    enum status st = sandbox_open(config, &run->sandbox, err);
    if (st == ST_OK && sandbox_controls(run->sandbox)->warning != NULL)
        program_say("warning: %s", sandbox_controls(run->sandbox)->warning);
    return st;
}

enum status run_try_sandbox(const struct run_settings *settings, struct error *err)
{
    struct run run = {.settings = settings};
    struct confinement confinement = {0};
    enum status st = open_proxy(&run, &confinement.variables, err);
    if (st == ST_OK)
        st = confine(settings, &confinement, err);
    if (st == ST_OK)
        st = open_sandbox(&run, &confinement.config, err);
    sandbox_close(run.sandbox);
    proxy_close(run.proxy);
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
    enum status st = open_proxy(run, &confinement.variables, err);
    if (st == ST_OK)
        st = confine(settings, &confinement, err);
    if (st == ST_OK)
        st = load_files(run, &confinement.config, err);
    if (st == ST_OK)
        st = cancel_install(err);
    if (st == ST_OK)
        st = reach_log(run, err);
    if (st == ST_OK)
        st = claim_name(run, err);
    if (st == ST_OK && settings->workspace != NULL)
        st = copy_workspace(run, &confinement.config, err);
    if (st == ST_OK)
        st = open_sandbox(run, &confinement.config, err);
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

/* The copy of a run whose seal could not be spooled stays, for the next start to make its patch. */
static void release_workspace(struct run *run)
{
    struct error err;
    bool began = recorder_chain(run->recorder)->commits > 0 && !run->rejected;
    if (began && !run->ended)
        return;
    if (patch_discard(recorder_folder(run->recorder), &err) != ST_OK ||
        workspace_destroy(run->start.workspace, &err) != ST_OK)
        program_say("warning: %s", err.message);
}

void run_close(struct run *run)
{
    if (run == NULL)
        return;
    sandbox_close(run->sandbox);
    proxy_close(run->proxy);
    if (run->start.workspace != NULL)
        release_workspace(run);
    if (run->rejected)
        recorder_discard(run->recorder);
    patch_start_free(&run->start);
    recorder_close(run->recorder);
    secrets_close(run->secrets);
    destination_close(run->destination);
    taint_close(run->taint);
    rules_close(run->rules);
    tools_close(run->tools);
    buffer_free(&run->task);
    buffer_free(&run->reason);
    buffer_free(&run->answer);
    free(run);
}
