/* Makes a run's copy of the user's folder, and removes it. */
#include "run/state.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/program.h"
#include "run/cancel.h"
#include "run/progress.h"
#include "run/trash.h"
#include "workspace/workspace.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>

/* Where git reads the copy before the first step. It is opened when it is first needed. */
struct git_sandbox {
    const struct sandbox_config *run_config;
    struct sandbox *sandbox;
};

/* It shows what the run's sandbox shows, but has limits of its own and none of the user's --env. */
static enum status open_git_sandbox(struct git_sandbox *git, const struct patch_start *start,
                                    struct error *err)
{
    struct sandbox_config config = *git->run_config;
    config.workspace = workspace_path(start->workspace);
    config.workspace_source = workspace_source(start->workspace);
    config.workspace_bytes = start->disk_bytes;
    config.allow_hosts = NULL;
    config.variable_count = 0;
    config.limits = sandbox_default_limits();
    config.limits.memory_bytes = (uint64_t)4 << 30;
    config.limits.cpu_millis = MIN(2000, sandbox_dev_limits("/").cpu_millis);
    config.limits.timeout_ms = (uint64_t)10 * 60 * 1000;
    config.limits.output_bytes = 4096;

    /* This sandbox is strict, and so has no caches. A link into one must still resolve. */
    const struct extras *all = config.extras;
    /* Not their PATH: a `git` in the project's .venv/bin would come first. */
    struct extras extras = {.variables = all->variables};
    for (size_t i = 0; i < all->count; i++) {
        const struct extra *extra = &all->items[i];
        if (extra->kind == EXTRA_FILE)
            extras_add_file(&extras, extra->path, buffer_view(&extra->content));
        else
            extras_add(&extras, extra->kind == EXTRA_CACHE ? EXTRA_READ_ONLY : extra->kind,
                       extra->source, extra->path);
    }
    config.extras = &extras;
    enum status st = extras_check(&extras, err);
    if (st == ST_OK)
        st = sandbox_open(&config, &git->sandbox, err);
    extras.variables = (struct strings){0}; /* Borrowed. */
    extras_free(&extras);
    return st;
}

static enum status show_git_settings(const struct user_git *user, struct extras *extras,
                                     struct error *err)
{
    for (size_t i = 0; i < USER_GIT_FILE_COUNT; i++) {
        const char *path = user_git_paths[i];
        if (user->files[i].len > 0)
            extras_add_file(extras, path[0] == '/' ? path : path_join(SANDBOX_HOME, path).text,
                            buffer_view(&user->files[i]));
    }
    strings_add_all(&extras->variables, strings_view(&user->variables));
    return extras_check(extras, err);
}

static enum status run_git(void *context, const struct patch_start *start, const char *const *argv,
                           struct process_result *answer, struct error *err)
{
    struct git_sandbox *git = context;
    if (git->sandbox == NULL && open_git_sandbox(git, start, err) != ST_OK)
        return error_status(err);
    struct sandbox_result result = {0};
    struct sandbox_step step = {
        .argv = argv,
        .relay_output = true,
        .stdout_fd = memfd_create("stdout", MFD_CLOEXEC),
        .stderr_fd = memfd_create("stderr", MFD_CLOEXEC),
    };
    enum status st = step.stdout_fd >= 0 && step.stderr_fd >= 0
                         ? sandbox_execute(git->sandbox, &step, &result, err)
                         : error_system(err, errno, "make room for git's output");
    if (st == ST_OK)
        st = process_read_stream(step.stdout_fd, &answer->out, err);
    if (st == ST_OK)
        st = process_read_stream(step.stderr_fd, &answer->err, err);
    answer->exit_status = result.exit_status;
    sandbox_result_free(&result);
    io_close(&step.stdout_fd);
    io_close(&step.stderr_fd);
    return st;
}

static bool report_copying(void *line, struct workspace_progress progress)
{
    if (line != NULL)
        progress_show(line, progress, clock_steady_ms());
    return !cancel_requested();
}

/* If the disk is full, the copies of earlier runs may be what fills it. */
static enum status begin_patch(struct run *run, const struct patch_config *config,
                               struct error *err)
{
    struct git_sandbox *git = config->context;
    const char *home = destination_home(run->destination);
    for (bool may_retry = !trash_is_empty(home);; may_retry = false) {
        enum status st = patch_begin(config, &run->start, err);
        sandbox_close(git->sandbox);
        git->sandbox = NULL;
        if (st != ST_FULL || !may_retry)
            return st;
        trash_empty(home);
    }
}

enum status run_copy_workspace(struct run *run, const struct sandbox_config *sandbox,
                               struct error *err)
{
    struct git_sandbox git = {.run_config = sandbox};
    struct user_git user_git = {0};
    /* Not settings->quiet, which is also set where the step has the terminal. It has not yet. */
    bool quiet = options_switch(run->settings->options, "quiet");
    struct progress_line progress = progress_begin(stderr, clock_steady_ms());
    const struct patch_config config = {
        .source = run->settings->workspace,
        .run_folder = recorder_folder(run->recorder),
        .base = run->settings->base,
        .root = options_get(run->settings->options, "workspace-root"),
        .owner = {sandbox_owner().uid, sandbox_owner().gid},
        .watcher = {report_copying, quiet ? NULL : &progress},
        .mount_point = SANDBOX_WORKSPACE,
        .hidden = sandbox->hidden,
        .hidden_count = sandbox->hidden_count,
        .user_git = &user_git,
        .mounts = strings_view(&run->confinement.shown),
        .mount_count = run->confinement.shown.count,
        .run_sandboxed = run_git,
        .context = &git,
    };
    /* Sync the spool first: should this process die, recovery finds the copy through it. */
    enum status st = recorder_sync(run->recorder, err);
    if (st == ST_OK)
        st = user_git_load(config.source, config.mount_point, &user_git, err);
    if (st == ST_OK)
        st = show_git_settings(&user_git, &run->confinement.extras, err);
    if (st == ST_OK)
        st = begin_patch(run, &config, err);
    progress_end(&progress);
    user_git_free(&user_git);
    struct bytes notes = buffer_view(&run->start.notes);
    struct bytes line;
    while (st == ST_OK && bytes_take_line(&notes, &line))
        program_say("%.*s", (int)line.len, (const char *)line.ptr);
    return st;
}

/* The copy of a run whose seal could not be spooled stays, for the next start to make its patch. */
void run_release_workspace(struct run *run)
{
    struct error err;
    bool began = recorder_totals(run->recorder).commits > 0 && !run->rejected;
    if (began && !run->ended)
        return;
    if (trash_discard_copy(recorder_folder(run->recorder), &err) != ST_OK ||
        workspace_destroy(run->start.workspace, &err) != ST_OK)
        program_say("warning: %s", err.message);
}
