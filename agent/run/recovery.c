#include "run/recovery.h"

#include "base/program.h"
#include "record/forward.h"
#include "run/closing.h"
#include "run/masking.h"
#include "workspace/patch.h"

#include <inttypes.h>
#include <unistd.h>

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

static enum status seal_interrupted(struct recorder *recorder, struct secrets *secrets,
                                    struct error *err)
{
    const struct chain *chain = recorder_chain(recorder);
    struct buffer reason = {0};
    struct saved_patch saved;
    buffer_append_str(&reason, "the agent was killed, or its machine stopped");
    if (chain->steps > chain->results)
        buffer_printf(&reason, ", in step %" PRIu64 ", which may have run in part", chain->steps);
    if (closing_add_patch(recorder, secrets, chain->has_secrets, &saved, err) != ST_OK)
        buffer_printf(&reason, "; %s", err->message);
    enum status st =
        recorder_seal(recorder, "interrupted", buffer_str(&reason), bytes_str(""), err);
    buffer_free(&reason);
    return st;
}

static enum status finish_sandboxed(struct recorder *recorder, struct secrets *secrets,
                                    const struct patience *patience, struct error *err)
{
    const struct chain *chain = recorder_chain(recorder);
    remove_drafts(recorder_folder(recorder));
    if (chain->commits == 0)
        return patch_discard(recorder_folder(recorder), err);
    bool was_cut = !chain->sealed;
    enum status st = was_cut ? seal_interrupted(recorder, secrets, err) : ST_OK;
    if (st == ST_OK)
        st = closing_clear(recorder, err);
    if (st == ST_OK)
        st = recorder_deliver(recorder, patience, err);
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

static enum status finish_run(const struct recorder_config *config, struct secrets *secrets,
                              const struct patience *patience, struct error *err)
{
    struct recorder *recorder;
    enum status st = recorder_open(config, &recorder, err);
    if (st == ST_CONFLICT || st == ST_NOT_FOUND || st == ST_USAGE)
        return ST_OK; /* It is alive, or was just finished, or is no run. */
    if (st != ST_OK)
        return st;
    bool reported = recorder_chain(recorder)->reported;
    if (!reported)
        st = finish_sandboxed(recorder, secrets, patience, err);
    recorder_close(recorder);
    if (reported)
        st = forward_run(config->destination, config->run, patience, err);
    return st == ST_OK ? ST_OK : error_wrap(err, "run %s", config->run);
}

enum status recovery_finish_runs(struct destination *destination, struct secrets *secrets,
                                 const struct patience *patience, struct error *err)
{
    struct path folder = path_join(destination_home(destination), RECORDER_SPOOL_FOLDER);
    struct strings names = {0};
    enum status st = path_exists(folder.text) ? folder_list(folder.text, "", &names, err) : ST_OK;
    for (size_t i = 0; st == ST_OK && i < names.count; i++) {
        const struct recorder_config config = {destination, masking_masker(secrets), &io_system,
                                               names.items[i], RECORDER_ADOPT};
        st = finish_run(&config, secrets, patience, err);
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
