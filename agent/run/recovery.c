#include "run/recovery.h"

#include "base/program.h"
#include "record/forward.h"
#include "run/closing.h"
#include "run/masking.h"
#include "run/trash.h"

#include <inttypes.h>
#include <unistd.h>

#define UNSEALED_WAIT_MS 3000

/* What file_create() and file_replace() leave if they are cut short. */
static void remove_drafts(const char *folder)
{
    struct strings drafts = {0};
    struct error ignored;
    if (folder_list(folder, FILE_DRAFT_SUFFIX, &drafts, &ignored) == ST_OK)
        for (size_t i = 0; i < drafts.count; i++)
            unlink(path_join(folder, drafts.items[i]).text);
    strings_free(&drafts);
}

/* Says only what is known: from the agent itself, or from whoever saw it die. */
static void append_cause(struct recorder *recorder, struct buffer *fact, struct buffer *whole)
{
    buffer_append_str(whole, recorder_why_unsealed(recorder));
    if (whole->len > 0) {
        buffer_append_str(fact, "the agent could not seal the run");
        return;
    }
    if (!closing_read_cause(recorder_folder(recorder), whole))
        buffer_append_str(whole, "the agent ended for an unknown cause (such as a kill, a crash or "
                                 "a power cut)");
    buffer_append(fact, buffer_view(whole));
}

static void append_unfinished(const struct chain *chain, struct buffer *out)
{
    uint64_t unfinished = chain->steps > chain->results ? chain->steps - chain->results : 0;
    if (unfinished == 1)
        buffer_printf(out, ", in step %" PRIu64 ", which may have run in part",
                      chain->unfinished_sum);
    else if (unfinished > 1)
        buffer_printf(out, ", in %" PRIu64 " steps, which may have run in part", unfinished);
    if (chain->in_background > 0)
        buffer_printf(out, "; the background processes of %" PRIu64 " step%s were not seen to end",
                      chain->in_background, chain->in_background == 1 ? "" : "s");
}

static enum status seal_interrupted(struct recorder *recorder, struct secrets *secrets,
                                    struct error *err)
{
    const struct chain chain = recorder_totals(recorder);
    struct buffer fact = {0}, whole = {0};
    struct saved_patch saved;
    append_cause(recorder, &fact, &whole);
    append_unfinished(&chain, &fact);
    append_unfinished(&chain, &whole);
    if (closing_check_copy(recorder_folder(recorder), err) != ST_OK ||
        closing_add_patch(recorder, secrets, chain.has_secrets, NULL, &saved, err) != ST_OK) {
        buffer_append_str(&fact, "; " REASON_PATCH_FAILED);
        buffer_printf(&whole, "; %s", err->message);
    }
    const struct reason reason = {buffer_str(&fact), buffer_str(&whole)};
    enum status st = recorder_seal(recorder, "interrupted", reason, bytes_str(""), err);
    buffer_free(&fact);
    buffer_free(&whole);
    return st;
}

static enum status finish_sandboxed(struct recorder *recorder, struct secrets *secrets,
                                    const struct retry_policy *policy, struct error *err)
{
    const struct chain chain = recorder_totals(recorder);
    remove_drafts(recorder_folder(recorder));
    if (chain.commits == 0)
        return trash_discard_copy(recorder_folder(recorder), err);
    bool was_cut = !chain.sealed;
    enum status st = was_cut ? seal_interrupted(recorder, secrets, err) : ST_OK;
    if (st == ST_OK)
        st = closing_clear(recorder, err);
    if (st == ST_OK)
        st = recorder_deliver(recorder, policy, err);
    if (st == ST_OK)
        program_say(was_cut ? "run %s was cut short; it is now sealed as interrupted"
                            : "delivered the rest of run %s",
                    recorder_run(recorder));
    /* The name was someone else's all along, so no receipt ever came and no step ran. */
    if (st == ST_CONFLICT && recorder_delivered(recorder) == 0) {
        recorder_discard(recorder);
        return ST_OK;
    }
    return st;
}

/* For a run that cannot be sealed now: its findings should not wait for that. */
static void deliver_unsealed(const struct recorder_config *config,
                             const struct retry_policy *policy)
{
    /* The wait is short, because the log may be out of room for the same reason. */
    const struct retry_policy brief = {UNSEALED_WAIT_MS, true, policy->give_up};
    struct recorder *recorder;
    struct error err;
    if (recorder_open(config, &recorder, &err) == ST_OK &&
        recorder_deliver(recorder, &brief, &err) == ST_OK)
        program_say("run %s is delivered as far as it is spooled", config->run);
    recorder_close(recorder);
}

static enum status finish_run(const struct recorder_config *config, struct secrets *secrets,
                              const struct retry_policy *policy, struct error *err)
{
    struct recorder *recorder;
    enum status st = recorder_open(config, &recorder, err);
    if (st == ST_CONFLICT || st == ST_NOT_FOUND || st == ST_USAGE)
        return ST_OK; /* It is alive, or was just finished, or is no run. */
    if (st == ST_MALFORMED)
        return forward_run(config->destination, config->run, policy, err);
    if (st != ST_OK)
        return st;
    bool reported = recorder_totals(recorder).reported;
    if (!reported)
        st = finish_sandboxed(recorder, secrets, policy, err);
    recorder_close(recorder);
    if (reported)
        st = forward_run(config->destination, config->run, policy, err);
    else if (st == ST_FULL)
        deliver_unsealed(config, policy);
    return st == ST_OK ? ST_OK : error_wrap(err, "run %s", config->run);
}

enum status recovery_finish_runs(struct destination *destination, struct secrets *secrets,
                                 const struct retry_policy *policy, struct error *err)
{
    struct path folder = path_join(destination_home(destination), RECORDER_SPOOL_FOLDER);
    struct strings names = {0};
    enum status st = path_exists(folder.text) ? folder_list(folder.text, "", &names, err) : ST_OK;
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        const struct recorder_config config = {destination, masking_masker(secrets), &io_system,
                                               names.items[i], RECORDER_ADOPT};
        st = finish_run(&config, secrets, policy, err);
        if (st != ST_OK && st != ST_UNAVAILABLE && st != ST_INVALID) {
            program_say("left in %s: %s", folder.text, err->message);
            st = ST_OK;
        }
    }
    strings_free(&names);
    struct secret_uses of_other_runs;
    secrets_take_uses(secrets, &of_other_runs);
    return st;
}
