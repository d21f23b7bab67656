#include "run/closing.h"

#include "base/disk.h"
#include "base/program.h"
#include "core/names.h"
#include "run/room.h"
#include "run/trash.h"
#include "workspace/patch.h"
#include "workspace/snapshot.h"
#include "workspace/unsynced.h"
#include "workspace/withheld.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define COMMIT_BYTES 4096 /* More than a `patch` commit takes, without its blobs. */
#define NOT_SAVED "the patch could not be saved"
#define IN_UNSAVED "in the run's folder, under " PATCH_UNSAVED_FOLDER
#define CAUSE_FILE "cause"
#define CAUSE_HEADER "nightlog-cause 1\n"
#define CAUSE_MAX_BYTES 4096

static enum status add_part(struct recorder *recorder, const struct patch *patch, size_t part,
                            struct error *err)
{
    struct record record = {.kind = KIND_PATCH};
    fields_int(&record.body, FIELD_FILES, (int64_t)patch->file_count);
    fields_int(&record.body, FIELD_BYTES, (int64_t)patch->diff.len);
    if (patch->omitted_count > 0)
        fields_int(&record.body, FIELD_OMITTED, (int64_t)patch->omitted_count);
    if (patch->withheld)
        fields_bytes(&record.body, FIELD_WITHHELD, hash_view(&patch->withheld_hash));
    if (patch->withheld && patch->manifest.len > 0)
        fields_bytes(&record.body, FIELD_WITHHELD_MANIFEST,
                     hash_view(&patch->withheld_manifest_hash));
    if (patch->no_new_secret)
        fields_bool(&record.body, FIELD_NO_NEW_SECRET, true);
    if (patch_part_count(patch) > 1) {
        fields_int(&record.body, FIELD_PART, (int64_t)part);
        fields_int(&record.body, FIELD_PARTS, (int64_t)patch_part_count(patch));
    }
    struct patch_blob blobs[PATCH_PART_MAX_BLOBS];
    size_t count = patch_part_blobs(patch, part, blobs);
    for (size_t i = 0; i < count; i++)
        record_attach_verbatim(&record, blobs[i].name, blobs[i].content);
    return recorder_add(recorder, &record, NULL, err);
}

static enum status add_folders(struct recorder *recorder, const struct patch *patch,
                               struct error *err)
{
    struct record record = {.kind = KIND_FOLDERS};
    fields_int(&record.body, FIELD_IGNORED, (int64_t)patch->ignored_count);
    fields_int(&record.body, FIELD_UNLISTED, (int64_t)patch->unlisted_count);
    record_attach_verbatim(&record, BLOB_NAME_FOLDERS, buffer_view(&patch->folders));
    return recorder_add(recorder, &record, NULL, err);
}

/* Makes the patch, and room for it in the spool. */
static enum status prepare(struct recorder *recorder, struct secrets *secrets, bool unknown_secrets,
                           struct tree *listing, struct patch *patch, struct error *err)
{
    const char *folder = recorder_folder(recorder);
    patch_free(patch);
    enum status st = patch_make(folder, listing, secrets, patch, err);
    if (st == ST_OK && unknown_secrets && (!patch->withheld || patch->no_new_secret) &&
        patch->diff.len > 0) {
        patch->withheld = true;
        patch->no_new_secret = false;
        snprintf(patch->withheld_reason, sizeof patch->withheld_reason,
                 "the run had secrets, which only its own process knew");
        st = withheld_save(folder, patch, err);
    }
    if (st != ST_OK || patch->file_count + patch->omitted_count + patch->ignored_count == 0)
        return st;
    uint64_t bytes =
        patch->files.len + (patch->withheld ? 0 : patch->diff.len + patch->manifest.len);
    if (patch->folders.len > 0)
        bytes += patch->folders.len + COMMIT_BYTES;
    return recorder_reserve(recorder, bytes + patch_part_count(patch) * COMMIT_BYTES, err);
}

static enum status keep_copy(const char *folder, struct error *err)
{
    struct path copy = path_join(folder, SNAPSHOT_COPY_FOLDER);
    struct path kept = path_join(folder, PATCH_UNSAVED_FOLDER);
    if (!path_exists(copy.text) || !folder_remove(kept.text) || rename(copy.text, kept.text) != 0)
        return error_wrap(err, NOT_SAVED);
    program_say("what the steps changed is kept, untrusted, in %s", kept.text);
    return error_wrap(err, NOT_SAVED ", and the files are " IN_UNSAVED);
}

enum status closing_check_copy(const char *run_folder, struct error *err)
{
    if (unsynced_check(run_folder, err) == ST_OK)
        return ST_OK;
    room_release(run_folder);
    program_say("run %s has no patch: %s", tree_base_name(run_folder), err->message);
    return keep_copy(run_folder, err);
}

static enum status explain_omissions(const char *folder, const struct patch *patch,
                                     struct error *err)
{
    struct path kept = {0};
    if (patch->kept_count > 0) {
        program_say("changed files that did not fit in the patch are kept, untrusted, in %s",
                    path_join(folder, PATCH_UNSAVED_FOLDER).text);
        kept = path_format(" (%" PRIu64 " kept " IN_UNSAVED ")", patch->kept_count);
    }
    return error_set(err, ST_FULL,
                     "the disk had no room for %" PRIu64
                     " changed file%s, which the patch lists as omitted%s",
                     patch->no_room_count, patch->no_room_count == 1 ? "" : "s", kept.text);
}

enum status closing_add_patch(struct recorder *recorder, struct secrets *secrets,
                              bool unknown_secrets, struct tree *listing, struct saved_patch *out,
                              struct error *err)
{
    const char *folder = recorder_folder(recorder);
    struct patch patch = {0};
    struct room_wait wait = {0};
    *out = (struct saved_patch){0};
    room_release(folder);
    enum status st = prepare(recorder, secrets, unknown_secrets, listing, &patch, err);
    /* If another run fills the disk just then, git fails without saying why. */
    if (st == ST_IO)
        st = prepare(recorder, secrets, unknown_secrets, NULL, &patch, err);
    while (st == ST_FULL && room_wait(&wait, err->message))
        st = prepare(recorder, secrets, unknown_secrets, NULL, &patch, err);
    if (st != ST_FULL)
        room_wait_end(&wait);

    if (st == ST_OK && patch.folders.len > 0)
        st = add_folders(recorder, &patch, err);
    size_t parts = patch.file_count + patch.omitted_count > 0 ? patch_part_count(&patch) : 0;
    for (size_t part = 1; st == ST_OK && part <= parts; part++)
        st = add_part(recorder, &patch, part, err);
    if (st == ST_OK) {
        *out = (struct saved_patch){patch.file_count, patch.withheld && !patch.no_new_secret};
        if (patch.withheld)
            program_say("the patch stays out of the log, in %s/" PATCH_WITHHELD_FILE ": %s", folder,
                        patch.withheld_reason);
        if (patch.no_room_count > 0)
            st = explain_omissions(folder, &patch, err);
    } else if (st != ST_NOT_FOUND) {
        st = keep_copy(folder, err);
    } else if (path_exists(path_join(folder, PATCH_UNSAVED_FOLDER).text)) {
        /* A process that kept the copy died before it had sealed the run. */
        st = error_set(err, ST_IO, NOT_SAVED ", and the files are " IN_UNSAVED);
    } else {
        st = ST_OK; /* The run has no workspace. */
    }
    patch_free(&patch);
    return st;
}

enum status closing_clear(struct recorder *recorder, struct error *err)
{
    const char *folder = recorder_folder(recorder);
    struct room_wait wait = {0};
    enum status st;
    room_release(folder);
    do
        st = recorder_sync(recorder, err);
    while (st == ST_FULL && room_wait(&wait, err->message));
    if (st != ST_OK)
        return st;
    room_wait_end(&wait);
    closing_forget_cause(folder);
    struct error leftover;
    if (trash_discard_copy(folder, &leftover) != ST_OK)
        program_say("warning: %s", leftover.message);
    return ST_OK;
}

void closing_note_cause(const char *run_folder, const char *cause)
{
    struct error err;
    struct buffer text = {0};
    buffer_printf(&text, CAUSE_HEADER "%s", cause);
    if (disk_is_full(disk_measure(run_folder)))
        room_release(run_folder);
    /* Without the note, the seal says that the cause is unknown. */
    if (!text.failed && file_create(&io_system, path_join(run_folder, CAUSE_FILE).text,
                                    buffer_view(&text), 0600, &err) != ST_OK)
        program_say("warning: %s", err.message);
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
