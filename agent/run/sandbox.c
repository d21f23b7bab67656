/* Decides what a run's sandbox shows, and opens and closes it. */
#include "run/state.h"

#include "base/program.h"
#include "run/changes.h"
#include "run/events.h"
#include "run/wrap.h"
#include "sandbox/survey.h"
#include "workspace/copy.h"
#include "workspace/snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void add_variables(struct strings *variables, const struct options *options,
                          const char *flag)
{
    for (const char *const *name = options_list(options, flag, NULL); *name != NULL; name++) {
        if (strchr(*name, '=') != NULL)
            strings_add(variables, *name);
        else
            strings_printf(variables, "%s=%s", *name, options_variable(options, *name));
    }
}

/* A proxy that cannot be used is passed over, as the hosts may well be reachable without it. */
static void read_upstream(const struct options *options, const char *const *names,
                          struct upstream *out)
{
    struct error err;
    while (*names != NULL && options_variable(options, *names) == NULL)
        names++;
    if (*names != NULL &&
        upstream_parse(bytes_str(options_variable(options, *names)), out, &err) != ST_OK)
        program_say("warning: allowed hosts are reached without %s: %s", *names, err.message);
}

static enum status read_hosts(const struct run_settings *settings, struct confinement *out,
                              struct error *err)
{
    const struct options *options = settings->options;
    struct upstreams *upstreams = &out->config.upstreams;
    enum status st = hosts_parse(settings->allow_hosts, &out->allowed, err);
    if (st != ST_OK || out->allowed.count == 0)
        return st;
    /* options_export_proxies() has put the other upper-case names into lower case. */
    static const char *const plain[] = {"http_proxy", "HTTP_PROXY", "all_proxy", NULL};
    static const char *const tunnel[] = {"https_proxy", "all_proxy", NULL};
    read_upstream(options, plain, &upstreams->plain);
    read_upstream(options, tunnel, &upstreams->tunnel);
    upstreams->exceptions = options_variable(options, "no_proxy");
    return ST_OK;
}

static enum status copy_cache(const char *from, const char *to, struct error *err)
{
    const struct workspace_config config = {from, to,
                                            .owner = {sandbox_owner().uid, sandbox_owner().gid}};
    return copy_tree(&config, from, to, &(struct workspace_totals){0}, err);
}

/* Steps would otherwise fall back on the system's programs, and nobody would know. */
static void warn_of_private_toolchains(const struct extras *extras)
{
    struct buffer paths = {0};
    for (size_t i = 0; geteuid() == 0 && i < extras->count; i++) {
        const struct extra *extra = &extras->items[i];
        struct stat info;
        if (extra->kind == EXTRA_READ_ONLY && stat(extra->source, &info) == 0 &&
            !(info.st_mode & S_IROTH))
            buffer_printf(&paths, " %s", extra->source);
    }
    if (paths.len > 0)
        program_say("warning: steps do not run as root, and cannot use these (chmod -R o+rX):%s",
                    buffer_str(&paths));
    buffer_free(&paths);
}

static enum status add_toolchains(const struct run_settings *settings, struct confinement *out,
                                  struct error *err)
{
    strings_add_all(&out->shown, options_list(settings->options, "mount", NULL));
    if (settings->profile != SANDBOX_DEV || options_get(settings->options, "image") != NULL)
        return ST_OK;
    const struct toolchain_search search = {
        settings->workspace, .online = settings->allow_hosts && settings->allow_hosts[0]};
    if (toolchains_find(&search, &out->toolchains, &out->extras, &out->hidden, err) != ST_OK)
        return error_status(err);
    for (size_t i = 0; i < out->toolchains.warnings.count; i++)
        program_say("warning: %s", out->toolchains.warnings.items[i]);
    warn_of_private_toolchains(&out->extras);
    strings_add_all(&out->shown, strings_view(&out->toolchains.places));
    return out->shown.failed ? error_no_memory(err) : ST_OK;
}

enum status confinement_load(const struct run_settings *settings, struct confinement *out,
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
    if (add_toolchains(settings, out, err) != ST_OK)
        return error_status(err);
    if (settings->agent != NULL && settings->agent->extras != NULL)
        extras_put_first(&out->extras, settings->agent->extras);
    out->config = (struct sandbox_config){
        .backend = settings->backend,
        .image = options_get(options, "image"),
        .limits = settings->limits,
        .no_decoy = settings->no_decoy,
        .allow_hosts = settings->allow_hosts,
        .variables = strings_view(&out->variables),
        .variable_count = out->variables.count,
        .hidden = strings_view(&out->hidden),
        .hidden_count = out->hidden.count,
        .extras = &out->extras,
        .copy_cache = copy_cache,
    };
    out->config.mounts = options_list(options, "mount", &out->config.mount_count);
    if (out->hidden.failed || out->variables.failed)
        return error_no_memory(err);
    return read_hosts(settings, out, err) == ST_OK ? extras_check(&out->extras, err)
                                                   : error_status(err);
}

void confinement_free(struct confinement *confinement)
{
    strings_free(&confinement->hidden);
    strings_free(&confinement->variables);
    extras_free(&confinement->extras);
    free(confinement->allowed.items);
    toolchains_free(&confinement->toolchains);
    strings_free(&confinement->shown);
}

static enum status open_and_warn(const struct sandbox_config *config, struct sandbox **out,
                                 struct error *err)
{
    if (sandbox_open(config, out, err) != ST_OK)
        return error_status(err);
    const struct sandbox_controls *controls = sandbox_controls(*out);
    if (controls->warning != NULL)
        program_say("warning: %s", controls->warning);
    if (controls->caches != NULL && strcmp(controls->caches, "empty") == 0)
        program_say("warning: a package cache starts empty: no overlay can be mounted here, and it "
                    "was too large to copy or could not be");
    return ST_OK;
}

enum status run_open_sandbox(struct run *run, struct error *err)
{
    struct path folder = path_join(recorder_folder(run->recorder), PATCH_SANDBOX_FOLDER);
    struct path objects = path_join(recorder_folder(run->recorder), SNAPSHOT_OBJECTS_FOLDER);
    if (events_open(run, &run->events, err) != ST_OK)
        return error_status(err);
    struct sandbox_config config = run->confinement.config;
    config.profile = run->settings->profile;
    config.folder = folder.text;
    config.sink = events_sink(run->events);
    if (run->start.workspace != NULL) {
        config.workspace = workspace_path(run->start.workspace);
        config.workspace_source = workspace_source(run->start.workspace);
        config.workspace_links = objects.text;
    }
    bool has_warned = recorder_totals(run->recorder).commits > 0; /* It is opened again. */
    enum status st = has_warned ? sandbox_open(&config, &run->sandbox, err)
                                : open_and_warn(&config, &run->sandbox, err);
    if (st == ST_OK) {
        const struct sandbox_controls *controls = sandbox_controls(run->sandbox);
        run->confinement.config.disk_baseline = controls->disk_baseline;
        /* A later sandbox must not see less than the `task` commit says. */
        run->confinement.config.no_decoy = strcmp(controls->reads, SANDBOX_READS_STOPS) == 0;
    }
    events_set_sandbox(run->events, run->sandbox);
    run_changes_set_sandbox(run->changes, run->sandbox);
    return st;
}

enum status run_close_sandbox(struct run *run, struct error *err)
{
    if (run->events != NULL)
        events_set_sandbox(run->events, NULL);
    bool was_open = run->sandbox != NULL;
    run_changes_set_sandbox(run->changes, NULL);
    sandbox_close(run->sandbox);
    enum status st = events_close(run->events, err);
    if (st == ST_OK && was_open)
        st = run_changes_catch_up(run->changes, err);
    run->sandbox = NULL;
    run->events = NULL;
    return st;
}

enum status run_try_sandbox(const struct run_settings *settings, struct error *err)
{
    struct confinement confinement = {0};
    struct sandbox *sandbox = NULL;
    enum status st = confinement_load(settings, &confinement, err);
    if (st == ST_OK)
        st = open_and_warn(&confinement.config, &sandbox, err);
    sandbox_close(sandbox);
    confinement_free(&confinement);
    return st;
}
