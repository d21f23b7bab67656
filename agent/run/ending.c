/* Ends a run: the check, the patch, the seal, their delivery and the wait for witnesses. */
#include "run/state.h"

#include "core/text.h"
#include "run/cancel.h"
#include "run/changes.h"
#include "run/check.h"
#include "run/closing.h"
#include "run/evidence.h"
#include "run/room.h"

#include <string.h>

#define CANCELLED_WAIT_MS 3000

const char *run_status_name(enum run_status status)
{
    static const char *const names[] = {"done", "failed", "cancelled", "interrupted"};
    return names[status];
}

static void append_once(struct buffer *reason, const char *text)
{
    if (strstr(buffer_str(reason), text) == NULL)
        buffer_printf(reason, "%s%s", reason->len > 0 ? "; " : "", text);
}

/* Adds to the reason, unless it says so already. A run whose record lacks something is not done. */
static void add_failure(struct run *run, const char *fact, const struct error *err)
{
    append_once(&run->reason_fact, fact);
    append_once(&run->reason, err->message);
    if (run->ending.status == RUN_DONE)
        run->ending.status = RUN_FAILED;
}

static void fit_answer(struct run *run)
{
    static const char mark[] = "\n[... cut, as the disk is full ...]\n";
    struct error full;
    if (recorder_reserve(run->recorder, run->answer.len, &full) != ST_FULL)
        return;
    run->answer.len = utf8_cut(buffer_view(&run->answer), recorder_room(run->recorder)).len;
    buffer_append_str(&run->answer, mark); /* The seal's own room holds it. */
}

static enum status seal(struct run *run, struct bytes answer, struct error *err)
{
    struct error failure;
    struct saved_patch saved = {0};
    if (run_close_sandbox(run, &failure) != ST_OK)
        add_failure(run, REASON_OWN_FAILURE, &failure);
    room_release(recorder_folder(run->recorder));
    /* The patch may take long, and the last result must not wait for it. On a full disk it has to.
     */
    if (run->start.workspace != NULL && run_save(run, &failure) != ST_OK &&
        failure.status != ST_FULL)
        add_failure(run, REASON_OWN_FAILURE, &failure);
    struct tree listing = {0};
    if (run_changes_record_unseen(run->changes, &listing, &failure) != ST_OK)
        add_failure(run, REASON_OWN_FAILURE, &failure);
    enum status st = run_mask(run, answer, &run->answer, err);
    run_fit_blob(&run->answer);
    if (st == ST_OK)
        st = evidence_of_secrets(run, 0, err);
    if (st == ST_OK && run->start.workspace != NULL &&
        closing_add_patch(run->recorder, run->secrets, false, &listing, &saved, &failure) != ST_OK)
        add_failure(run, REASON_PATCH_FAILED, &failure);
    tree_free(&listing);
    run->ending.changed_files = saved.files;
    run->ending.patch_needs_force = saved.needs_force;
    if (run->answer.len > 0)
        fit_answer(run);
    if (st == ST_OK)
        st = recorder_seal(run->recorder, run_status_name(run->ending.status),
                           (struct reason){buffer_str(&run->reason_fact), buffer_str(&run->reason)},
                           buffer_view(&run->answer), err);
    if (st == ST_OK)
        st = closing_clear(run->recorder, err);
    run->ended = st == ST_OK;
    return st;
}

/* A signal ends the wait for a log that is down; the seal is safe in the spool by now. */
static enum status deliver(struct run *run, struct error *err)
{
    const struct retry_policy forever = {RETRY_FOREVER, false, cancel_requested};
    const struct retry_policy briefly = {CANCELLED_WAIT_MS, false, cancel_repeated};
    bool cancelled = cancel_requested();
    enum status st = run_deliver(run, cancelled ? &briefly : &forever, err);
    if (st != ST_OK)
        return st;
    run->ending.sealed = true;
    const struct chain chain = recorder_totals(run->recorder);
    return destination_await_witnesses(run->destination, &chain.head,
                                       cancelled ? cancel_repeated : cancel_requested, err);
}

static void begin_clause(struct buffer *reason, enum run_status status, const char *text)
{
    buffer_append_str(reason, reason->len > 0 ? "; " : "");
    if (status == RUN_CANCELLED)
        buffer_printf(reason, "%s%s", cancel_cause_text(cancel_cause()), *text ? ", " : "");
}

/* Appends to the reason, masked. For RUN_CANCELLED, `reason` only says when. */
static enum status set_status(struct run *run, enum run_status status, struct reason reason,
                              struct error *err)
{
    const char *fact = reason.fact != NULL ? reason.fact : "";
    const char *whole = reason.whole != NULL ? reason.whole : fact;
    run->ending.status = status;
    begin_clause(&run->reason_fact, status, fact);
    buffer_append_str(&run->reason_fact, fact);
    begin_clause(&run->reason, status, whole);
    return run_mask(run, bytes_str(whole), &run->reason, err);
}

/* Work that failed is checked too: its patch is kept, and the user wants to know its worth. */
static bool check_is_due(const struct run *run)
{
    enum run_status status = run->ending.status;
    if (run_check_command(run).len == 0 || run->ending.checked || run->own_failure)
        return false;
    return status == RUN_DONE || (status == RUN_FAILED && run_totals(run).steps > 0);
}

/* A run that has a check is done only if that has passed. */
static enum status finish_check(struct run *run, struct error *err)
{
    struct run_result result = {0};
    struct error failure;
    enum status st = ST_OK;
    if (check_is_due(run) && run_check(run, &result, &failure) != ST_OK) {
        st = set_status(run, RUN_FAILED, (struct reason){REASON_OWN_FAILURE, failure.message}, err);
    } else if (result.cancelled) {
        st = set_status(
            run, RUN_CANCELLED,
            (struct reason){.fact = result.refused ? "before the check" : "in the check"}, err);
    } else if (run->ending.checked && run->ending.check_status != 0) {
        run_say_check_output(run, &result);
        error_format(&failure, ST_INVALID, "the check failed: %s", buffer_str(&run->check.why));
        add_failure(run, failure.message, &failure);
    }
    run_result_free(&result);
    return st;
}

enum status run_end(struct run *run, enum run_status status, struct reason reason,
                    struct bytes answer, struct error *err)
{
    enum status st = set_status(run, status, reason, err);
    if (st == ST_OK)
        st = finish_check(run, err);
    if (run->rejected)
        room_release(recorder_folder(run->recorder));
    if (st != ST_OK || run->rejected || recorder_totals(run->recorder).commits == 0)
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
    run->own_failure = true;
    bool cancelled = run_cancelled(run) && failure.status == ST_UNAVAILABLE;
    const struct reason reason = {cancelled ? "" : REASON_OWN_FAILURE, failure.message};
    enum status st = run_end(run, cancelled ? RUN_CANCELLED : RUN_FAILED, reason, answer, err);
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
    return ending;
}

void run_append_rows(const struct run *run, struct buffer *out)
{
    for (size_t i = 0; i < recorder_row_count(run->recorder); i++) {
        buffer_append_str(out, "  ");
        recorder_row(run->recorder, i, out);
        buffer_append_str(out, "\n");
    }
}
