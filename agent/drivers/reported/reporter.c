#include "drivers/reported/reporter.h"

#include "base/program.h"
#include "record/forward.h"
#include "run/masking.h"

enum status reporter_open(const struct options *options, const char *command, bool quietly,
                          struct reporter *out, struct error *err)
{
    *out = (struct reporter){.options = options, .command = command};
    enum status st = masking_check(options, err);
    if (st == ST_OK)
        st = quietly ? destination_open_quietly(options, &out->destination, err)
                     : destination_open(options, &out->destination, err);
    if (st == ST_OK)
        st = masking_open(options, destination_signer(out->destination), &out->secrets, err);
    return st;
}

void reporter_close(struct reporter *reporter)
{
    secrets_close(reporter->secrets);
    destination_close(reporter->destination);
    *reporter = (struct reporter){0};
}

static enum status open_run(const struct reporter *reporter, const char *run, struct recorder **out,
                            struct error *err)
{
    const struct recorder_config config = {reporter->destination, masking_masker(reporter->secrets),
                                           &io_system, run, RECORDER_REPORT};
    return recorder_open(&config, out, err);
}

enum status reporter_lock(const struct reporter *reporter, const char *run, struct recorder **out,
                          struct error *err)
{
    enum status st = open_run(reporter, run, out, err);
    if (st == ST_OK && recorder_totals(*out).sealed) {
        recorder_close(*out);
        *out = NULL;
        st = ST_CONFLICT;
    }
    if (st == ST_CONFLICT)
        return error_set(err, st, "run %s takes no reports: it is sandboxed, or sealed", run);
    return st == ST_DENIED ? error_recast(err, ST_CONFLICT) : st;
}

struct record reporter_task(const struct reporter *reporter)
{
    struct record task = {.kind = KIND_TASK};
    fields_str(&task.body, FIELD_AGENT, NIGHTLOG_VERSION);
    fields_str(&task.body, FIELD_COMMAND, reporter->command);
    fields_bool(&task.body, FIELD_REPORTED, true);
    return task;
}

enum status reporter_begin(const struct reporter *reporter, struct recorder *recorder,
                           struct error *err)
{
    if (recorder_totals(recorder).commits > 0)
        return ST_OK;
    struct record task = reporter_task(reporter);
    return recorder_add(recorder, &task, NULL, err);
}

/* Discards a run that the log refused, unless another caller has added to it: that caller may have
 * been told that its lines are safe. */
static bool withdraw(const struct reporter *reporter, const struct delivery *delivery)
{
    struct recorder *recorder;
    struct error ignored;
    if (delivery->own_head == NULL || open_run(reporter, delivery->run, &recorder, &ignored))
        return false;
    const struct chain chain = recorder_totals(recorder);
    bool is_ours = recorder_delivered(recorder) == 0 && hash_equal(&chain.head, delivery->own_head);
    if (is_ours)
        recorder_discard(recorder);
    recorder_close(recorder);
    return is_ours;
}

enum status reporter_deliver(const struct reporter *reporter, struct delivery *delivery,
                             const struct retry_policy *policy, struct error *err)
{
    enum status st = forward_run(reporter->destination, delivery->run, policy, err);
    if (st != ST_CONFLICT && st != ST_DENIED)
        return st;
    delivery->withdrawn = withdraw(reporter, delivery);
    if (st == ST_CONFLICT ||
        (delivery->withdrawn && destination_has_run(reporter->destination, delivery->run)))
        return error_set(err, ST_CONFLICT,
                         "run %s takes no reports from here: the log has another run of that name",
                         delivery->run);
    return st;
}
