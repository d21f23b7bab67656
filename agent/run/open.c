/* Sets a run up, checking first what needs no change on disk; and takes it down. */
#include "run/state.h"

#include "base/program.h"
#include "run/cancel.h"
#include "run/changes.h"
#include "run/exchanges.h"
#include "workspace/unsynced.h"

#include <stdlib.h>

static enum status load_files(struct run *run, const struct sandbox_config *config,
                              struct error *err)
{
    const struct run_settings *settings = run->settings;
    enum status st = tools_open(settings->tools, &run->tools, err);
    if (st == ST_OK)
        st = tools_keep_out(run->tools, config->hidden, config->hidden_count, err);
    if (st != ST_OK || settings->heuristics == HEURISTICS_OFF)
        return st;
    st = heuristics_load_rules(settings->options, &run->rules, err);
    return st == ST_OK ? taint_open(TAINT_DEFAULT_BUDGET_BYTES, &run->taint, err) : st;
}

static bool is_committed(void *committed, struct bytes text)
{
    return committed_holds(committed, text);
}

static enum status open_lookalikes(struct run *run, struct error *err)
{
    const char *folder = run->start.workspace != NULL ? recorder_folder(run->recorder) : NULL;
    run->lookalikes = lookalikes_open(run->secrets, folder);
    return run->lookalikes != NULL ? ST_OK : error_no_memory(err);
}

enum status run_open(const struct run_settings *settings, struct run **out, struct error *err)
{
    *out = NULL;
    struct run *run = calloc(1, sizeof *run);
    if (run == NULL)
        return error_no_memory(err);
    run->settings = settings;
    enum status st = confinement_load(settings, &run->confinement, err);
    if (st == ST_OK)
        st = load_files(run, &run->confinement.config, err);
    if (st == ST_OK)
        st = cancel_install(err);
    if (st == ST_OK)
        st = run_reach_log(run, err);
    if (st == ST_OK && settings->agent != NULL)
        st = exchanges_open(run, &run->exchanges, err);
    if (st == ST_OK)
        st = run_claim_name(run, err);
    if (st == ST_OK && settings->workspace != NULL)
        st = run_copy_workspace(run, &run->confinement.config, err);
    if (st == ST_OK)
        st = open_lookalikes(run, err);
    if (st == ST_OK && settings->followup != NULL)
        st = run_carry_patch(run, err);
    if (st == ST_OK && run->start.workspace != NULL)
        st = run_changes_open(run, err);
    if (st == ST_OK && run->start.committed != NULL)
        secrets_excuse(run->secrets, is_committed, run->start.committed);
    if (st == ST_OK)
        st = run_open_sandbox(run, err);
    if (st == ST_OK && run->start.workspace != NULL)
        st = syncer_start(recorder_folder(run->recorder), UNSYNCED_DELAY_MS, &run->syncer, err);
    if (cancel_requested())
        st = error_set(err, ST_UNAVAILABLE, "cancelled before the run began");

    if (st == ST_OK)
        *out = run;
    else
        run_close(run);
    return st;
}

void run_close(struct run *run)
{
    if (run == NULL)
        return;
    struct error err;
    if (run_close_sandbox(run, &err) != ST_OK)
        program_say("warning: %s", err.message);
    run_changes_close(run->changes);
    exchanges_close(run->exchanges);
    syncer_stop(run->syncer);
    if (run->start.workspace != NULL)
        run_release_workspace(run);
    if (run->rejected)
        recorder_discard(run->recorder);
    confinement_free(&run->confinement);
    patch_start_free(&run->start);
    recorder_close(run->recorder);
    lookalikes_close(run->lookalikes);
    secrets_close(run->secrets);
    destination_close(run->destination);
    taint_close(run->taint);
    rules_close(run->rules);
    for (size_t i = 0; i < run->pinned_count; i++)
        tool_check_free(&run->pinned[i]);
    free(run->pinned);
    tools_close(run->tools);
    run_free_check(run);
    buffer_free(&run->task);
    strings_free(&run->carried);
    buffer_free(&run->reason);
    buffer_free(&run->reason_fact);
    buffer_free(&run->answer);
    strings_free(&run->refusals.unlisted);
    strings_free(&run->refusals.bypassed);
    free(run);
}
