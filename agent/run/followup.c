#include "run/followup.h"

#include "apply/install.h"
#include "apply/output.h"
#include "apply/project.h"
#include "base/program.h"
#include "core/dcbor.h"
#include "run/masking.h"
#include "run/state.h"
#include "workspace/snapshot.h"

#include <stdlib.h>
#include <string.h>

#define START_ANEW "Apply the patch with --force, and start a new run"

const struct option_spec followup_options[] = {
    {"continue", "RUN", "start from that run's work (or latest's); with no TASK, finish its task",
     0},
    {0},
};

static enum status blame(const char *name, struct error *err)
{
    return error_wrap(err, "cannot continue %.200s", name);
}

static struct vkey_text signer_of(const struct followup *followup)
{
    return vkey_text(signer_public(destination_signer(followup->log->destination)));
}

enum status followup_open(const struct run_settings *settings, const char *name,
                          struct followup *out, struct error *err)
{
    out->log_settings = *settings;
    if ((out->log = calloc(1, sizeof *out->log)) == NULL)
        return error_no_memory(err);
    out->log->settings = &out->log_settings;
    if (run_reach_log(out->log, err) != ST_OK)
        return error_status(err);
    out->run.also = recap_observer(&out->recap);
    enum status st =
        verified_run_fetch(settings->options, name, signer_of(out).text, &out->run, err);
    if (out->recap.reported)
        st = error_set(err, ST_USAGE,
                       "another program reported it, so it has no work to go on from");
    if (st != ST_OK)
        return blame(name, err);
    out->earlier = earlier_read(buffer_view(&out->run.patch.task_body));
    memcpy(out->earlier.run, out->run.name, sizeof out->earlier.run);
    out->earlier.runs++;
    out->earlier.findings += out->run.patch.totals.findings;
    out->earlier.unfinished += out->recap.unfinished;
    return ST_OK;
}

enum status followup_project(struct followup *followup, const char **out, struct error *err)
{
    struct recap *recap = &followup->recap;
    *out = recap->project.len > 0 ? buffer_str(&recap->project) : NULL;
    if (*out != NULL || (!recap->has_workspace && followup->run.patch.diff.len == 0 &&
                         !followup->run.patch.withheld))
        return ST_OK;
    error_format(err, ST_USAGE, "its record no longer says which folder it worked on");
    return blame(followup->run.name, err);
}

static enum status default_workspace(struct followup *followup, struct error *err)
{
    const char *project;
    if (followup_project(followup, &project, err) != ST_OK)
        return error_wrap(err, "give --workspace DIR");
    if (project == NULL)
        return ST_OK;
    if (path_exists(project))
        return options_add(followup->options, "workspace", project, "", err);
    error_format(err, ST_USAGE, "it worked on %s, which is not there; give --workspace DIR",
                 project);
    return blame(followup->run.name, err);
}

enum status followup_open_given(const struct options **options,
                                enum status (*complete)(struct options *, struct error *),
                                struct followup *out, struct error *err)
{
    const char *name = options_get(*options, "continue");
    struct run_settings settings;
    if (name == NULL)
        return ST_OK;
    if (run_settings_read_log(*options, &settings, err) ||
        followup_open(&settings, name, out, err) || options_copy(*options, &out->options, err) ||
        (options_get(*options, "workspace") == NULL && default_workspace(out, err)))
        return error_status(err);
    *options = out->options;
    return complete(out->options, err) == ST_OK ? ST_OK : error_recast(err, ST_USAGE);
}

enum status followup_task(struct followup *followup, const char **out, struct error *err)
{
    const char *why = NULL;
    if (strcmp(followup->run.status, run_status_name(RUN_DONE)) == 0)
        why = "it is done, so there is nothing to carry on";
    else if (dcbor_is_true(buffer_view(&followup->run.patch.task_body), FIELD_INTERACTIVE))
        why = "it was an interactive session, with no task of its own";
    else if (followup->recap.task.len == 0)
        why = "its task was erased from the log";
    *out = buffer_str(&followup->recap.task);
    if (why == NULL)
        return ST_OK;
    error_format(err, ST_USAGE, "%s; give a task that says what to do next", why);
    return blame(followup->run.name, err);
}

/* Empty if the lines of masking_append_placeholders() have none for that name. */
static struct bytes placeholder_of(struct bytes lines, struct bytes name)
{
    for (struct bytes line, first; bytes_take_line(&lines, &line);)
        if (bytes_take_until(&line, ' ', &first) && bytes_equal(first, name))
            return line;
    return bytes_str("");
}

static enum status check_same_secret(struct bytes name, struct bytes before, struct bytes now,
                                     struct error *err)
{
    struct bytes old = placeholder_of(before, name), new = placeholder_of(now, name);
    if (old.len == 0)
        return error_set(err, ST_USAGE,
                         "its patch was withheld, and its record does not tell whether --secret "
                         "%.*s still has the same value. " START_ANEW,
                         BYTES_ARG(name));
    if (new.len == 0)
        return error_set(err, ST_USAGE,
                         "its patch was withheld, and may hold a secret: give --secret %.*s again",
                         BYTES_ARG(name));
    if (!bytes_equal(old, new))
        return error_set(err, ST_USAGE,
                         "its patch was withheld, and --secret %.*s has another value now, so this "
                         "run might publish the old one. " START_ANEW,
                         BYTES_ARG(name));
    return ST_OK;
}

/* Without each of the same values, this run would publish what the earlier one kept back. */
static enum status check_same_secrets(const struct followup *followup,
                                      const struct options *options, struct secrets *secrets,
                                      struct error *err)
{
    struct bytes names;
    struct dcbor_cursor cursor;
    struct dcbor_item name;
    if (!dcbor_find(buffer_view(&followup->run.patch.task_body), FIELD_SECRETS, &names) ||
        !dcbor_open(names, DCBOR_ARRAY, &cursor))
        return ST_OK;
    struct buffer now = {0};
    masking_append_placeholders(options, secrets, &now);
    enum status st = buffer_check(&now, err);
    for (struct bytes value; st == ST_OK && dcbor_next(&cursor, NULL, &value);)
        if (dcbor_as(value, DCBOR_TEXT, &name))
            st = check_same_secret(name.string, buffer_view(&followup->recap.placeholders),
                                   buffer_view(&now), err);
    buffer_free(&now);
    return st;
}

/* The new patch is screened like any other, so this run must know the secret too. That of an
 * interrupted run is withheld unread, and need not hold one. */
static enum status load_withheld(struct followup *followup, const struct options *options,
                                 struct secrets *secrets, struct error *err)
{
    struct verified_run *run = &followup->run;
    struct recorded_patch *patch = &run->patch;
    struct buffer masked = {0};
    enum status st = verified_run_load_withheld(run, options_home(options), err);
    if (st == ST_OK)
        st = check_same_secrets(followup, options, secrets, err);
    if (st == ST_OK)
        st = secrets_mask(secrets, buffer_view(&patch->diff), &masked, err);
    if (st == ST_OK && strcmp(run->status, run_status_name(RUN_INTERRUPTED)) != 0 &&
        bytes_equal(buffer_view(&masked), buffer_view(&patch->diff)) &&
        strstr(buffer_str(&masked), "[masked:") == NULL)
        st = error_set(err, ST_USAGE,
                       "its patch was withheld for a secret that this run does not find in it, and "
                       "so might publish. " START_ANEW);
    buffer_free(&masked);
    return st;
}

static enum status describe(struct followup *followup, struct secrets *secrets, struct error *err)
{
    const struct verified_run *run = &followup->run;
    struct buffer *text = &followup->text;
    if (recap_tasks(&followup->recap, run->name, secrets, &followup->tasks, err) != ST_OK)
        return error_status(err);
    buffer_append(text, buffer_view(&followup->tasks));
    if (recap_work(&followup->recap, run->status, secrets, text, err) != ST_OK)
        return error_status(err);
    buffer_append_str(text, run->patch.diff.len > 0 ? "\nIts patch is applied in the workspace."
                                                    : "\nIt left no patch.");
    if (run->patch.omitted > 0)
        buffer_append_str(text, " Some of its changes did not fit in a patch, and are missing.");
    buffer_append_str(text, " Ignored files that it made, such as installed packages, are gone, as "
                            "are its processes and its files outside the workspace.\n");
    return buffer_check(text, err);
}

enum status followup_attach(struct followup *followup, struct run_settings *settings,
                            struct error *err)
{
    const struct options *options = settings->options;
    struct verified_run *run = &followup->run;
    struct secrets *secrets = NULL; /* Anew, as the project's settings may name more. */
    enum status st =
        masking_open(options, destination_signer(followup->log->destination), &secrets, err);
    if (st == ST_OK && settings->workspace != NULL)
        st = project_check(settings->workspace, run, options, signer_of(followup).text, err);
    if (st == ST_OK && run->patch.withheld)
        st = load_withheld(followup, options, secrets, err);
    if (st == ST_OK)
        st = describe(followup, secrets, err);
    secrets_close(secrets);
    run_close(followup->log);
    followup->log = NULL;
    if (st != ST_OK)
        return blame(run->name, err);
    settings->followup = followup;
    return ST_OK;
}

enum status run_carry_patch(struct run *run, struct error *err)
{
    const struct followup *followup = run->settings->followup;
    struct bytes diff = buffer_view(&followup->run.patch.diff);
    bool applied_already = false;
    run_say(run, "continuing %s", earlier_text(&followup->earlier).text);
    output_say_caveats(&followup->run);
    if (diff.len == 0)
        return ST_OK;
    struct path runs = path_parent(recorder_folder(run->recorder));
    lookalikes_carry(run->lookalikes, path_join(runs.text, followup->run.name).text, diff);
    const struct copy_installation installation = {
        .copy = workspace_path(run->start.workspace),
        .scratch = path_join(recorder_folder(run->recorder), SNAPSHOT_SCRATCH_FOLDER),
        .owner = {sandbox_owner().uid, sandbox_owner().gid},
        .diff = diff,
    };
    if (patch_install_in_copy(&installation, &run->carried, &applied_already, err) != ST_OK)
        return blame(followup->run.name, err);
    if (applied_already)
        program_say("the patch of run %s is in the folder already, so the new patch will hold only "
                    "this run's work",
                    followup->run.name);
    return ST_OK;
}

void followup_close(struct followup *followup)
{
    run_close(followup->log);
    options_free(followup->options);
    recorded_patch_free(&followup->run.patch);
    recap_free(&followup->recap);
    buffer_free(&followup->tasks);
    buffer_free(&followup->text);
}
