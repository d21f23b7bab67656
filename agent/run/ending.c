/* Ends a run: the patch, the seal, their delivery and the wait for witnesses. */
#include "run/state.h"

#include "run/cancel.h"
#include "run/closing.h"
#include "run/evidence.h"

#include <string.h>

#define CANCELLED_PATIENCE_MS 3000

const char *run_status_name(enum run_status status)
{
    static const char *const names[] = {"done", "failed", "cancelled", "interrupted"};
    return names[status];
}

/* A run whose work is not in its record is not done. */
static void save_patch(struct run *run)
{
    struct saved_patch saved;
    struct error err;
    if (closing_add_patch(run->recorder, run->secrets, false, &saved, &err) != ST_OK) {
        buffer_printf(&run->reason, "%s%s", run->reason.len > 0 ? "; " : "", err.message);
        if (run->ending.status == RUN_DONE)
            run->ending.status = RUN_FAILED;
    }
    run->ending.changed_files = saved.files;
    run->ending.patch_withheld = saved.withheld;
}

/* Nor is one whose sandbox had to be halted, which the reason may say already. */
static void close_sandbox(struct run *run)
{
    struct error err;
    if (run_close_sandbox(run, &err) == ST_OK || strstr(buffer_str(&run->reason), err.message))
        return;
    buffer_printf(&run->reason, "%s%s", run->reason.len > 0 ? "; " : "", err.message);
    if (run->ending.status == RUN_DONE)
        run->ending.status = RUN_FAILED;
}

static enum status seal(struct run *run, struct bytes answer, struct error *err)
{
    close_sandbox(run);
    enum status st = run_mask(run, answer, &run->answer, err);
    run_fit_blob(&run->answer);
    if (st == ST_OK)
        st = evidence_of_secrets(run, 0, err);
    if (st == ST_OK && run->start.workspace != NULL)
        save_patch(run);
    if (st == ST_OK)
        st = recorder_seal(run->recorder, run_status_name(run->ending.status),
                           buffer_str(&run->reason), buffer_view(&run->answer), err);
    if (st == ST_OK)
        st = closing_clear(run->recorder, err);
    run->ended = st == ST_OK;
    return st;
}

/* A signal ends the wait for a log that is down; the seal is safe in the spool by now. */
static enum status deliver(struct run *run, struct error *err)
{
    const struct patience unhurried = {PATIENCE_FOREVER, false, cancel_requested};
    const struct patience hurried = {CANCELLED_PATIENCE_MS, false, cancel_repeated};
    bool cancelled = cancel_requested();
    enum status st = run_deliver(run, cancelled ? &hurried : &unhurried, err);
    if (st != ST_OK)
        return st;
    run->ending.sealed = true;
    return destination_await_witnesses(run->destination, &recorder_chain(run->recorder)->head,
                                       cancelled ? cancel_repeated : cancel_requested, err);
}

enum status run_end(struct run *run, enum run_status status, const char *reason,
                    struct bytes answer, struct error *err)
{
    run->ending.status = status;
    struct bytes given = bytes_str(reason != NULL ? reason : "");
    if (status == RUN_CANCELLED)
        buffer_printf(&run->reason, "%s%s", cancel_cause_text(cancel_cause()),
                      given.len > 0 ? ", " : "");
    enum status st = run_mask(run, given, &run->reason, err);
    if (st != ST_OK || run->rejected || recorder_chain(run->recorder)->commits == 0)
        return st;
    st = seal(run, answer, err);
    if (st != ST_OK)
        return error_wrap(err, "run %s is not sealed; the next start will do that", run_name(run));
    if (run->log_failed)
        return error_set(err, ST_INVALID, "the rest of run %s stays in %s/" RECORDER_SPOOL_FOLDER,
                         run_name(run), destination_home(run->destination));
    st = deliver(run, err);
    if (st == ST_UNAVAILABLE)
        return error_wrap(err, "the end of run %s is spooled, and the next start will deliver it",
                          run_name(run));
    return st;
}

enum status run_end_in_failure(struct run *run, struct bytes answer, struct error *err)
{
    /* A wait that a signal cut short fails with ST_UNAVAILABLE. Any other failure is the reason. */
    const struct error failure = *err;
    bool cancelled = run_cancelled(run) && failure.status == ST_UNAVAILABLE;
    enum status st =
        run_end(run, cancelled ? RUN_CANCELLED : RUN_FAILED, failure.message, answer, err);
    if (run->ending.sealed)
        return st;
    if (st == ST_OK) /* The run never began. */
        return error_set(err, failure.status, "%s", failure.message);
    return error_wrap(err, "%s", failure.message);
}

struct run_ending run_ending(const struct run *run)
{
    struct run_ending ending = run->ending;
    ending.reason = buffer_view(&run->reason);
    ending.answer = buffer_view(&run->answer);
    ending.rows = buffer_view(recorder_rows(run->recorder));
    return ending;
}
