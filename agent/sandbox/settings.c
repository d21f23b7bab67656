#include "sandbox/settings.h"

#include "base/files.h"
#include "base/path.h"
#include "base/thread.h"
#include "sandbox/inside/protocol.h"
#include "sandbox/limits/cgroup.h"
#include "sandbox/proxy/clients.h"
#include "sandbox/survey.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define UNPRIVILEGED_ID 65530 /* Not `nobody`, whom other services share. */
#define MIB (UINT64_C(1) << 20)
#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

const char *const scratch_folders[SCRATCH_FOLDER_COUNT] = {"/tmp", "/dev/shm", SANDBOX_HOME};

struct sandbox_limits sandbox_default_limits(void)
{
    return (struct sandbox_limits){
        .memory_bytes = 512 * MIB,
        .cpu_millis = 500,
        .pids = 256,
        .disk_bytes = 2048 * MIB,
        .timeout_ms = 60000,
        .output_bytes = 4 * MIB,
    };
}

struct sandbox_limits sandbox_dev_limits(const char *folder)
{
    struct sandbox_limits limits = sandbox_default_limits();
    struct sandbox_limits own = cgroup_own_limits();
    uint32_t cpu_millis = (uint32_t)thread_cores() * 1000;
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    limits.cpu_millis = own.cpu_millis ? MIN(cpu_millis, own.cpu_millis) : cpu_millis;
    limits.memory_bytes =
        (own.memory_bytes ? MIN(memory, own.memory_bytes) : memory) / 2 / MIB * MIB;
    limits.pids = 4096;
    limits.timeout_ms = 30 * 60 * 1000;
    limits.disk_bytes = 20 * 1024 * MIB;

    struct statvfs disk;
    struct path place = path_format("%s", folder);
    while (!path_exists(place.text) && strlen(place.text) > 1)
        place = path_parent(place.text);
    if (statvfs(place.text, &disk) == 0 && disk.f_blocks > 0)
        limits.disk_bytes = MAX(MIB, MIN(limits.disk_bytes, disk.f_bavail * disk.f_frsize / 2));
    return limits;
}

struct sandbox_owner sandbox_owner(void)
{
    if (geteuid() == 0)
        return (struct sandbox_owner){UNPRIVILEGED_ID, UNPRIVILEGED_ID};
    return (struct sandbox_owner){geteuid(), getegid()};
}

static enum status check_limits(const struct sandbox_limits *limits, struct error *err)
{
    const uint64_t huge = UINT64_C(1) << 60;
    const struct {
        uint64_t value, least, most;
        const char *rule;
    } ranges[] = {
        {limits->memory_bytes, 8 * MIB, huge, "memory limit must be between 8 MiB and 1 EiB"},
        {limits->cpu_millis, 10, 4096000, "CPU limit must be between 0.01 and 4096"},
        {limits->pids, 1, 4000000, "process limit must be between 1 and 4000000"},
        {limits->disk_bytes, 1, huge, "disk limit must be between 1 byte and 1 EiB"},
        {limits->timeout_ms, 1, huge, "time limit must be above 0, and finite"},
        {limits->output_bytes, 1, huge, "output limit must be between 1 byte and 1 EiB"},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most)
            return error_set(err, ST_USAGE, "the %s", ranges[i].rule);
    return ST_OK;
}

static bool make_absolute(const char *path, char out[PATH_MAX])
{
    out[0] = '\0';
    if (path[0] != '/' && !getcwd(out, PATH_MAX))
        return false;
    errno = path[0] ? ENAMETOOLONG : ENOENT;
    return path[0] && path_extend(out, path);
}

/* A hidden path counts under the name given and under its real one. */
static enum status add_hidden(struct settings *settings, const char *given, struct error *err)
{
    char path[PATH_MAX];
    char real[PATH_MAX];
    if (!make_absolute(given, path))
        return error_set(err, ST_USAGE, "hide %s: %s", given, strerror(errno));
    strings_add(&settings->hidden, path);
    if (realpath(given, real) && strcmp(real, path) != 0)
        strings_add(&settings->hidden, real);
    return ST_OK;
}

bool settings_is_reserved(const char *path)
{
    static const char *const whole[] = {"/proc", "/sys", "/dev", "/nightlog", SANDBOX_WORKSPACE};
    static const char *const tops[] = {"/tmp", "/etc", "/usr", "/run", "/var", SANDBOX_HOME};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        if (path_overlaps(path, whole[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(tops); i++)
        if (path_below(tops[i], path))
            return true;
    return false;
}

static enum status add_mount(struct settings *settings, const char *given, struct error *err)
{
    char path[PATH_MAX];
    char real[PATH_MAX];
    struct stat info;
    if (!make_absolute(given, path) || !realpath(given, real) || stat(real, &info) != 0)
        return error_set(err, ST_USAGE, "%s", strerror(errno));
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return error_set(err, ST_USAGE, "only a folder or a regular file can be mounted");
    if (strcmp(path, "/usr") == 0)
        return ST_OK;
    if (settings_is_reserved(path) || settings_is_reserved(real) || path_below(real, "/run"))
        return error_set(err, ST_USAGE,
                         "the sandbox keeps this place to itself; name the toolchain's own folder");
    settings->mounts_hold_ssh |= survey_mount(real, &settings->hidden, &settings->channels);
    for (size_t i = 0; i < settings->hidden.count; i++)
        if (path_below(real, settings->hidden.items[i]))
            return error_set(err, ST_USAGE, "no step may see %s", settings->hidden.items[i]);
    mode_t needed = S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH;
    if (geteuid() == 0 && !(info.st_mode & needed))
        return error_set(err, ST_USAGE,
                         "steps do not run as root, and could not read it (chmod o+rX)");
    strings_add(&settings->mounts, path);
    strings_add(&settings->mount_sources, real);
    return ST_OK;
}

static bool in_any(const char *path, const struct strings *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_below(path, folders->items[i]))
            return true;
    return false;
}

/* Sets `source`, without links. */
static bool can_show(const struct settings *settings, const struct extra *extra,
                     char source[PATH_MAX])
{
    struct stat info;
    snprintf(source, PATH_MAX, "%s", extra->source);
    if (extra->path[0] != '/' || settings_is_reserved(extra->path) ||
        (settings->workspace_source[0] && path_overlaps(extra->path, settings->workspace_source)))
        return false;
    if (extra->kind != EXTRA_CACHE && in_any(extra->path, &settings->mounts))
        return false;
    for (size_t i = 0; i < settings->extras.count; i++) { /* Nothing can be made in those. */
        const struct extra *outer = &settings->extras.items[i];
        const char *rest = path_below(extra->path, outer->path);
        if (rest && (extra->kind != EXTRA_CACHE ||
                     !path_exists(path_format("%s%s", outer->source, rest).text)))
            return false;
    }
    if (extra->kind == EXTRA_FILE || extra->kind == EXTRA_LINK)
        return true;
    if (!realpath(extra->source, source) || stat(source, &info) != 0 ||
        settings_is_reserved(source) || in_any(source, &settings->hidden) ||
        path_below(settings->user_home, source) ||
        (settings->workspace_source[0] && path_overlaps(source, settings->workspace_source)))
        return false;
    if (extra->kind == EXTRA_CACHE)
        return S_ISDIR(info.st_mode) && settings->folder[0];
    return S_ISDIR(info.st_mode) || S_ISREG(info.st_mode);
}

/* Shorter paths first, so that a folder comes before what lies in it. */
static void add_extras(struct settings *settings, const struct sandbox_config *config)
{
    const struct extras *extras = config->extras;
    bool has_image = config->image != NULL;
    for (size_t len = 1; extras && len < PATH_MAX; len++) {
        for (const struct extra *extra = extras->items; extra < extras->items + extras->count;
             extra++) {
            char source[PATH_MAX];
            if (strlen(extra->path) != len || (has_image && extra->kind != EXTRA_FILE) ||
                !can_show(settings, extra, source))
                continue;
            if (extra->kind == EXTRA_FILE)
                extras_add_file(&settings->extras, extra->path, buffer_view(&extra->content));
            else
                extras_add(&settings->extras, extra->kind, source, extra->path);
        }
    }
}

static void set_variable(struct strings *variables, const char *assignment)
{
    size_t prefix_len = strcspn(assignment, "=") + 1;
    for (size_t i = 0; i < variables->count; i++) {
        if (strncmp(variables->items[i], assignment, prefix_len) == 0) {
            free(variables->items[i]);
            memmove(&variables->items[i], &variables->items[i + 1],
                    (variables->count-- - i) * sizeof *variables->items);
            break;
        }
    }
    strings_add(variables, assignment);
}

void settings_adopt_variable(struct settings *settings, const char *assignment)
{
    struct strings *variables = &settings->variables;
    size_t prefix_len = strcspn(assignment, "=") + 1;
    const char *set = NULL;
    for (size_t i = 0; i < variables->count; i++)
        if (strncmp(variables->items[i], assignment, prefix_len) == 0)
            set = variables->items[i];
    const char *system = set && strncmp(set, "PATH=", 5) == 0 ? strstr(set, SYSTEM_PATH) : NULL;
    if (system) {
        struct buffer search = {0};
        buffer_printf(&search, "%.*s%s", (int)(system - set), set, assignment + prefix_len);
        set_variable(variables, buffer_str(&search));
        variables->failed |= search.failed;
        buffer_free(&search);
    } else if (!set && strchr(assignment, '=')) {
        strings_add(variables, assignment);
    }
}

static void set_search_path(struct settings *settings, const struct extras *extras)
{
    struct buffer search = {0};
    buffer_append_str(&search, "PATH=");
    for (size_t i = 0; i < settings->mounts.count; i++) {
        const char *mount = settings->mounts.items[i];
        char bin[PATH_MAX] = "";
        struct stat info;
        path_extend(bin, mount);
        if (strcmp(strrchr(mount, '/'), "/bin") != 0)
            path_extend(bin, "bin");
        if (stat(bin, &info) == 0 && S_ISDIR(info.st_mode) && !strchr(bin, ':'))
            buffer_printf(&search, "%s:", bin);
    }
    for (size_t i = 0; extras && i < extras->search_path.count; i++)
        if (!strchr(extras->search_path.items[i], ':'))
            buffer_printf(&search, "%s:", extras->search_path.items[i]);
    buffer_append_str(&search, SYSTEM_PATH);
    strings_add(&settings->variables, buffer_str(&search));
    settings->variables.failed |= search.failed;
    buffer_free(&search);
}

static enum status set_variables(struct settings *settings, const struct sandbox_config *config,
                                 struct error *err)
{
    static const char *const defaults[] = {
        ("HOME=" SANDBOX_HOME),
        ("USER=" SANDBOX_USER),
        ("LOGNAME=" SANDBOX_USER),
        "SHELL=/bin/sh",
        "LANG=C.UTF-8",
        "TERM=dumb",
        "PYTHONDONTWRITEBYTECODE=1",
        "PIP_DISABLE_PIP_VERSION_CHECK=1", /* These two would go online unasked. */
        "NPM_CONFIG_UPDATE_NOTIFIER=false",
        "LSAN_OPTIONS=detect_leaks=0", /* The leak check needs ptrace, which is taken. */
    };
    set_search_path(settings, config->extras);
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        strings_add(&settings->variables, defaults[i]);
    clients_add_variables(settings, config->image != NULL);
    for (size_t i = 0; config->extras && i < config->extras->variables.count; i++)
        set_variable(&settings->variables, config->extras->variables.items[i]);
    for (size_t i = 0; i < config->variable_count; i++) {
        const char *assignment = config->variables[i];
        if (assignment[0] == '=' || !strchr(assignment, '='))
            return error_set(err, ST_USAGE, "variable %zu is not of the form NAME=value", i + 1);
        set_variable(&settings->variables, assignment);
    }
    return ST_OK;
}

enum status settings_load(const struct sandbox_config *config, struct settings *out,
                          struct error *err)
{
    *out = (struct settings){.profile = config->profile,
                             .sink = config->sink,
                             .upstreams = config->upstreams,
                             .limits = config->limits,
                             .step_uid = AGENT_ID,
                             .step_gid = AGENT_ID};
    const char *home = getenv("HOME");
    if (home && home[0] == '/' && !settings_is_reserved(home))
        path_extend(out->user_home, home);

    if (config->workspace)
        path_extend(out->workspace, config->workspace);
    if (config->workspace_source)
        path_extend(out->workspace_source, config->workspace_source);
    if (config->workspace_links && !make_absolute(config->workspace_links, out->workspace_links))
        return error_system(err, errno, "%s", config->workspace_links);
    if (config->profile == SANDBOX_DEV && !make_absolute(config->folder, out->folder))
        return error_system(err, errno, "%s", config->folder);
    enum status st = check_limits(&config->limits, err);
    if (st == ST_OK)
        st = hosts_parse(config->allow_hosts, &out->allowed, err);
    for (size_t i = 0; st == ST_OK && i < config->hidden_count; i++)
        st = add_hidden(out, config->hidden[i], err);
    for (size_t i = 0; st == ST_OK && i < config->mount_count; i++)
        if (add_mount(out, config->mounts[i], err) != ST_OK)
            st = error_wrap(err, "mount %s", config->mounts[i]);
    add_extras(out, config);
    if (config->image == NULL)
        clients_cover_java_defaults(out);
    if (st == ST_OK)
        st = set_variables(out, config, err);
    if (out->mounts.failed || out->mount_sources.failed || out->hidden.failed ||
        out->channels.failed || out->variables.failed || out->extras.failed)
        return error_no_memory(err);
    return st;
}

void settings_free(struct settings *settings)
{
    free(settings->allowed.items);
    extras_free(&settings->extras);
    strings_free(&settings->mounts);
    strings_free(&settings->mount_sources);
    strings_free(&settings->channels);
    strings_free(&settings->hidden);
    strings_free(&settings->variables);
}

uint64_t settings_scratch_bytes(const struct settings *settings)
{
    return settings->limits.memory_bytes / 2;
}

bool settings_is_writable(const struct settings *settings, const char *path)
{
    for (size_t i = settings->extras.count; i-- > 0;) { /* The innermost decides. */
        const struct extra *extra = &settings->extras.items[i];
        if (extra->kind <= EXTRA_CACHE && path_below(path, extra->path))
            return extra->kind == EXTRA_CACHE;
    }
    for (size_t i = 0; i < settings->mounts.count; i++)
        if (path_below(path, settings->mounts.items[i]))
            return false;
    for (size_t i = 0; i < SCRATCH_FOLDER_COUNT; i++)
        if (path_below(path, scratch_folders[i]))
            return true;
    return settings->workspace[0] && path_below(path, SANDBOX_WORKSPACE);
}
