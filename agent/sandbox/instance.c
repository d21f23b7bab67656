#include "sandbox/instance.h"

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/docker/handshake.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/kernel.h"
#include "sandbox/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* A busy Docker engine has taken over 30 seconds, and giving up ends the whole run. */
#define START_MS 120000

static size_t append_strings(struct buffer *out, const char *const *strings)
{
    size_t count = 0;
    for (; strings[count]; count++)
        buffer_append(out, bytes_of(strings[count], strlen(strings[count]) + 1));
    return count;
}

static enum status build_setup(const struct instance_config *config, struct buffer *out,
                               struct error *err)
{
    const struct settings *settings = &config->settings;
    bool counted =
        config->backend->has_engine || config->hierarchy.parents[CONTROLLER_PIDS].version != 0;
    struct buffer variables = {0};
    struct setup_header header = {
        .filter_bytes = config->filter.len,
        .variable_count = append_strings(&variables, strings_view(&settings->variables)),
        /* Stops one huge fallocate() between two polls, and spares files in memory. */
        .max_file_bytes = MAX(config->disk.allowed_bytes, settings->limits.memory_bytes),
        .max_processes = counted ? 0 : settings->limits.pids + 1,
        .own_groups = settings->profile == SANDBOX_DEV,
    };
    header.variable_bytes = variables.len;
    buffer_append(out, bytes_of(&header, sizeof header));
    buffer_append(out, buffer_view(&config->filter));
    buffer_append(out, buffer_view(&variables));
    out->failed |= variables.failed;
    buffer_free(&variables);
    return buffer_check(out, err);
}

static enum status open_descriptors(struct instance *instance, struct error *err)
{
    struct command *command = &instance->command;
    instance->messages_fd = memfd_create("messages", MFD_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(instance->changed_fds); i++)
        instance->changed_fds[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (instance->messages_fd < 0 || instance->changed_fds[0] < 0 || instance->changed_fds[1] < 0)
        return error_system(err, errno, "start the sandbox");
    command_pass_fd(command, open("/dev/null", O_RDONLY | O_CLOEXEC));
    command_pass_fd(command, fcntl(instance->messages_fd, F_DUPFD_CLOEXEC, 0));
    command_pass_fd(command, fcntl(instance->messages_fd, F_DUPFD_CLOEXEC, 0));
    if (instance->config->backend->has_engine)
        return ST_OK;

    int ends[2];
    int on = 1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_system(err, errno, "socketpair");
    instance->control_fd = ends[0];
    command_pass_fd(command, ends[1]);
    if (setsockopt(instance->control_fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0)
        return error_system(err, errno, "SO_PASSCRED");
    return ST_OK;
}

static enum status open_decoy(struct instance *instance, struct error *err)
{
    const struct instance_config *config = instance->config;
    int fd;
    if (!config->settings.has_decoy)
        return ST_OK;
    if (decoy_start(&config->settings, instance->control_fd, &instance->decoy, &fd, err) != ST_OK)
        return error_status(err);
    if (config->decoy_disarmed)
        decoy_disarm(instance->decoy);
    staging_add_decoy(&instance->command.staging, command_pass_fd(&instance->command, fd));
    return ST_OK;
}

static enum status prepare(struct instance *instance, const struct sandbox_step *step,
                           struct error *err)
{
    struct instance_config *config = instance->config;
    const struct settings *settings = &config->settings;
    for (size_t i = 0; i < step->file_count; i++)
        strings_add(&instance->files, step->files[i].path);
    if (settings->profile == SANDBOX_DEV)
        instance->secrets_hash = view_secrets_hash(settings);
    if (cgroup_create(&instance->cgroup, &config->hierarchy, &settings->limits, err) ||
        open_descriptors(instance, err) || build_setup(config, &instance->setup, err) ||
        open_decoy(instance, err) || proxy_open(settings, &instance->proxy, err) ||
        config->backend->prepare(config->backend_state, step, &instance->command, err))
        return error_status(err);
    if (config->backend->has_engine)
        return handshake_listen(instance->command.control_path, &instance->control_fd, err);
    return ST_OK;
}

static enum status await_ready(struct instance *instance, int cancel_fd, bool *cancelled,
                               struct error *err)
{
    uint64_t deadline_ms = clock_steady_ms() + START_MS;
    while (tracer_phase(instance->tracer) == TRACER_STARTING && !*cancelled) {
        struct pollfd fds[] = {{instance->changed_fds[0], POLLIN, 0}, {cancel_fd, POLLIN, 0}};
        uint64_t now = clock_steady_ms();
        if (now >= deadline_ms)
            return error_set(err, ST_UNAVAILABLE, "the sandbox did not start within %d seconds",
                             START_MS / 1000);
        eventfd_t changes;
        poll(fds, COUNT_OF(fds), (int)(deadline_ms - now));
        eventfd_read(instance->changed_fds[0], &changes);
        *cancelled = fds[1].revents != 0;
    }
    bool ready = tracer_phase(instance->tracer) == TRACER_READY;
    return ready || *cancelled ? ST_OK : instance_explain(instance, err);
}

enum status instance_start(struct instance_config *config, const struct sandbox_step *step,
                           struct instance **out, bool *cancelled, struct error *err)
{
    struct instance *instance = *out = malloc(sizeof *instance);
    if (!instance)
        return error_no_memory(err);
    *instance = (struct instance){
        .config = config,
        .meter = {&config->settings, &instance->cgroup, &instance->scratch, .disk = &config->disk,
                  .growth = &config->growth},
        .control_fd = -1,
        .messages_fd = -1,
        .changed_fds = {-1, -1},
    };
    scratch_init(&instance->scratch);
    if (prepare(instance, step, err) != ST_OK)
        return error_status(err);
    const struct tracer_config tracing = {
        .settings = &config->settings,
        .command = &instance->command,
        .growth = &config->growth,
        .cgroup = &instance->cgroup,
        .scratch = &instance->scratch,
        .proxy = instance->proxy,
        .decoy = instance->decoy,
        .control_fd = instance->control_fd,
        .setup = buffer_view(&instance->setup),
        .changed_fds = {instance->changed_fds[0], instance->changed_fds[1]},
    };
    if (tracer_start(&tracing, &instance->tracer, err) != ST_OK)
        return error_status(err);
    const struct monitor_config watching = {instance->tracer, &instance->meter, instance->proxy,
                                            instance->changed_fds[1]};
    if (monitor_start(&watching, &instance->monitor, err) != ST_OK)
        return error_status(err);
    return await_ready(instance, step->cancellable ? step->cancel_fd : -1, cancelled, err);
}

enum status instance_send(struct instance *instance, const struct sandbox_step *step,
                          bool stops_at_reads, const int streams[STREAM_COUNT], struct error *err)
{
    struct buffer arguments = {0};
    struct step_message message;
    step_message_init(&message);
    message.command.argument_count = append_strings(&arguments, step->argv);
    message.command.argument_bytes = arguments.len;
    if (stops_at_reads && !instance->has_read_filter) {
        instance->has_read_filter = true;
        message.command.filter_bytes = instance->config->read_filter.len;
        buffer_append(&arguments, buffer_view(&instance->config->read_filter));
    }
    message.command.has_terminal = step->terminal;
    struct cmsghdr rights = {CMSG_LEN(STREAM_COUNT * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(message.control, &rights, sizeof rights);
    memcpy(message.control + CMSG_LEN(0), streams, STREAM_COUNT * sizeof(int));
    int code = arguments.failed ? ENOMEM : 0;
    if (code == 0 && TEMP_FAILURE_RETRY(sendmsg(instance->control_fd, &message.header, 0)) < 0)
        code = errno;
    if (code == 0)
        code = io_write_stream(instance->control_fd, buffer_view(&arguments));
    buffer_free(&arguments);
    return code == 0 ? ST_OK : error_system(err, code, "send the command into the sandbox");
}

enum status instance_explain(struct instance *instance, struct error *err)
{
    if (tracer_failure(instance->tracer, err) != ST_OK)
        return error_status(err);
    char output[4096] = "";
    size_t got = 0;
    if (io_read_at(instance->messages_fd, output, sizeof output - 1, 0, &got) != 0)
        output[0] = '\0';
    const char *fix = instance->config->backend->advise(output);
    int len = (int)MIN(strcspn(output, "\n"), 250);
    return error_set(err, ST_IO, "the sandbox did not start: %.*s%s%s%s", len, output,
                     len ? "" : "it ended without a message", fix ? "; " : "", fix ? fix : "");
}

void instance_stop(struct instance *instance)
{
    if (!instance)
        return;
    struct instance_config *config = instance->config;
    monitor_finish(instance->monitor);
    tracer_finish(instance->tracer);
    proxy_close(instance->proxy);
    if (config->backend->finish)
        config->backend->finish(config->backend_state);
    scratch_close(&instance->scratch);
    config->decoy_disarmed |= decoy_is_disarmed(instance->decoy);
    decoy_stop(instance->decoy);
    cgroup_remove(&instance->cgroup);
    command_free(&instance->command);
    buffer_free(&instance->setup);
    strings_free(&instance->files);
    io_close(&instance->control_fd);
    io_close(&instance->messages_fd);
    io_close(&instance->changed_fds[0]);
    io_close(&instance->changed_fds[1]);
    free(instance);
}
