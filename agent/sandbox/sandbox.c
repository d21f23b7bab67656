#include "sandbox/sandbox.h"

#include "base/clock.h"
#include "sandbox/backend.h"
#include "sandbox/docker/meeting.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/kernel.h"
#include "sandbox/observe/calls.h"
#include "sandbox/supervise.h"
#include "workspace/workspace.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static const struct backend *const backends[] = {&bwrap_backend, &docker_backend};

struct sandbox {
    struct settings settings;
    const struct backend *backend;
    void *backend_state;
    struct hierarchy hierarchy;            /* Empty if an engine makes the cgroups. */
    int cgroup_versions[CONTROLLER_COUNT]; /* As the last step had them. */
    struct buffer filter;
    struct disk_account disk;
    struct sandbox_controls controls;
    char warning[400];
};

/* What one step needs while it runs. */
struct run {
    struct command command;
    struct streams streams;
    struct cgroup cgroup;
    struct scratch scratch;
    struct evidence_log log;
    struct meter meter;
    struct buffer launch;
    int control_fd;
    int cancel_fd;
    struct sandbox_listener listener;
    struct tracer_report report;
};

static size_t append_strings(struct buffer *out, const char *const *strings)
{
    size_t count = 0;
    for (; strings[count]; count++)
        buffer_append(out, bytes_of(strings[count], strlen(strings[count]) + 1));
    return count;
}

static enum status build_launch(const struct sandbox *sandbox, const struct sandbox_step *step,
                                struct buffer *out, struct error *err)
{
    const struct settings *settings = &sandbox->settings;
    bool counted =
        sandbox->backend->has_engine || sandbox->hierarchy.parents[CONTROLLER_PIDS].version != 0;
    struct launch_header header = {
        .filter_bytes = sandbox->filter.len,
        /* Stops one huge fallocate() between two polls, and spares files in memory. */
        .max_file_bytes = MAX(sandbox->disk.allowed_bytes, settings->limits.memory_bytes),
        .max_processes = counted ? 0 : settings->limits.pids + 1,
    };
    struct buffer strings = {0};
    header.argument_count = append_strings(&strings, step->argv);
    header.variable_count =
        append_strings(&strings, (const char *const *)settings->variables.items);
    header.string_bytes = strings.len;
    buffer_append(out, bytes_of(&header, sizeof header));
    buffer_append(out, buffer_view(&sandbox->filter));
    buffer_append(out, buffer_view(&strings));
    out->failed |= strings.failed;
    buffer_free(&strings);
    return buffer_check(out, err);
}

static enum status open_control(struct run *run, struct error *err)
{
    int ends[2];
    int on = 1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(err, errno, "socketpair");
    run->control_fd = ends[0];
    command_pass_fd(&run->command, ends[1]);
    if (setsockopt(run->control_fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0)
        return error_system(err, errno, "SO_PASSCRED");
    return ST_OK;
}

/* An earlier step may have locked the folder, and no later one could start to unlock it. */
static void unlock_workspace(const struct workspace *workspace)
{
    struct stat info;
    if (workspace && stat(workspace_path(workspace), &info) == 0 && !(info.st_mode & S_IXUSR))
        chmod(workspace_path(workspace), (info.st_mode & ACCESSPERMS) | S_IRWXU);
}

static enum status execute(struct sandbox *sandbox, struct run *run, struct sandbox_result *result,
                           struct error *err)
{
    const struct tracer_job job = {
        .settings = &sandbox->settings,
        .command = &run->command,
        .cgroup = &run->cgroup,
        .control_fd = run->control_fd,
        .launch = buffer_view(&run->launch),
        .scratch = &run->scratch,
        .log = &run->log,
        .listener = run->listener,
    };
    struct tracer *tracer;
    uint64_t began_ms = clock_steady_ms();
    enum status st = tracer_start(&job, &tracer, err);
    if (st != ST_OK)
        return st;
    st = supervise(tracer, &run->streams, &run->meter, run->cancel_fd, &result->cancelled, err);
    struct error tracing;
    if (tracer_finish(tracer, &run->report, &tracing) != ST_OK && st == ST_OK &&
        (run->report.started || !result->cancelled))
        st = error_set(err, tracing.status, "%s", tracing.message);

    result->wall_ms = clock_steady_ms() - began_ms;
    result->exit_time_ms = (int64_t)clock_unix_ms();
    result->timed_out = run->report.timed_out;
    int status = result->timed_out || result->cancelled ? SIGKILL : run->report.wait_status;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->exit_status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
    result->cpu_ms = run->report.cpu_ms;
    result->peak_memory_bytes = run->report.largest_process_bytes;
    return st;
}

static enum status explain_no_start(const struct sandbox *sandbox, struct sandbox_result *result,
                                    struct error *err)
{
    const char *output = buffer_str(&result->err.head);
    const char *fix = sandbox->backend->advise(output);
    int len = (int)MIN(strcspn(output, "\n"), 250);
    return error_set(err, ST_IO, "the sandbox did not start: %.*s%s%s%s", len, output,
                     len ? "" : "it ended without a message", fix ? "; " : "", fix ? fix : "");
}

static enum status run_step(struct sandbox *sandbox, const struct sandbox_step *step,
                            struct run *run, struct sandbox_result *result, struct error *err)
{
    const struct sandbox_limits *limits = &sandbox->settings.limits;
    streams_open(&run->streams, step, limits->output_bytes, &run->command, result);
    enum status st = cgroup_create(&run->cgroup, &sandbox->hierarchy, limits, err);
    unlock_workspace(sandbox->settings.workspace);
    if (st == ST_OK && !sandbox->backend->has_engine)
        st = open_control(run, err);
    if (st == ST_OK)
        st = build_launch(sandbox, step, &run->launch, err);
    if (st == ST_OK)
        st = sandbox->backend->prepare(sandbox->backend_state, step, &run->command, err);
    if (st == ST_OK && sandbox->backend->has_engine)
        st = meeting_open(run->command.meeting_path, &run->control_fd, err);
    if (st == ST_OK)
        st = execute(sandbox, run, result, err);

    /* These are due whatever happened, and the first failure is the one to report. */
    struct error later;
    enum status next = streams_finish(&run->streams, run->cancel_fd, st == ST_OK ? err : &later);
    st = st == ST_OK ? next : st;
    if (run->report.started)
        next = meter_finish(&run->meter, result, st == ST_OK ? err : &later);
    else if (st == ST_OK && !result->cancelled)
        next = explain_no_start(sandbox, result, err);
    return st == ST_OK ? next : st;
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

enum status sandbox_run(struct sandbox *sandbox, const struct sandbox_step *step,
                        struct sandbox_result *result, struct error *err)
{
    *result = (struct sandbox_result){0};
    if (!step->argv || !step->argv[0])
        return error_set(err, ST_USAGE, "the step has no command");
    struct run run = {
        .log = {PTHREAD_MUTEX_INITIALIZER, result->evidence},
        .meter = {&sandbox->settings, &run.cgroup, &run.scratch, &run.log, .disk = &sandbox->disk},
        .control_fd = -1,
        .cancel_fd = step->cancellable ? step->cancel_fd : -1,
        .listener = step->listener,
    };
    scratch_init(&run.scratch);
    sigset_t before;
    sigset_t sigpipe = block_sigpipe(&before);
    enum status st = run_step(sandbox, step, &run, result, err);
    sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (sandbox->backend->finish)
        sandbox->backend->finish(sandbox->backend_state);
    memcpy(sandbox->cgroup_versions, run.cgroup.versions, sizeof sandbox->cgroup_versions);
    scratch_close(&run.scratch);
    cgroup_remove(&run.cgroup);
    command_free(&run.command);
    buffer_free(&run.launch);
    close_fd(&run.control_fd);
    return st;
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
        .backend = sandbox->backend->name,
        .image = sandbox->settings.image[0] ? sandbox->settings.image : NULL,
        .level = full ? "full" : "reduced",
        .memory = memory ? memory : "polling",
        .cpu = cpu ? cpu : "none",
        .pids = pids ? pids : "rlimit",
        .disk = "polling",
        .warning = full ? NULL : sandbox->warning,
        .limits = sandbox->settings.limits,
        .shared = full ? (struct sandbox_limits){0} : cgroup_own_limits(),
    };
}

static enum status choose_backend(struct sandbox *sandbox, const struct sandbox_config *config,
                                  struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (!config->backend || strcmp(config->backend, backends[i]->name) == 0) {
            sandbox->backend = backends[i];
            return backends[i]->open(&sandbox->settings, config, &sandbox->backend_state, err);
        }
    }
    return error_set(err, ST_USAGE, "unknown sandbox \"%s\": use bwrap or docker", config->backend);
}

/* The trial must not fail for a short time limit, nor lose its message to a small output limit. */
static enum status try_empty_step(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_limits *limits = &sandbox->settings.limits;
    struct sandbox_limits asked = *limits;
    limits->timeout_ms = sandbox_default_limits().timeout_ms;
    limits->output_bytes = sandbox_default_limits().output_bytes;
    const struct sandbox_step step = {.argv = (const char *const[]){"/bin/sh", "-c", "", NULL}};
    struct sandbox_result result;
    enum status st = sandbox_run(sandbox, &step, &result, err);
    if (st == ST_OK && result.exit_status != 0)
        st = error_set(err, ST_IO, "an empty step exits %d in the sandbox: %.*s",
                       result.exit_status, BYTES_ARG(bytes_trim(buffer_view(&result.err.head))));
    sandbox_result_free(&result);
    *limits = asked;
    return st;
}

void sandbox_claim_cgroup(const char *backend)
{
    struct hierarchy hierarchy;
    if (!backend || strcmp(backend, bwrap_backend.name) == 0)
        hierarchy_acquire(&hierarchy);
}

enum status sandbox_open(const struct sandbox_config *config, struct sandbox **out,
                         struct error *err)
{
    *out = NULL;
    struct sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return error_no_memory(err);
    enum status st = settings_load(config, &sandbox->settings, err);
    if (st == ST_OK)
        st = choose_backend(sandbox, config, err);
    if (st == ST_OK)
        st = calls_build_filter(&sandbox->filter, err);
    if (st == ST_OK && !sandbox->backend->has_engine) {
        hierarchy_acquire(&sandbox->hierarchy);
        sandbox_clear_stale();
        cgroup_probe(&sandbox->hierarchy, &config->limits);
    }
    if (st == ST_OK) {
        sandbox->disk.allowed_bytes = UINT64_MAX; /* The trial measures the workspace. */
        st = try_empty_step(sandbox, err);
        sandbox->disk.allowed_bytes = sandbox->disk.used_bytes + config->limits.disk_bytes;
        describe_controls(sandbox);
    }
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
    if (sandbox->backend)
        sandbox->backend->close(sandbox->backend_state);
    settings_free(&sandbox->settings);
    buffer_free(&sandbox->filter);
    free(sandbox);
}
