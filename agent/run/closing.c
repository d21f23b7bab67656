#include "run/closing.h"

#include "base/program.h"
#include "run/room.h"
#include "workspace/patch.h"
#include "workspace/snapshot.h"
#include "workspace/withheld.h"

#include <stdio.h>
#include <unistd.h>

#define UNSAVED_FOLDER "unsaved"
#define CAUSE_FILE "cause"
#define CAUSE_HEADER "nightlog-cause 1\n"
#define CAUSE_MAX_BYTES 4096

static enum status add_part(struct recorder *recorder, const struct patch *patch, size_t part,
                            struct error *err)
{
    struct record record = {.kind = "patch"};
    fields_int(&record.body, "files", (int64_t)patch->file_count);
    fields_int(&record.body, "bytes", (int64_t)patch->diff.len);
    if (patch->omitted_count > 0)
        fields_int(&record.body, "omitted", (int64_t)patch->omitted_count);
    if (patch->withheld)
        fields_bytes(&record.body, "withheld", hash_view(&patch->withheld_hash));
    if (patch_part_count(patch) > 1) {
        fields_int(&record.body, "part", (int64_t)part);
        fields_int(&record.body, "parts", (int64_t)patch_part_count(patch));
    }
    struct patch_blob blobs[PATCH_PART_MAX_BLOBS];
    size_t count = patch_part_blobs(patch, part, blobs);
    for (size_t i = 0; i < count; i++)
        record_attach_verbatim(&record, blobs[i].name, blobs[i].content);
    return recorder_add(recorder, &record, NULL, err);
}

static enum status withhold(const char *folder, struct patch *patch, struct error *err)
{
    patch->withheld = true;
    snprintf(patch->withheld_reason, sizeof patch->withheld_reason,
             "the run had secrets, which went with its process");
    return withheld_save(folder, buffer_view(&patch->diff), &patch->withheld_hash, err);
}

static enum status keep_copy(const char *folder, struct error *err)
{
    struct path kept = path_join(folder, UNSAVED_FOLDER);
    if (rename(path_join(folder, SNAPSHOT_COPY_FOLDER).text, kept.text) == 0)
        program_say("the workspace is kept as the steps left it, untrusted, in %s", kept.text);
    return error_wrap(err, "the patch could not be saved");
}

enum status closing_add_patch(struct recorder *recorder, struct secrets *secrets,
                              bool unknown_secrets, struct saved_patch *out, struct error *err)
{
    const char *folder = recorder_folder(recorder);
    struct patch patch = {0};
    room_release(folder);
    enum status st = patch_make(folder, secrets, &patch, err);
    bool has_workspace = st != ST_NOT_FOUND;
    if (st == ST_OK && unknown_secrets && !patch.withheld && patch.diff.len > 0)
        st = withhold(folder, &patch, err);
    size_t parts = patch.file_count + patch.omitted_count > 0 ? patch_part_count(&patch) : 0;
    for (size_t part = 1; st == ST_OK && part <= parts; part++)
        st = add_part(recorder, &patch, part, err);
    *out = (struct saved_patch){0};
    if (st == ST_OK)
        *out = (struct saved_patch){patch.file_count, patch.withheld};
    if (out->withheld)
        program_say("the patch stays out of the log, in %s/" PATCH_WITHHELD_FILE ": %s", folder,
                    patch.withheld_reason);
    patch_free(&patch);
    return st == ST_OK || !has_workspace ? ST_OK : keep_copy(folder, err);
}

enum status closing_clear(struct recorder *recorder, struct error *err)
{
    room_release(recorder_folder(recorder));
    enum status st = recorder_sync(recorder, err);
    struct error leftover;
    if (st == ST_OK)
        closing_forget_cause(recorder_folder(recorder));
    if (st == ST_OK && patch_discard(recorder_folder(recorder), &leftover) != ST_OK)
        program_say("warning: %s", leftover.message);
    return st;
}

void closing_note_cause(const char *run_folder, const char *cause)
{
    struct error ignored;
    struct buffer text = {0};
    buffer_printf(&text, CAUSE_HEADER "%s", cause);
    room_release(run_folder);
    /* Without the note, the seal says no more than that the agent was killed. */
    if (!text.failed && file_create(&io_system, path_join(run_folder, CAUSE_FILE).text,
                                    buffer_view(&text), 0600, &ignored) != ST_OK)
        program_say("warning: %s", ignored.message);
    buffer_free(&text);
}

bool closing_read_cause(const char *run_folder, struct buffer *out)
{
    struct error ignored;
    struct buffer text = {0};
    bool found = file_read(path_join(run_folder, CAUSE_FILE).text, CAUSE_MAX_BYTES, &text,
                           &ignored) == ST_OK;
    struct bytes cause = buffer_view(&text);
    found = found && bytes_skip_prefix(&cause, CAUSE_HEADER);
    if (found)
        buffer_append(out, cause);
    buffer_free(&text);
    return found;
}

void closing_forget_cause(const char *run_folder)
{
    unlink(path_join(run_folder, CAUSE_FILE).text);
}
