#include "sandbox/sandbox.h"

#include "sandbox/caches.h"
#include "sandbox/folders.h"
#include "sandbox/observe/calls.h"
#include "sandbox/observe/reads.h"
#include "sandbox/supervise.h"
#include "sandbox/view.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#define MANY_DESCRIPTORS 16384

static const struct backend *const backends[] = {&bwrap_backend, &docker_backend};

struct sandbox {
    struct instance_config shared;
    bool made_folder;
    pthread_mutex_t lock;      /* For sandbox_halt(), which looks at the next two. */
    struct instance *instance; /* NULL while none runs. */
    bool halted;
    int cgroup_versions[CONTROLLER_COUNT]; /* As the last instance had them. */
    struct sandbox_controls controls;
    char warning[400];
    char why_no_decoy[sizeof(struct error)];
};

/* False if the sandbox is halted. */
static bool set_instance(struct sandbox *sandbox, struct instance *instance)
{
    pthread_mutex_lock(&sandbox->lock);
    struct instance *before = sandbox->instance;
    sandbox->instance = instance;
    bool halted = sandbox->halted;
    pthread_mutex_unlock(&sandbox->lock);
    instance_stop(before);
    return !halted;
}

void sandbox_halt(struct sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    sandbox->halted = true;
    if (sandbox->instance)
        tracer_kill(sandbox->instance->tracer);
    pthread_mutex_unlock(&sandbox->lock);
}

void sandbox_report_open_files(struct sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->instance)
        tracer_report_open_files(sandbox->instance->tracer);
    pthread_mutex_unlock(&sandbox->lock);
}

void sandbox_release(struct sandbox *sandbox, uint64_t step, const struct sandbox_verdict *verdict)
{
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->instance)
        tracer_release(sandbox->instance->tracer, step, verdict);
    pthread_mutex_unlock(&sandbox->lock);
}

/* Why the step needs mounts that the running instance cannot be given, or NULL. */
static const char *reason_to_restart(const struct instance *instance,
                                     const struct sandbox_step *step)
{
    for (size_t i = 0; i < step->file_count; i++) {
        if (!strings_contain(strings_view(&instance->files), step->files[i].path))
            return "to mount a pinned program";
    }
    struct hash now = view_secrets_hash(&instance->config->settings);
    return hash_equal(&now, &instance->secrets_hash) ? NULL
                                                     : "to hide a new secret file in a mount";
}

/* Leaves an instance running only if the step can use it. */
static void drop_unfit_instance(struct sandbox *sandbox, const struct sandbox_step *step)
{
    struct instance *instance = sandbox->instance;
    if (!instance)
        return;
    bool lives = tracer_phase(instance->tracer) == TRACER_READY;
    const char *reason = lives ? reason_to_restart(instance, step) : NULL;
    if (reason && monitor_has_background(instance->monitor))
        sink_report(&sandbox->shared.settings.sink, step->number, SANDBOX_RESOURCE,
                    &(struct sandbox_attempt){"sandbox", SANDBOX_NOTED, .action = "restart",
                                              .detail = reason});
    if (!lives || reason)
        set_instance(sandbox, NULL);
}

static enum status execute_in_new_instance(struct sandbox *sandbox, const struct sandbox_step *step,
                                           struct sandbox_result *result, struct error *err)
{
    struct instance *instance;
    enum status st = instance_start(&sandbox->shared, step, &instance, &result->cancelled, err);
    if (st != ST_OK || result->cancelled) {
        instance_stop(instance);
        result->signal = SIGKILL;
        result->exit_status = 128 + SIGKILL;
        return st;
    }
    memcpy(sandbox->cgroup_versions, instance->cgroup.versions, sizeof sandbox->cgroup_versions);
    if (!set_instance(sandbox, instance))
        return error_set(err, ST_IO, "the sandbox was halted");
    bool started;
    st = supervise(instance, step, result, &started, err);
    return st != ST_OK || started || result->cancelled ? st : instance_explain(instance, err);
}

/* A reader that has gone must give EPIPE, whatever the caller does about SIGPIPE. */
static sigset_t block_sigpipe(sigset_t *before)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &only, before);
    return only;
}

enum status sandbox_execute(struct sandbox *sandbox, const struct sandbox_step *step,
                            struct sandbox_result *result, struct error *err)
{
    const struct settings *settings = &sandbox->shared.settings;
    *result = (struct sandbox_result){0};
    if (!step->argv || !step->argv[0])
        return error_set(err, ST_USAGE, "the step has no command");
    if (folders_set_script(settings, step->script, err) != ST_OK)
        return error_status(err);
    folders_unlock(settings, sandbox->instance ? tracer_root(sandbox->instance->tracer) : -1);
    drop_unfit_instance(sandbox, step);

    sigset_t before;
    sigset_t sigpipe = block_sigpipe(&before);
    bool started = false;
    enum status st = ST_OK;
    if (sandbox->instance)
        st = supervise(sandbox->instance, step, result, &started, err);
    if (st == ST_OK && !started && !result->cancelled) { /* There is none, or it has just died. */
        set_instance(sandbox, NULL);
        sandbox_result_free(result);
        st = execute_in_new_instance(sandbox, step, result, err);
    }
    sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (settings->profile == SANDBOX_STRICT || st != ST_OK)
        set_instance(sandbox, NULL);
    return st;
}

void sandbox_result_free(struct sandbox_result *result)
{
    buffer_free(&result->out.head);
    buffer_free(&result->out.tail);
    buffer_free(&result->err.head);
    buffer_free(&result->err.tail);
    *result = (struct sandbox_result){0};
}

static void describe_controls(struct sandbox *sandbox)
{
    static const char *const cgroups[] = {NULL, "cgroup-v1", "cgroup-v2"};
    const char *memory = cgroups[sandbox->cgroup_versions[CONTROLLER_MEMORY]];
    const char *cpu = cgroups[sandbox->cgroup_versions[CONTROLLER_CPU]];
    const char *pids = cgroups[sandbox->cgroup_versions[CONTROLLER_PIDS]];
    bool full = memory && cpu && pids;
    snprintf(sandbox->warning, sizeof sandbox->warning,
             "limits are reduced for want of a cgroup (%s%s%s): run in a systemd login session "
             "whose user@.service has Delegate=cpu memory pids, in a unit with Delegate=yes, or "
             "as root",
             memory ? "" : "memory is polled",
             cpu      ? ""
             : memory ? "no CPU limit"
                      : ", no CPU limit",
             pids            ? ""
             : memory && cpu ? "processes by rlimit"
                             : ", processes by rlimit");
    sandbox->controls = (struct sandbox_controls){
        .backend = sandbox->shared.backend->name,
        .image = sandbox->shared.settings.image[0] ? sandbox->shared.settings.image : NULL,
        .level = full ? "full" : "reduced",
        .memory = memory ? memory : "polling",
        .cpu = cpu ? cpu : "none",
        .pids = pids ? pids : "rlimit",
        .disk = "polling",
        .reads = sandbox->shared.settings.has_decoy ? SANDBOX_READS_DECOY : SANDBOX_READS_STOPS,
        .why_no_decoy = sandbox->why_no_decoy[0] ? sandbox->why_no_decoy : NULL,
        .warning = full ? NULL : sandbox->warning,
        .limits = sandbox->shared.settings.limits,
        .shared = full ? (struct sandbox_limits){0} : cgroup_own_limits(),
    };
}

static enum status choose_backend(struct sandbox *sandbox, const struct sandbox_config *config,
                                  struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (!config->backend || strcmp(config->backend, backends[i]->name) == 0) {
            sandbox->shared.backend = backends[i];
            return backends[i]->open(&sandbox->shared.settings, config,
                                     &sandbox->shared.backend_state, err);
        }
    }
    return error_set(err, ST_USAGE, "unknown sandbox \"%s\": use bwrap or docker", config->backend);
}

static void count_read(void *count, uint64_t step, enum sandbox_class class,
                       const struct sandbox_attempt *attempt)
{
    (void)step;
    (void)attempt;
    *(atomic_int *)count += class == SANDBOX_USER_FILES;
}

/* The trial must not fail for a short time limit, nor lose its message to a small output limit. It
 * is no step of the run, so the sink hears nothing of it. A decoy has to show that it works. */
static enum status try_empty_step(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_limits *limits = &sandbox->shared.settings.limits;
    struct sandbox_limits asked = *limits;
    struct sandbox_sink sink = sandbox->shared.settings.sink;
    bool has_decoy = sandbox->shared.settings.has_decoy;
    const char *script = has_decoy ? "true </etc/shadow; true <" SANDBOX_HOME "/.ssh; true" : "";
    atomic_int reads = 0;
    sandbox->shared.settings.sink = (struct sandbox_sink){count_read, .context = &reads};
    limits->timeout_ms = sandbox_default_limits().timeout_ms;
    limits->output_bytes = sandbox_default_limits().output_bytes;
    const struct sandbox_step step = {.argv = (const char *const[]){"/bin/sh", "-c", script, NULL}};
    struct sandbox_result result;
    enum status st = sandbox_execute(sandbox, &step, &result, err);
    if (st == ST_OK && result.exit_status != 0)
        st = error_set(err, ST_IO, "an empty step exits %d in the sandbox: %.*s",
                       result.exit_status, BYTES_ARG(bytes_trim(buffer_view(&result.err.head))));
    if (st == ST_OK && has_decoy && reads != 2)
        st = error_set(err, ST_IO, "the decoy did not see a denied read");
    sandbox_result_free(&result);
    set_instance(sandbox, NULL);
    *limits = asked;
    sandbox->shared.settings.sink = sink;
    return st;
}

void sandbox_claim_cgroup(const char *backend)
{
    struct hierarchy hierarchy;
    if (!backend || strcmp(backend, bwrap_backend.name) == 0)
        hierarchy_acquire(&hierarchy);
}

static enum status use_stops(struct sandbox *sandbox, const char *why_no_decoy, struct error *err)
{
    snprintf(sandbox->why_no_decoy, sizeof sandbox->why_no_decoy, "%s", why_no_decoy);
    sandbox->shared.settings.has_decoy = false;
    return calls_build_filter(true, &sandbox->shared.filter, err);
}

static enum status choose_reads(struct sandbox *sandbox, const struct sandbox_config *config,
                                struct error *err)
{
    struct instance_config *shared = &sandbox->shared;
    if (config->profile != SANDBOX_DEV || config->no_decoy)
        return use_stops(sandbox, "", err);
    const char *obstacle = shared->backend->has_engine ? "none can be mounted in a container"
                                                       : reads_obstacle(&shared->settings);
    if (obstacle)
        return use_stops(sandbox, obstacle, err);
    shared->settings.has_decoy = true;
    enum status st = calls_build_filter(false, &shared->filter, err);
    return st == ST_OK ? calls_build_filter(true, &shared->read_filter, err) : st;
}

/* Does without the overlays on caches, and without the decoy, if the trial fails with them. */
static enum status try_out(struct sandbox *sandbox, const struct sandbox_config *config,
                           struct error *err)
{
    struct settings *settings = &sandbox->shared.settings;
    const char *caches = caches_exist(settings) ? "overlay" : NULL;
    enum status st;
    while ((st = disk_account_open(settings, config->workspace_bytes, config->disk_baseline,
                                   &sandbox->shared.disk, err)) == ST_OK &&
           (st = try_empty_step(sandbox, err)) != ST_OK) {
        if (settings->cache_method == CACHES_OVERLAY &&
            strstr(err->message, STAGING_OVERLAY_FAILED))
            caches = caches_copy(settings, config->copy_cache) ? "copy" : "empty";
        else if (!settings->has_decoy || use_stops(sandbox, err->message, err) != ST_OK)
            break;
    }
    describe_controls(sandbox);
    sandbox->controls.disk_baseline = sandbox->shared.disk.baseline;
    sandbox->controls.caches = caches;
    sandbox->controls.extras = &settings->extras;
    return st;
}

/* Each step that leaves a process behind keeps two pipes open here. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < MANY_DESCRIPTORS) {
        limit.rlim_cur = MIN(limit.rlim_max, MANY_DESCRIPTORS);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

enum status sandbox_open(const struct sandbox_config *config, struct sandbox **out,
                         struct error *err)
{
    *out = NULL;
    struct sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return error_no_memory(err);
    pthread_mutex_init(&sandbox->lock, NULL);
    growth_init(&sandbox->shared.growth);
    enum status st = settings_load(config, &sandbox->shared.settings, err);
    if (st == ST_OK)
        st = choose_backend(sandbox, config, err);
    if (st == ST_OK)
        st = choose_reads(sandbox, config, err);
    if (st == ST_OK && !sandbox->shared.backend->has_engine) {
        hierarchy_acquire(&sandbox->shared.hierarchy);
        sandbox_clear_stale();
        cgroup_probe(&sandbox->shared.hierarchy, &config->limits);
    }
    if (st == ST_OK && config->profile == SANDBOX_DEV) {
        allow_many_descriptors();
        sandbox->made_folder = !path_exists(sandbox->shared.settings.folder);
        st = folders_make(&sandbox->shared.settings, err);
    }
    if (st == ST_OK)
        st = try_out(sandbox, config, err);
    if (st == ST_OK)
        *out = sandbox;
    else
        sandbox_close(sandbox);
    return st;
}

const struct sandbox_controls *sandbox_controls(const struct sandbox *sandbox)
{
    return &sandbox->controls;
}

void sandbox_close(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    set_instance(sandbox, NULL);
    if (sandbox->made_folder)
        folders_remove(&sandbox->shared.settings);
    if (sandbox->shared.backend)
        sandbox->shared.backend->close(sandbox->shared.backend_state);
    growth_free(&sandbox->shared.growth);
    settings_free(&sandbox->shared.settings);
    buffer_free(&sandbox->shared.filter);
    buffer_free(&sandbox->shared.read_filter);
    free(sandbox);
}
