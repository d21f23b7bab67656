/* Connects a run to its log: reaching it, claiming a name, saving and delivering. */
#include "run/state.h"

#include "run/cancel.h"
#include "run/masking.h"
#include "run/recovery.h"
#include "run/room.h"

#include <poll.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* Progress is reported from the sender's thread too. A process has one run. */
static pthread_mutex_t progress_lock = PTHREAD_MUTEX_INITIALIZER;

static void report_progress(const struct run *run)
{
    pthread_mutex_lock(&progress_lock);
    if (run->settings->watch != NULL)
        run->settings->watch(run);
    pthread_mutex_unlock(&progress_lock);
}

/* On the sender's thread. The seal's delivery is left to run_deliver(), so that no report can come
 * after the one of how the run ended. */
static void report_delivery(void *context)
{
    const struct run *run = context;
    pthread_mutex_lock(&progress_lock);
    if (run->settings->watch != NULL && !recorder_totals(run->recorder).sealed)
        run->settings->watch(run);
    pthread_mutex_unlock(&progress_lock);
}

/* Whoever reads stderr may have stopped, as a pager does. The thread that records evidence must not
 * wait for that reader, so it leaves the rows to a later call. */
static void show_new_rows(struct run *run, bool may_wait)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    struct buffer line = {0};
    if (run->settings->quiet || (may_wait ? pthread_mutex_lock : pthread_mutex_trylock)(&lock) != 0)
        return;
    while (run->rows_shown < recorder_row_count(run->recorder) &&
           (may_wait || poll(&output, 1, 0) > 0)) {
        buffer_clear(&line);
        recorder_row(run->recorder, run->rows_shown++, &line);
        fprintf(stderr, "  %s\n", buffer_str(&line));
    }
    pthread_mutex_unlock(&lock);
    buffer_free(&line);
}

enum status run_reach_log(struct run *run, struct error *err)
{
    const struct options *options = run->settings->options;
    const struct retry_policy policy = {run->settings->log_wait_ms, false, cancel_requested};
    sandbox_claim_cgroup(run->settings->backend); /* The embedded log is a child that lasts. */
    if (options_home(options) != NULL)
        room_reclaim(options_home(options));
    enum status st = destination_open(options, &run->destination, err);
    if (st == ST_OK)
        st = masking_open(options, destination_signer(run->destination), &run->secrets, err);
    if (st == ST_OK)
        st = destination_check(run->destination, &policy, err);
    if (st == ST_UNAVAILABLE)
        return error_wrap(err, "nothing was run, as the log is down (--log-wait waits longer)");
    return st == ST_OK ? recovery_finish_runs(run->destination, run->secrets, &policy, err) : st;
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
    if (st == ST_CONFLICT)
        return error_set(err, ST_USAGE, "--run-id is taken: %s", err->message);
    return st == ST_OK ? recorder_start_sender(run->recorder, report_delivery, run, err) : st;
}

enum status run_save(struct run *run, struct error *err)
{
    enum status st = recorder_sync(run->recorder, err);
    show_new_rows(run, false);
    report_progress(run);
    return st;
}

enum status run_deliver(struct run *run, const struct retry_policy *policy, struct error *err)
{
    enum status st = recorder_deliver(run->recorder, policy, err);
    if (st == ST_OK)
        show_new_rows(run, true);
    report_progress(run);
    if (st == ST_OK || st == ST_UNAVAILABLE || st == ST_FULL)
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
