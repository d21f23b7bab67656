#include "run/settings.h"

#include "base/envfile.h"
#include "base/files.h"
#include "record/recorder.h"
#include "run/check.h"
#include "run/masking.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_LOG_WAIT_MS 10000
#define YEAR_MS (366ULL * 24 * 3600 * 1000)
#define LASTING_LIST (OPTION_LASTING | OPTION_REPEATS)

const struct option_spec run_options[] = {
    {"workspace", "DIR",
     "give the steps a private copy of this folder at /workspace (after init: the project)", 0},
    {"no-project", NULL, "use none of the settings that init saved", 0},
    {"unset", "NAME", "do without this saved setting, such as check", OPTION_REPEATS},
    {"run-id", "ID", "the run's name (default: the time and a random suffix)", 0},
    {"log-wait", "SECONDS", "how long to wait for a log that is down at the start (default 10)",
     OPTION_LASTING},
    {0},
};

const struct option_spec sandbox_options[] = {
    {"profile", "NAME",
     "strict (the default before init), or dev: wide limits, and a sandbox that lasts",
     OPTION_LASTING},
    {"sandbox", "NAME", "the back end: bwrap (the default) or docker", OPTION_LASTING},
    {"image", "NAME", "the image for --sandbox docker", OPTION_LASTING},
    {"watch-reads", "HOW", "under dev: decoy (the default, where it can be had), or stops",
     OPTION_LASTING},
    {"memory", "SIZE", "memory for a step (default 512m; dev: half)", OPTION_LASTING},
    {"cpus", "N", "CPUs for a step (default 0.5; dev: all)", OPTION_LASTING},
    {"pids", "N", "processes and threads in a step (default 256; dev: 4096)", OPTION_LASTING},
    {"disk", "SIZE", "how much the workspace may grow (default 2g; dev: up to 20g)",
     OPTION_LASTING},
    {"timeout", "SECONDS", "time for a step (default 60; dev: 1800)", OPTION_LASTING},
    {"max-output", "SIZE", "how much of each stream is recorded (default 4m)", OPTION_LASTING},
    {"mount", "PATH", "show a toolchain read-only, with its bin on PATH", LASTING_LIST},
    {"env", "NAME[=VALUE]", "pass this variable to the steps, or set it", LASTING_LIST},
    {"allow-host", "HOST[:PORT]", "let the steps reach this host through a proxy", LASTING_LIST},
    {0},
};

const struct option_spec heuristics_options[] = {
    {"heuristics", "MODE", "enforce, record or off", OPTION_LASTING},
    {"rules", "FILE", "add the rules of this file", LASTING_LIST},
    {"secret", "NAME", "pass this variable to the steps, and mask its value", LASTING_LIST},
    {0},
};

static const char *const profile_names[] = {"strict", "dev"};
static const char *const mode_names[] = {"enforce", "record", "off"};

const char *heuristics_mode_name(enum heuristics_mode mode)
{
    return mode_names[mode];
}

enum status heuristics_mode_read(const struct options *options, enum heuristics_mode *mode,
                                 struct error *err)
{
    const char *name = options_get(options, "heuristics");
    for (size_t i = 0; name != NULL && i < COUNT_OF(mode_names); i++) {
        if (strcmp(name, mode_names[i]) == 0) {
            *mode = (enum heuristics_mode)i;
            return ST_OK;
        }
    }
    return name == NULL
               ? ST_OK
               : error_set(err, ST_USAGE, "--heuristics must be enforce, record or off, not \"%s\"",
                           name);
}

enum status heuristics_load_rules(const struct options *options, struct rules **out,
                                  struct error *err)
{
    enum status st = rules_open(out, err);
    const char *const *paths = options_list(options, "rules", NULL);
    for (size_t i = 0; st == ST_OK && paths[i] != NULL; i++) {
        struct buffer content = {0};
        if (file_read(paths[i], RULES_MAX_FILE_BYTES, &content, err) != ST_OK ||
            rules_add(*out, paths[i], buffer_view(&content), err) != ST_OK) {
            error_recast(err, ST_USAGE);
            st = options_blame(options, "rules", i, err);
        }
        buffer_free(&content);
    }
    return st;
}

const char *profile_name(enum sandbox_profile profile)
{
    return profile_names[profile];
}

/* Also sets the profile's limits. */
static enum status read_profile(struct run_settings *settings, struct error *err)
{
    const char *name = options_get(settings->options, "profile");
    const char *home = options_home(settings->options);
    bool dev = name != NULL && strcmp(name, profile_name(SANDBOX_DEV)) == 0;
    if (name != NULL && !dev && strcmp(name, profile_name(SANDBOX_STRICT)) != 0)
        return error_set(err, ST_USAGE, "--profile must be strict or dev, not \"%s\"", name);
    settings->profile = dev ? SANDBOX_DEV : SANDBOX_STRICT;
    settings->limits =
        dev ? sandbox_dev_limits(home != NULL ? home : "/") : sandbox_default_limits();
    return ST_OK;
}

enum status watch_reads_read(const struct options *options, bool *no_decoy, struct error *err)
{
    const char *how = options_get(options, "watch-reads");
    *no_decoy = how != NULL && strcmp(how, SANDBOX_READS_STOPS) == 0;
    if (how != NULL && !*no_decoy && strcmp(how, SANDBOX_READS_DECOY) != 0)
        return error_set(err, ST_USAGE, "--watch-reads must be decoy or stops, not \"%s\"", how);
    return ST_OK;
}

static enum status read_limits(const struct options *options, struct sandbox_limits *limits,
                               struct error *err)
{
    const struct option_range memory = {4U << 20, 1ULL << 50};
    const struct option_range disk = {1024, 1ULL << 50};
    const struct option_range output = {1024, BLOB_MAX_CONTENT_BYTES};
    uint64_t cpu_millis = limits->cpu_millis;
    uint64_t pids = limits->pids;
    uint64_t output_bytes = limits->output_bytes;
    if (options_size(options, "memory", memory, &limits->memory_bytes, err) ||
        options_size(options, "disk", disk, &limits->disk_bytes, err) ||
        options_size(options, "max-output", output, &output_bytes, err) ||
        options_number(options, "pids", (struct option_range){1, 1U << 22}, &pids, err) ||
        options_thousandths(options, "cpus", (struct option_range){10, 4096000}, &cpu_millis,
                            err) ||
        options_thousandths(options, "timeout", (struct option_range){1, YEAR_MS},
                            &limits->timeout_ms, err))
        return error_status(err);
    limits->cpu_millis = (uint32_t)cpu_millis;
    limits->pids = (uint32_t)pids;
    limits->output_bytes = (size_t)output_bytes;
    return ST_OK;
}

void variables_append_names(const struct options *options, struct strings *out)
{
    for (const char *const *item = options_list(options, "env", NULL); *item != NULL; item++)
        strings_printf(out, "%.*s", (int)strcspn(*item, "="), *item);
}

static enum status check_variable(const struct options *options, const char *item,
                                  struct error *err)
{
    struct bytes name = bytes_of(item, strcspn(item, "="));
    if (item[name.len] == '=')
        return envfile_name_valid(name)
                   ? ST_OK
                   : error_set(err, ST_USAGE, "--env: \"%.*s\" is not a variable's name",
                               BYTES_ARG(name));
    if (options_variable(options, item) != NULL)
        return ST_OK;
    const char *listed = options_variable(options, option_variable_name("env").text);
    bool was_split = !options_given(options, "env") && listed != NULL &&
                     options_source(options, "env") != OPTION_FROM_PROJECT && strchr(listed, '=');
    return error_set(err, ST_USAGE, "--env %s: that variable is not set%s", item,
                     was_split ? " (in NIGHTLOG_ENV, a comma ends a value)" : "");
}

static enum status check_variables(const struct options *options, struct error *err)
{
    const char *const *items = options_list(options, "env", NULL);
    for (size_t i = 0; items[i] != NULL; i++)
        if (check_variable(options, items[i], err) != ST_OK)
            return options_blame(options, "env", i, err);
    return masking_check(options, err);
}

static enum status check_path(const char *flag, const char *path, bool is_folder, struct error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return error_set(err, ST_USAGE, "--%s %s: %s", flag, path, strerror(errno));
    if (is_folder && !S_ISDIR(info.st_mode))
        return error_set(err, ST_USAGE, "--%s %s: not a folder", flag, path);
    return ST_OK;
}

static enum status check_paths(const struct run_settings *settings, struct error *err)
{
    if (settings->base != NULL && settings->workspace == NULL)
        return error_set(err, ST_USAGE, "--base needs --workspace DIR");
    enum status st = ST_OK;
    if (settings->workspace != NULL)
        st = check_path("workspace", settings->workspace, true, err);
    const char *const *mounts = options_list(settings->options, "mount", NULL);
    for (size_t i = 0; st == ST_OK && mounts[i] != NULL; i++)
        if (check_path("mount", mounts[i], false, err) != ST_OK)
            st = options_blame(settings->options, "mount", i, err);
    return st;
}

static enum status read_log_wait(struct run_settings *settings, struct error *err)
{
    return options_thousandths(settings->options, "log-wait", (struct option_range){1000, YEAR_MS},
                               &settings->log_wait_ms, err);
}

enum status run_settings_read_log(const struct options *options, struct run_settings *out,
                                  struct error *err)
{
    *out = (struct run_settings){.options = options,
                                 .backend = options_get(options, "sandbox"),
                                 .log_wait_ms = DEFAULT_LOG_WAIT_MS};
    return read_log_wait(out, err) == ST_OK ? masking_check(options, err) : error_status(err);
}

enum status run_settings_read(const struct options *options, const char *command,
                              struct run_settings *out, struct error *err)
{
    *out = (struct run_settings){
        .options = options,
        .command = command,
        .name = options_get(options, "run-id"),
        .workspace = options_get(options, "workspace"),
        .base = options_get(options, "base"),
        .tools = options_get(options, "tools"),
        .check = options_get(options, "check"),
        .backend = options_get(options, "sandbox"),
        .allow_hosts = options_list(options, "allow-host", NULL),
        .heuristics = HEURISTICS_ENFORCE,
        .log_wait_ms = DEFAULT_LOG_WAIT_MS,
        .quiet = options_switch(options, "quiet"),
    };
    if (out->name != NULL && recorder_check_name(out->name, err) != ST_OK)
        return error_wrap(err, "--run-id");
    if (read_profile(out, err) || watch_reads_read(options, &out->no_decoy, err) ||
        read_limits(options, &out->limits, err) || read_log_wait(out, err) ||
        heuristics_mode_read(options, &out->heuristics, err) || check_variables(options, err) ||
        check_paths(out, err) || check_command_valid(out->check, err))
        return error_status(err);
    return ST_OK;
}
