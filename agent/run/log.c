/* A run's dealings with its log: reaching it, claiming a name, saving and delivering. */
#include "run/state.h"

#include "run/cancel.h"
#include "run/masking.h"
#include "run/recovery.h"

#include <sodium.h>
#include <stdio.h>
#include <time.h>

enum status run_reach_log(struct run *run, struct error *err)
{
    const struct options *options = run->settings->options;
    const struct patience patience = {run->settings->log_wait_ms, false, cancel_requested};
    sandbox_claim_cgroup(run->settings->backend); /* The embedded log is a child that lasts. */
    enum status st = destination_open(options, &run->destination, err);
    if (st == ST_OK)
        st = masking_open(options, destination_signer(run->destination), &run->secrets, err);
    if (st == ST_OK)
        st = destination_check(run->destination, &patience, err);
    if (st == ST_UNAVAILABLE)
        return error_wrap(err, "nothing was run, as the log is down (--log-wait waits longer)");
    return st == ST_OK ? recovery_finish_runs(run->destination, run->secrets, &patience, err) : st;
}

void run_make_up_name(char *out, size_t size)
{
    time_t now = time(NULL);
    struct tm local = {0};
    localtime_r(&now, &local);
    size_t len = strftime(out, size, "%Y%m%d-%H%M%S", &local);
    snprintf(out + len, size - len, "-%08x", (unsigned)randombytes_random());
}

enum status run_claim_name(struct run *run, struct error *err)
{
    char made_up[RUN_NAME_MAX_BYTES];
    const char *name = run->settings->name;
    if (name == NULL) {
        run_make_up_name(made_up, sizeof made_up);
        name = made_up;
    } else if (destination_has_run(run->destination, name)) {
        return error_set(err, ST_USAGE, "--run-id is taken: the log already has a run %s", name);
    }
    const struct recorder_config config = {run->destination, masking_masker(run->secrets),
                                           &io_system, name, RECORDER_BEGIN};
    enum status st = recorder_open(&config, &run->recorder, err);
    return st == ST_CONFLICT ? error_set(err, ST_USAGE, "--run-id is taken: %s", err->message) : st;
}

enum status run_save(struct run *run, struct error *err)
{
    enum status st =
        run->scripted ? recorder_spool(run->recorder, err) : recorder_sync(run->recorder, err);
    struct bytes rows = buffer_view(recorder_rows(run->recorder));
    struct bytes shown;
    struct bytes row;
    if (bytes_take(&rows, run->rows_shown, &shown))
        run->rows_shown += rows.len;
    while (!run->settings->quiet && bytes_take_line(&rows, &row))
        fprintf(stderr, "  %.*s\n", (int)row.len, (const char *)row.ptr);
    if (run->settings->watch != NULL)
        run->settings->watch(run);
    return st;
}

enum status run_deliver(struct run *run, const struct patience *patience, struct error *err)
{
    enum status st = recorder_deliver(run->recorder, patience, err);
    if (run->settings->watch != NULL)
        run->settings->watch(run);
    if (st == ST_OK || st == ST_UNAVAILABLE)
        return st;
    run->log_failed = true;
    run->rejected =
        recorder_delivered(run->recorder) == 0 && (st == ST_CONFLICT || st == ST_DENIED);
    if (run->rejected && st == ST_CONFLICT)
        return error_set(err, ST_USAGE, "--run-id is taken: the log already has a run %s",
                         run_name(run));
    if (st == ST_DENIED)
        return error_wrap(err, "the log refuses the key %s",
                          vkey_text(signer_public(destination_signer(run->destination))).text);
    return st;
}
