/* The Docker back end: each running sandbox is a container, from an engine on this machine. */
#include "sandbox/backend.h"

#include "base/json_text.h"
#include "base/process.h"
#include "sandbox/docker/stage.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/payload.h"
#include "sandbox/view.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CONTROL_PATH "/nightlog/control"
#define IMAGE_NAME_MAX_BYTES 300

struct docker {
    const struct settings *settings;
    char program[PATH_MAX];
    char image_id[80];      /* So that a tag that moves does not change a run. */
    struct strings volumes; /* The image's, which the engine would make writable. */
    struct stage stage;
    char control_path[96];
};

/* The mounts of one container. */
struct layout {
    struct docker *docker;
    struct command *command;
    struct strings taken;
};

/* The engine refuses two mounts at one place. */
static bool take(struct layout *layout, const char *path)
{
    if (strings_contain(strings_view(&layout->taken), path))
        return false;
    strings_add(&layout->taken, path);
    return true;
}

/* --mount takes a line of CSV. */
static void append_field(struct buffer *line, const char *key, const char *value)
{
    buffer_printf(line, ",\"%s=", key);
    for (; *value; value++)
        buffer_append(line, *value == '"' ? bytes_str("\"\"") : bytes_of(value, 1));
    buffer_append_str(line, "\"");
}

static void add_bind(struct layout *layout, const char *source, const char *path, bool writable)
{
    if (!take(layout, path))
        return;
    struct buffer line = {0};
    buffer_append_str(&line, writable ? "type=bind" : "type=bind,readonly");
    append_field(&line, "source", source);
    append_field(&line, "target", path);
    COMMAND_ADD(layout->command, "--mount", buffer_str(&line));
    layout->command->argv.failed |= line.failed;
    buffer_free(&line);
}

static void add_data(struct layout *layout, mode_t mode, struct bytes data, const char *path)
{
    add_bind(layout, stage_file(&layout->docker->stage, mode, data), path, false);
}

static void add_item(void *context, const struct view_item *item)
{
    struct layout *layout = context;
    const struct settings *settings = layout->docker->settings;
    switch (item->kind) {
    case VIEW_SHOW:
    case VIEW_SHARE:
        add_bind(layout, item->source, item->path, item->kind == VIEW_SHARE);
        break;
    case VIEW_IN_MEMORY:
        if (take(layout, item->path))
            strings_printf(&layout->command->argv,
                           "--tmpfs=%s:exec,mode=755,size=%" PRIu64 ",uid=%" PRIu32 ",gid=%" PRIu32,
                           item->path, settings_scratch_bytes(settings), settings->step_uid,
                           settings->step_gid);
        break;
    case VIEW_COVER_FOLDER:
        add_bind(layout, stage_folder(&layout->docker->stage, 0), item->path, false);
        break;
    default:
        add_data(layout, item->mode, item->content, item->path);
    }
}

static enum status add_mounts(struct docker *docker, const struct sandbox_step *step,
                              struct command *command, struct error *err)
{
    struct layout layout = {.docker = docker, .command = command};
    add_data(&layout, 0444, payload_nss(), "/usr/lib/libnss_nightlog.so.2");
    add_data(&layout, 0444, payload_nss(), "/usr/lib64/libnss_nightlog.so.2");
    add_bind(&layout, docker->control_path, CONTROL_PATH, false);
    const struct view view = {docker->settings, &(struct strings){0}, "nightlog", add_item,
                              &layout};
    enum status st = view_add_files(&view, step, err);
    if (st == ST_OK)
        st = view_build(&view, step, err);
    for (size_t i = 0; i < docker->volumes.count; i++)
        add_bind(&layout, stage_folder(&docker->stage, 0555), docker->volumes.items[i], false);
    command->argv.failed |= layout.taken.failed;
    strings_free(&layout.taken);
    return st;
}

static void add_limits(const struct sandbox_limits *limits, struct strings *argv)
{
    /* The engine refuses more CPUs than there are. */
    long millis = MIN((long)limits->cpu_millis, sysconf(_SC_NPROCESSORS_ONLN) * 1000);
    strings_printf(argv, "--memory=%" PRIu64, limits->memory_bytes);
    strings_printf(argv, "--memory-swap=%" PRIu64, limits->memory_bytes);
    strings_printf(argv, "--cpus=%ld.%03ld", millis / 1000, millis % 1000);
    strings_printf(argv, "--pids-limit=%" PRIu32, limits->pids + 1);
}

static enum status docker_prepare(void *state, const struct sandbox_step *step,
                                  struct command *command, struct error *err)
{
    struct docker *docker = state;
    const struct settings *settings = docker->settings;
    stage_open(&docker->stage);
    snprintf(docker->control_path, sizeof docker->control_path, "%s/control", docker->stage.folder);
    command->control_path = docker->control_path;
    COMMAND_ADD(command, docker->program, "run", "--rm", "--network=none", "--read-only",
                "--cap-drop=ALL", "--security-opt=no-new-privileges", "--ipc=none", "--pull=never",
                "--log-driver=none", "--sysctl=net.ipv4.ip_unprivileged_port_start=1024");
    /* Either would start a process that nobody traces. */
    COMMAND_ADD(command, "--init=false", "--no-healthcheck");
    /* Our own filter takes the place of the engine's, whose refusals would leave no evidence. */
    COMMAND_ADD(command, "--security-opt=seccomp=unconfined");
    strings_printf(&command->argv, "--user=%" PRIu32 ":%" PRIu32, settings->step_uid,
                   settings->step_gid);
    add_limits(&settings->limits, &command->argv);
    enum status st = add_mounts(docker, step, command, err);
    COMMAND_ADD(command, "--hostname", SANDBOX_HOSTNAME, "--workdir",
                settings->workspace[0] ? SANDBOX_WORKSPACE : "/tmp", "--entrypoint", INIT_PATH,
                docker->image_id, CONTROL_PATH);
    if (docker->stage.failure != 0)
        return error_system(err, docker->stage.failure, "prepare the container's files in /tmp");
    return command->argv.failed ? error_no_memory(err) : st;
}

static void docker_finish(void *state)
{
    stage_close(&((struct docker *)state)->stage);
}

static const char *docker_advise(const char *output)
{
    static const char local[] = "the engine must run on this kernel and see this /tmp, which rules "
                                "out Docker Desktop, a remote engine and PrivateTmp";
    static const struct {
        const char *symptom;
        const char *fix;
    } known[] = {
        {"No such image", "pull or build it first, as the agent pulls nothing"},
        {"permission denied while trying to connect",
         "join the group docker (sudo usermod -aG docker $USER), and log in again"},
        {"daemon running", "start the engine (sudo systemctl start docker), or set DOCKER_HOST"},
        {"daemon is running", "start the engine (sudo systemctl start docker), or set DOCKER_HOST"},
        {"source path does not exist", local},
        {"connect to the supervisor", local},
        {"pthread_create", "the engine needs a higher --pids to start a container"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strstr(output, known[i].symptom))
            return known[i].fix;
    return NULL;
}

static enum status adopt_image(struct docker *docker, struct settings *settings, const char *name,
                               struct bytes description, struct error *err)
{
    json_t *all = json_text_parse(description, NULL);
    const char *id = json_string_value(json_object_get(json_array_get(all, 0), "Id"));
    json_t *config = json_object_get(json_array_get(all, 0), "Config");
    snprintf(docker->image_id, sizeof docker->image_id, "%s", id ? id : "");
    snprintf(settings->image, sizeof settings->image, "%s (%s)", name, docker->image_id);
    size_t index;
    const char *volume;
    json_t *value;
    json_array_foreach(json_object_get(config, "Env"), index, value)
    {
        if (json_is_string(value))
            settings_adopt_variable(settings, json_string_value(value));
    }
    json_object_foreach(json_object_get(config, "Volumes"), volume, value)
    {
        strings_add(&docker->volumes, volume);
    }
    json_decref(all);
    if (strncmp(docker->image_id, "sha256:", 7) != 0)
        return error_set(err, ST_IO, "image %s: docker gave no ID for it", name);
    return settings->variables.failed || docker->volumes.failed ? error_no_memory(err) : ST_OK;
}

static enum status find_image(struct docker *docker, struct settings *settings, const char *name,
                              struct error *err)
{
    const char *const argv[] = {docker->program, "image", "inspect", "--", name, NULL};
    struct process_result answer = {0};
    enum status st = process_run(argv, environ, bytes_str(""), &answer, err);
    if (st == ST_OK && answer.exit_status != 0) {
        const char *output = buffer_str(&answer.err);
        const char *fix = docker_advise(output);
        st = error_set(err, ST_IO, "image %s: %.*s%s%s", name, (int)MIN(strcspn(output, "\n"), 250),
                       output, fix ? "; " : "", fix ? fix : "");
    } else if (st == ST_OK) {
        st = adopt_image(docker, settings, name, buffer_view(&answer.out), err);
    }
    process_result_free(&answer);
    return st;
}

static enum status docker_open(struct settings *settings, const struct sandbox_config *config,
                               void **state, struct error *err)
{
    if (!config->image || !config->image[0] || strlen(config->image) > IMAGE_NAME_MAX_BYTES)
        return error_set(err, ST_USAGE, "--sandbox docker needs --image NAME");
    struct docker *docker = *state = calloc(1, sizeof *docker);
    if (!docker)
        return error_no_memory(err);
    docker->settings = settings;
    if (!command_find("docker", config->program, docker->program))
        return error_set(err, ST_NOT_FOUND,
                         "docker not found: install it (sudo apt-get install docker.io), or use "
                         "--sandbox bwrap");
    /* With no user namespace between, a step has the IDs of the workspace's owner. */
    settings->step_uid = sandbox_owner().uid;
    settings->step_gid = sandbox_owner().gid;
    stage_clear_stale();
    return find_image(docker, settings, config->image, err);
}

static void docker_close(void *state)
{
    struct docker *docker = state;
    if (docker)
        strings_free(&docker->volumes);
    free(docker);
}

const struct backend docker_backend = {
    .name = "docker",
    .has_engine = true,
    .open = docker_open,
    .prepare = docker_prepare,
    .finish = docker_finish,
    .advise = docker_advise,
    .close = docker_close,
};
