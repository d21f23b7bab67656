#include "commands.h"

#include "base/path.h"
#include "core/commit.h"
#include "drivers/loop/budget.h"
#include "drivers/loop/planner.h"
#include "record/destination.h"
#include "run/check.h"
#include "run/project.h"
#include "trial.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct option_spec own_options[] = {
    {"print", NULL, "show the saved settings, and change nothing", 0},
    {"forget", NULL, "remove the saved settings", 0},
    {"unset", "NAME", "remove one saved setting, such as allow-host", OPTION_REPEATS},
    {"tools", "DIR", "add the pinned tools of this folder", OPTION_LASTING},
    {"log-wait", "SECONDS", "how long to wait for a log that is down (default 10)", OPTION_LASTING},
    {0},
};

struct init {
    const struct options *options;
    char folder[PATH_MAX];  /* DIR, or the working folder. */
    struct project before;  /* What a run in that folder has used so far. */
    struct project project; /* What is to be saved. */
};

/* Links stay in a path, so that one such as /opt/node/current can be moved on. */
static bool make_absolute(const char *path, char out[PATH_MAX])
{
    out[0] = '\0';
    return (path[0] == '/' || getcwd(out, PATH_MAX) != NULL) && path_extend(out, path);
}

static enum status find_folder(struct init *init, struct error *err)
{
    const char *named = options_arguments(init->options, NULL)[0];
    const char *folder = named != NULL ? named : ".";
    struct stat info;
    if (options_home(init->options) == NULL)
        return error_set(err, ST_USAGE, "there is no home for the settings: give --home DIR");
    if (realpath(folder, init->folder) != NULL && stat(init->folder, &info) == 0)
        return S_ISDIR(info.st_mode) ? ST_OK : error_set(err, ST_USAGE, "%s: not a folder", folder);
    int cause = errno;
    /* A project that has been deleted can still be forgotten. */
    if (options_switch(init->options, "forget") && make_absolute(folder, init->folder))
        return ST_OK;
    return error_set(err, ST_USAGE, "%s: %s", folder, strerror(cause));
}

static enum status check_action(const struct options *options, struct error *err)
{
    bool print = options_switch(options, "print"), forget = options_switch(options, "forget");
    const char *change = options_given(options, "unset") ? "unset" : NULL;
    for (const struct project_setting *setting = project_settings; setting->name; setting++)
        if (options_given(options, setting->name))
            change = setting->name;
    if (print && forget)
        return error_set(err, ST_USAGE, "give --print or --forget, not both");
    if ((print || forget) && change != NULL)
        return error_set(err, ST_USAGE, "--%s saves nothing, so it does not go with --%s",
                         print ? "print" : "forget", change);
    return project_check_unset(options, err);
}

static enum status print_settings(struct init *init, struct error *err)
{
    const struct project *project = &init->before;
    if (project_find(options_home(init->options), init->folder, &init->before, err) != ST_OK)
        return error_status(err);
    if (!project->found)
        return error_set(err, ST_NOT_FOUND, "%s has no settings; `nightlog-agent init` saves some",
                         init->folder);
    printf("# %s\n", project->path.text);
    fwrite(project->text.ptr, 1, project->text.len, stdout);
    return ST_OK;
}

/* Reads nothing, so that it also removes settings that are damaged or too new. */
static enum status forget_settings(struct init *init, struct error *err)
{
    const char *home = options_home(init->options);
    const struct path path = project_path(home, init->folder);
    bool removed = unlink(path.text) == 0;
    if (!removed && errno != ENOENT)
        return error_system(err, errno, "remove %s", path.text);
    project_locate(home, init->folder, &init->before);
    if (!removed && init->before.found)
        return error_set(err, ST_NOT_FOUND,
                         "%s uses the settings of %s; to remove those, name that folder",
                         init->folder, init->before.folder.text);
    trial_print(removed ? "Forgotten:" : "Nothing to forget: ", "%s", init->folder);
    if (init->before.found)
        trial_print("", "it now uses the settings of %s", init->before.folder.text);
    return ST_OK;
}

/* Every later run below the folder would get a copy of all of it. */
static enum status check_not_too_wide(const struct init *init, struct error *err)
{
    const char *folder = init->project.folder.text, *user_home = getenv("HOME");
    char real[PATH_MAX];
    if (strcmp(folder, "/") == 0 ||
        (user_home != NULL && realpath(user_home, real) != NULL && path_below(real, folder)))
        return error_set(err, ST_USAGE,
                         "%s is or holds your home folder; run init in a project's own folder",
                         folder);
    return ST_OK;
}

static enum status save_flag(struct init *init, const struct project_setting *setting,
                             struct error *err)
{
    struct buffer *text = &init->project.text;
    if (strings_contain(options_list(init->options, "unset", NULL), setting->name))
        project_file_unset(text, setting);
    if (!options_given(init->options, setting->name))
        return ST_OK;
    enum status st = ST_OK;
    const char *const *values = options_list(init->options, setting->name, NULL);
    for (size_t i = 0; st == ST_OK && values[i] != NULL; i++) {
        char path[PATH_MAX];
        bool is_path = setting->kind == PROJECT_PATH;
        if (is_path && (!make_absolute(values[i], path) || access(path, F_OK) != 0))
            return error_set(err, ST_USAGE, "--%s %s: %s", setting->name, values[i],
                             strerror(errno));
        st = project_file_set(text, setting, is_path ? path : values[i], err);
    }
    return st;
}

/* Makes the new text from the old one and the flags. Variables are never saved. */
static enum status edit_settings(struct init *init, struct error *err)
{
    const char *home = options_home(init->options);
    struct project *before = &init->before, *project = &init->project;
    if (project_find(home, init->folder, before, err) != ST_OK)
        return error_status(err);
    bool is_same = before->found && options_arguments(init->options, NULL)[0] == NULL;
    project->folder = is_same ? before->folder : path_format("%s", init->folder);
    project->top = is_same ? before->top : project->folder;
    project->path = project_path(home, project->folder.text);
    buffer_append(&project->text, buffer_view(&before->text));
    enum status st = check_not_too_wide(init, err);
    if (st == ST_OK)
        st = project_file_set_folder(&project->text, project->folder.text, err);
    if (st == ST_OK && !before->found)
        st = project_file_set(&project->text, project_setting_find(bytes_str("profile")), "dev",
                              err);
    for (const struct project_setting *each = project_settings; st == ST_OK && each->name; each++)
        st = save_flag(init, each, err);
    if (st == ST_OK)
        st = buffer_check(&project->text, err);
    return st == ST_OK ? project_parse(project, err) : st;
}

static enum status check_no_secret(const struct project_file *file, struct run *run,
                                   struct error *err)
{
    struct buffer masked = {0};
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < file->count; i++) {
        const struct project_entry *entry = &file->entries[i];
        buffer_clear(&masked);
        st = run_mask(run, bytes_str(entry->value), &masked, err);
        if (st == ST_OK && !bytes_is(buffer_view(&masked), entry->value))
            st = error_set(err, ST_USAGE,
                           "\"%s = %s\" holds a secret; put it in a variable, and give --secret "
                           "with that name",
                           entry->setting->name, buffer_str(&masked));
    }
    buffer_free(&masked);
    return st;
}

static enum status write_settings(const struct init *init, struct error *err)
{
    const struct project *project = &init->project;
    struct project now = {0};
    /* Copying a large project takes long enough for an editor or another init to come between. */
    enum status st = project_find(options_home(init->options), init->folder, &now, err);
    if (st == ST_OK && !bytes_equal(buffer_view(&now.text), buffer_view(&init->before.text)))
        st = error_set(err, ST_CONFLICT, "%s has just changed; run init again", project->path.text);
    project_free(&now);
    if (st == ST_OK)
        st = folder_make(&io_system, path_parent(project->path.text).text, 0700, err);
    return st == ST_OK ? file_replace(&io_system, project->path.text, buffer_view(&project->text),
                                      0600, err)
                       : st;
}

static bool has_entry(const struct project_file *file, const struct project_entry *entry)
{
    for (size_t i = 0; i < file->count; i++)
        if (file->entries[i].setting == entry->setting &&
            strcmp(file->entries[i].value, entry->value) == 0)
            return true;
    return false;
}

static void print_changes(const struct init *init, const struct options *in_force)
{
    const struct project_file *old = &init->before.file, *new = &init->project.file;
    trial_print("Project:", "%s", init->project.folder.text);
    trial_print("Saved in:", "%s", init->project.path.text);
    if (init->before.found && strcmp(old->folder, new->folder) != 0)
        trial_print("", "starting from the settings of %s, which it no longer follows",
                    old->folder);
    for (const struct project_entry *entry = old->entries; entry < old->entries + old->count;
         entry++)
        if (!has_entry(new, entry))
            trial_print("", "removed  %s = %s", entry->setting->name, entry->value);
    for (size_t i = 0; i < new->count; i++) {
        const struct project_entry *entry = &new->entries[i];
        const char *name = entry->setting->name;
        trial_print("", "%-9s%s = %s", has_entry(old, entry) ? "kept" : "set", name, entry->value);
        if (options_source(in_force, name) == OPTION_FROM_CALLER && !options_given(in_force, name))
            trial_print("", "         but %s outranks it", option_variable_name(name).text);
    }
    const struct option_spec *const unsaved[] = {log_client_options, destination_options};
    for (size_t i = 0; i < COUNT_OF(unsaved); i++)
        for (const struct option_spec *spec = unsaved[i]; spec->name != NULL; spec++)
            if (options_given(in_force, spec->name))
                trial_print("", "--%s is not saved; to keep it, set %s in %s/env", spec->name,
                            option_variable_name(spec->name).text, options_home(in_force));
}

/* Opening the trial's run checks every setting, so a mistake leaves the saved ones as they were. */
static enum status save_and_try(struct init *init, bool *passed, struct error *err)
{
    struct options *in_force = NULL;
    struct run_settings settings;
    struct budget budget;
    struct run *run = NULL;
    char suffix[RUN_NAME_MAX_BYTES], name[sizeof TRIAL_RUN_PREFIX + sizeof suffix];
    enum status st = ST_OK;
    if (run_settings_read(init->options, "init", &settings, err) || edit_settings(init, err) ||
        options_copy(init->options, &in_force, err) ||
        project_apply(&init->project, PROJECT_ABOVE_FLAGS, in_force, err) ||
        run_settings_read(in_force, "init", &settings, err) || budget_read(in_force, &budget, err))
        st = error_status(err);
    run_make_up_name(suffix, sizeof suffix);
    snprintf(name, sizeof name, TRIAL_RUN_PREFIX "%s", suffix);
    settings.name = name;
    settings.workspace = init->project.top.text;
    settings.quiet = true;
    if (st != ST_OK || run_open(&settings, &run, err) ||
        check_no_secret(&init->project.file, run, err) || write_settings(init, err)) {
        st = error_wrap(err, "nothing was saved");
    } else {
        print_changes(init, in_force);
        st = trial_run(run, &settings, passed, err);
    }
    run_close(run);
    options_free(in_force);
    if (st == ST_OK)
        printf("\n%s\n", *passed ? "Ready. In this project, give a task: nightlog-agent run \"...\""
                                 : "The settings are saved, but the trial did not pass.");
    return st;
}

static int init_project(const struct options *options)
{
    struct init init = {.options = options};
    struct error err;
    bool passed = true;
    enum status st = check_action(options, &err);
    if (st == ST_OK)
        st = find_folder(&init, &err);
    if (st == ST_OK)
        st = options_switch(options, "print")    ? print_settings(&init, &err)
             : options_switch(options, "forget") ? forget_settings(&init, &err)
                                                 : save_and_try(&init, &passed, &err);
    project_free(&init.before);
    project_free(&init.project);
    return st == ST_OK ? !passed : program_fail(&err, st == ST_USAGE ? EXIT_USAGE : 1);
}

const struct command init_command = {
    .name = "init",
    .usage = "[DIR] [options]",
    .summary = "Save a project's settings, and try its toolchains in the sandbox.",
    .details =
        "The flags are saved in the agent's home. From then on `run` and `exec` use them in\n"
        "that folder, with the profile dev. A second init keeps what is saved: a flag replaces\n"
        "its value, or adds to its list. Exits 0 if the trial passes, 1 if not, and 2 for wrong\n"
        "usage.",
    .example = "nightlog-agent init --check 'npm test'",
    .syntax.lists = {own_options, check_options, sandbox_options, heuristics_options,
                     planner_options, log_client_options, destination_options},
    .max_arguments = 1,
    .run = init_project,
};
